"""Times calls of operators."""

from __future__ import annotations

import operator
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.context import _parse, _require_available, _Spec
from glassnet.graph.dtypes import as_dtype

if TYPE_CHECKING:
    from glassnet.tools.opperf._calls import Case

Function = Callable[..., Any]
Result = dict[str, Any]


def run_performance_test(
    ops: Function | Sequence[Function],
    inputs: Sequence[Mapping[str, Any]],
    run_backward: bool = True,
    dtype: Any = "float32",
    ctx: _Spec = None,
    profiler: str = "native",
    warmup: int = 10,
    runs: int = 50,
) -> list[dict[str, list[Result]]]:
    """Time functions of `mx.nd` on each dict of arguments. Returns `{name: results}` for each.

    Args:
        inputs: an array argument is a shape, for random values, or an NDArray or a NumPy array.
            Those are copied to `ctx`, and but for indices converted to `dtype`.
        run_backward: also time the gradient, where the call has one.
        profiler: "native" gives the milliseconds in kernels, forward and backward, and the peak of
            allocated kilobytes. "python" gives the mean and percentiles of whole calls.
        warmup: how many calls are not timed, after the one that compiles.
    """
    from glassnet.tools.opperf._calls import Case, name_of  # `--help` does without the compiler

    functions: list[Any] = list(ops) if isinstance(ops, (list, tuple)) else [ops]
    if not all(map(callable, functions)):
        raise ArgumentError(f"ops must be a function such as mx.nd.dot, or a list of them: {ops!r}")
    if profiler not in ("native", "python"):
        raise ArgumentError(f"profiler must be 'native' or 'python', not {profiler!r}")
    if operator.index(warmup) < 0 or operator.index(runs) < 1:
        raise ArgumentError(f"warmup must be 0 or more and runs 1 or more, not {warmup} and {runs}")
    context, dtype = _require_available(_parse(ctx)), as_dtype(dtype)

    def measure(function: Any, arguments: Mapping[str, Any]) -> Result:
        call, name = Case(function, arguments, dtype, context), name_of(function)
        passes = _passes(call, run_backward and call.has_gradient)
        if profiler == "python":
            return {"inputs": arguments, **_percentiles(name, passes, warmup, runs)}
        result: Result = {"inputs": arguments}
        for direction, run in passes.items():
            times = _repeated(run, _kernel_time, warmup, runs)
            result[f"avg_time_{direction}_{name}"] = statistics.fmean(times)
        device = f"{context.device_type}/{context.device_id}"
        return {**result, f"max_storage_mem_alloc_{device}": _peak_bytes(call.forward) / 1000}

    cases = [inputs] if isinstance(inputs, Mapping) else inputs
    return [{name_of(each): [measure(each, case) for case in cases]} for each in functions]


def _passes(call: Case, with_backward: bool) -> dict[str, Callable[[], object]]:
    if not with_backward:
        return {"forward": call.forward}
    executor, heads = call.differentiated()
    return {"forward": call.forward, "backward": lambda: executor.backward(heads)}


def _percentiles(
    name: str, passes: Mapping[str, Callable[[], object]], warmup: int, runs: int
) -> Result:
    times = _repeated(lambda: [run() for run in passes.values()], _elapsed, warmup, runs)
    found = {f"p{rank}_time_{name}": float(np.percentile(times, rank)) for rank in (50, 90, 99)}
    return {f"avg_time_{name}": statistics.fmean(times), **found}


def _repeated(
    run: Callable[[], object], clock: Callable[[Function], float], warmup: int, runs: int
) -> list[float]:
    for _ in range(1 + warmup):
        run()
    return [clock(run) for _ in range(runs)]


def _elapsed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def _kernel_time(run: Callable[[], object]) -> float:
    """Milliseconds inside plans. A call that runs none, as sparse ones may, is timed whole."""
    from glassnet.runtime.watching import timing

    with timing.recording() as plans:
        whole = _elapsed(run)
    inside = sum(total.nanoseconds for plan in plans for total in plan.totals.values())
    return inside / 1e6 if plans else whole


def _peak_bytes(run: Callable[[], object]) -> int:
    """Arrays' storage comes from NumPy, which reports to tracemalloc."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        run()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
