"""Compares a plan with the float64 interpreter, group by group, without changing a kernel.

A first run reads each value where its group stored it. If some are off, a second run replaces
every stored value with the reference's once it has been read, so each group starts from the right
inputs. A group that is still off, by more than rounding inside it can explain, is at fault.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glassnet.codegen.driver import Compiled, abilities
from glassnet.codegen.scheduling.schedule import Schedule
from glassnet.codegen.steps import HostStep, Once, Step
from glassnet.graph import dims, ir
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    Tensor,
    convert,
    is_bfloat16,
    is_real,
)
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.network.nodes import Node
from glassnet.graph.passes import pipeline
from glassnet.graph.primitives.compound import HostCall
from glassnet.graph.primitives.views import View
from glassnet.graph.reference import Noise, interpret_wide
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.image import Image, Processor

TOLERANCE = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-10}
"""A smaller error, relative to an element plus a typical element, needs no explanation."""
_NOISY_PAIRS = 4
_SAMPLES = 4096


class Finding(NamedTuple):
    """Something that differed from the reference by more than the tolerance."""

    nodes: list[Node]
    culprit: str | None
    """What is at fault, or None if rounding explains it."""
    error: float


@dataclasses.dataclass(eq=False)
class _Group:
    """What leads from some stored values to others, as a graph of its own."""

    inputs: Sequence[Value]
    stored: Sequence[Value]
    graph: Graph
    tolerance: float


class Audit:
    """One run of a plan. It leaves the inputs as they are."""

    def __init__(
        self,
        compiled: Compiled,
        processor: Processor,
        axes: Sequence[int],
        inputs: Sequence[Array],
        words: bytes,
    ) -> None:
        self._compiled, self._processor, self._unit = compiled, processor, compiled.schedule.unit
        self._axes, self._inputs, self._words = axes, inputs, words
        graph = self._unit.graph
        self._symbols = dict(zip(compiled.assumptions.hints, axes, strict=True))
        self._given = list(map(self._input, graph.inputs, inputs)) + [
            np.frombuffer(words, value.dtype, 1, 8 * index).reshape(())
            for index, value in enumerate(graph.inputs[len(inputs) :])
        ]
        self._reference: dict[Value, Tensor] = dict(zip(graph.inputs, self._given, strict=True))
        self._kernels = [self._add(list(each.values)) for each in compiled.schedule.groups]
        self._copies = [self._add([value]) for value in graph.outputs]
        self.groups = len(self._kernels) or len(self._copies)  # a graph of views only copies

    def findings(self) -> list[Finding]:
        found = list(self._faulty_passes())
        drifts: dict[_Group, float] = {}
        retried: dict[_Group, Finding] = {}

        def measure(group: _Group, results: Sequence[Tensor]) -> None:
            if (error := self._drift(group, results)) > group.tolerance:
                drifts[group] = error

        def retry(group: _Group, results: Sequence[Tensor]) -> None:
            if group in drifts:
                error = self._unexplained(group, results)
                culprit = "the kernel" if error > group.tolerance else None
                retried[group] = Finding(
                    _nodes(group), culprit, error if culprit else drifts[group]
                )

        self._run(measure, corrected=False)
        if drifts:
            self._run(retry, corrected=True)
        return found + list(retried.values())

    # The reference

    def _size(self, dim: Dim) -> int:
        size = dims.substitute(self._compiled.assumptions.resolve(dim), self._symbols)
        assert isinstance(size, int)
        return size

    def _input(self, value: Value, array: Array) -> Tensor:
        """What the plan never reads may be a stand-in, though the traced graph does read it."""
        shape = tuple(map(self._size, value.shape))
        fits = (array.shape, array.dtype) == (shape, value.dtype)
        return array.read() if fits else np.ones(shape, value.dtype)

    def _add(self, stored: Sequence[Value]) -> _Group:
        """Extend the reference to values that follow from those which it has."""
        inner = ir.ancestors(stored, known=self._reference)
        read = (*(each for value in inner for each in value.operands), *stored)
        inputs = [each for each in dict.fromkeys(read) if each in self._reference]
        copies = {value: p.placeholder("stored", value.type) for value in inputs}
        for value in inner:
            copies[value] = value.with_operands(tuple(copies[each] for each in value.operands))
        graph = Graph(tuple(copies[v] for v in inputs), tuple(copies[v] for v in stored))
        wanted = interpret_wide(graph, [self._reference[each] for each in inputs], self._size)
        self._reference.update(zip(stored, wanted))
        return _Group(inputs, stored, graph, _tolerance(graph))

    def _rounded(self, values: Sequence[Value]) -> list[Tensor]:
        """The reference's values as the plan would store them."""
        return [convert(np.asarray(self._reference[value]), value.dtype) for value in values]

    # Judging

    def _drift(self, group: _Group, results: Sequence[Tensor]) -> float:
        return _largest_error(results, [self._reference[value] for value in group.stored])

    def _unexplained(self, group: _Group, results: Sequence[Tensor]) -> float:
        """How far results from the reference's inputs lie outside what rounding can give.

        The interpreter tries errors of either sign in each operation. So where a sum cancels, or a
        comparison is nearly a tie, it finds that the result is uncertain.
        """
        graph, inputs, size = group.graph, self._rounded(group.inputs), self._size
        lowest = highest = exact = interpret_wide(graph, inputs, size)
        noises = (
            Noise(np.random.default_rng(seed), sign)
            for seed, sign in itertools.product(range(_NOISY_PAIRS), (1, -1))
        )
        trials = itertools.chain(
            [interpret(graph, inputs, size)],  # it overflows and underflows where kernels do
            (interpret_wide(graph, inputs, size, noise) for noise in noises),
        )
        excused = [np.isnan(got) & np.isnan(want) for got, want in zip(results, exact)]
        for trial in trials:
            lowest, highest = list(map(np.fmin, lowest, trial)), list(map(np.fmax, highest, trial))
            excused = [
                e | np.isnan(got) & np.isnan(t) for e, got, t in zip(excused, results, trial)
            ]
            nearest = [
                np.where(is_excused, got, np.fmin(np.fmax(got, low), high))
                for is_excused, got, low, high in zip(excused, results, lowest, highest)
            ]
            nearest = [np.where(np.isnan(low), np.nan, n) for low, n in zip(lowest, nearest)]
            if (error := _largest_error(results, nearest)) <= group.tolerance:
                break
        return error

    def _faulty_passes(self) -> Iterator[Finding]:
        """The first pass after which the graph means something else."""
        before, size = self._unit.traced, self._size
        if before is None or not before.outputs:
            return
        given, tolerance = self._given[-len(before.inputs) :], _tolerance(before)
        wanted = interpret_wide(before, given, size)
        final = self._unit.graph.outputs[-len(wanted) :]
        if _largest_error([self._reference[value] for value in final], wanted) <= tolerance:
            return
        # Constants are folded in their own dtype, so a sound pass may agree only in that.
        narrow = interpret(before, given, size)
        for run in pipeline.passes(abilities(self._compiled.schedule.options)):
            with self._compiled.assumptions.active():
                before = run(before)
            errors = np.minimum(
                list(map(_error, interpret_wide(before, given, size), wanted)),
                list(map(_error, interpret(before, given, size), narrow)),
            )
            if errors.max() > tolerance:
                origin = before.outputs[int(errors.argmax())].origin
                yield Finding([origin] if origin else [], f"the pass {run.__name__}", errors.max())
                return

    # Running the plan

    def _run(self, look: Callable[[_Group, Sequence[Tensor]], None], corrected: bool) -> None:
        """Show `look` each group's results. If `corrected`, the reference's then replace them."""

        def visit(group: _Group, *results: Tensor) -> Sequence[Tensor]:
            look(group, results)
            return self._rounded(group.stored) if corrected else ()

        schedule, plan, visits = self._compiled.schedule, self._compiled.plan, []
        for group, stored in zip(self._kernels, schedule.groups):
            call = Value(HostCall(functools.partial(visit, group), ()), (), Type((), BOOL))
            places = list(stored.values.values())
            visits.append(HostStep(call, places, places if corrected else []))
        with self._compiled.assumptions.active():
            visited = Compiled(_interleaved(schedule, visits), plan.signature)

        inputs, device = list(self._inputs), self._processor.device
        for index in plan.updated:
            inputs[index] = inputs[index].copy()
        outputs = [
            Array(tuple(map(self._size, value.shape)), value.dtype, device=device)
            for value in self._unit.graph.outputs[: len(schedule.outputs)]
        ]
        image = Image(visited.plan, self._processor, visited.kernels, visited.host_calls)
        Executable(image).run(self._axes, inputs, self._words, outputs, None)
        for group, array in zip(self._copies, outputs + [inputs[i] for i in plan.updated]):
            look(group, [array.read()])


