"""Chooses a convolution's algorithm by timing the candidates, where the user has asked for that."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.codegen.driver import Compiled, compile_unit
from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.schedule import Unit
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import ArrayType
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.primitives.contraction import (
    DEFAULT_TUNING,
    Convolution,
    Windowed,
)
from glassnet.runtime import cache
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.image import Processor

RUNS = 5
MOST_REMEMBERED = 4096

_remembered: dict[str, str] = {}


class Problem(NamedTuple):
    primitive: Windowed
    operands: tuple[ArrayType, ...]


def choose(
    options: Options,
    processor: Processor,
    by_default: bool,
    product: Value,
    fits: Mapping[str, Dim],
) -> str | None:
    primitive = product.primitive
    if not isinstance(primitive, Windowed):
        return None
    asked = primitive.tuning.timed
    is_asked = asked == "always" or (asked == "on a GPU" and options.target.is_gpu)
    if asked == "never" or not (is_asked or by_default):
        return None
    # A time holds for one shape, so this plan will serve no other.
    operands = tuple((tuple(map(sizes.concrete, x.shape)), x.dtype) for x in product.operands)
    windows = tuple(w._replace(steps=sizes.concrete(w.steps)) for w in primitive.windows)
    problem = Problem(primitive._replace(windows=windows, tuning=DEFAULT_TUNING), operands)
    names = [name for name, room in fits.items() if sizes.concrete(room) > 0]
    if len(names) == 1:
        return names[0]
    key = cache.key_of(
        repr((problem, names, options.target, options.precision)), processor.device.model
    )
    if key not in _remembered:
        with processor.device.gate.closed(), _alone_among_processes():
            chosen = _remembered.get(key) or (cache.load(key) or b"").decode()
            if chosen not in names:
                chosen = _fastest(problem, names, options, processor)
                cache.save(key, chosen.encode())
            if len(_remembered) >= MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = chosen
    return _remembered[key]


@contextlib.contextmanager
def _alone_among_processes() -> Iterator[None]:
    """Processes that share a cache take turns, and so all adopt the first one's result."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            cache.directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(cache.directory() / "tuning.lock"))
        yield


def _fastest(problem: Problem, names: Sequence[str], options: Options, processor: Processor) -> str:
    kernels = {each for name in names for each in _compiled(problem, name, options).kernels}
    processor.load(list(kernels), options.target)  # together, and so on all cores
    times = dict.fromkeys(names, math.inf)
    for name in names:
        try:
            times[name] = seconds(problem, name, options, processor)
        except MXNetError:  # it lacks the memory. The last needs none of its own.
            if name == names[-1]:
                raise
        finally:
            processor.device.release()
    return min(names, key=times.__getitem__)


def _compiled(problem: Problem, name: str, options: Options) -> Compiled:
    with sizes.Assumptions().active():
        inputs = tuple(p.placeholder("operand", Type(*each)) for each in problem.operands)
        weights = [1] if isinstance(problem.primitive, Convolution) else []
        unit = Unit(Graph(inputs, (problem.primitive(*inputs),)), weights)
        return compile_unit(unit, options._replace(chooser=lambda product, fits: name))


def seconds(problem: Problem, name: str, options: Options, processor: Processor) -> float:
    """The shortest of a few runs of one algorithm, on zeros."""
    device, compiled = processor.device, _compiled(problem, name, options)
    executable, (result,) = Executable.of(compiled, processor), compiled.schedule.unit.graph.outputs
    operands = [Array(*each, device=device).fill(0) for each in problem.operands]
    results = [
        Array(tuple(dims.evaluate(n, {}) for n in result.shape), result.dtype, device=device)
    ]
    times = []
    for _ in range(1 + RUNS):  # the first compiles
        device.synchronize()
        start = time.perf_counter()
        executable.run([], operands, b"", results, None)
        device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