def _interleaved(schedule: Schedule, visits: Sequence[Step]) -> Schedule:
    """`schedule`, with one more step after each group."""
    preparation = schedule.steps[0]
    assert isinstance(preparation, Once)
    prepared, steps = list(preparation.body), list(schedule.steps)
    for stored, visit in reversed(list(zip(schedule.groups, visits))):
        (steps if stored.steps is schedule.steps else prepared).insert(stored.end, visit)
    return schedule._replace(steps=[Once(prepared), *steps[1:]])


def _nodes(group: _Group) -> list[Node]:
    """Those whose work is in the group or, if it only moves data, those that it delivers."""
    computed = [v for v in group.graph.values if v.operands and not isinstance(v.primitive, View)]
    return list(dict.fromkeys(v.origin for v in computed or group.stored if v.origin))


def _tolerance(graph: Graph) -> float:
    return max((TOLERANCE.get(value.dtype.name, 0.0) for value in graph.values), default=0.0)


def _largest_error(results: Sequence[Tensor], wanted: Sequence[Tensor]) -> float:
    return max(map(_error, results, wanted), default=0.0)


def _error(got: Tensor, want: Tensor) -> float:
    """The largest difference, relative to the wanted element plus a typical one.

    A median is typical even beside a mask of huge numbers, which would hide everything else.
    """
    if got.shape != want.shape:
        return math.inf
    if not is_real(got.dtype):
        return 0.0 if np.array_equal(got, want) else 1.0  # an index is never nearly right
    floor = np.finfo(FLOAT32 if is_bfloat16(got.dtype) else got.dtype).tiny
    with np.errstate(all="ignore"):
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        if not differs.any():
            return 0.0
        got, want = got.astype(FLOAT64)[differs], np.asarray(want, FLOAT64)
        sample = np.abs(want.flat[:: want.size // _SAMPLES | 1])
        sample = sample[(sample > 0) & (sample < math.inf)]
        typical, want = np.median(sample) if sample.size else 0.0, want[differs]
        error = float((np.abs(got - want) / (np.abs(want) + typical + floor)).max())
    return math.inf if math.isnan(error) else error
