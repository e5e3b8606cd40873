"""Schedules the statistics of tapped values. None of this changes the network's arithmetic.

On a CPU, float32 is tallied by the kernel that computes it, or else read by special kernels if it
is contiguous. Any other summary is a small graph of its own, which reads the value where it lies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from glassnet.codegen.memory import Axis, Strided, axes_of
from glassnet.codegen.steps import TapStep
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import CURSORS, ValueDraft
from glassnet.graph import dims, statistics
from glassnet.graph import primitives as p
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT64
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.primitives.composites import Inside
from glassnet.graph.primitives.views import Reshape, Transpose

ROW = 4096
"""About how many elements one partial result covers."""


class Summaries:
    """Fills a table with a row for each tap, so that one return to Python reports many."""

    def __init__(
        self,
        emitter: Emitter,
        taps: Sequence[Value],
        groups: Sequence[Group],
        compute: Callable[[Graph, Sequence[Strided], Strided], None],
    ) -> None:
        """`compute` adds the steps that run a graph on some arrays, into another."""
        self._emitter, self._compute = emitter, compute
        shape = len(taps), statistics.COUNT
        self._table = Strided.dense(emitter.scratch(FLOAT64, dims.product(shape)), shape)
        self._cursors = emitter.scratch(INT64, emitter.threads * CURSORS)
        self._special = getattr(emitter.templates, "add_statistics", None)
        wanted = {_elements_of(each) for each in taps if self._special and each.dtype == FLOAT32}
        fused = (each for each in groups if wanted and _has_formula(each))
        self._tallied = {value for group in fused for value in group.members if value in wanted}
        self._known: dict[Value, Strided] = {}
        self._types: list[Type] = []
        self._reported = 0

    def needs_stored(self, tap: Value) -> bool:
        return _elements_of(tap) not in self._tallied

    def knows(self, tap: Value) -> bool:
        return _elements_of(tap) in self._known

    def tally(self, members: Iterable[Value], draft: ValueDraft) -> None:
        """Have the draft's kernel summarise those of its `members` that are tapped."""
        for value in filter(self._tallied.__contains__, members):
            self._tally(value, value, draft)

    def tally_inside(self, users: Iterable[Value], draft: ValueDraft) -> None:
        """The same for an attention, with these `users`."""
        for value in users:
            if isinstance(value.primitive, Inside):
                self._tally(value, value.primitive.of(*value.operands), draft)

    def _tally(self, value: Value, computed: Value, draft: ValueDraft) -> None:
        row = self._known[value] = self._emitter.derived(value, (statistics.COUNT,), FLOAT64)
        assert row.buffer is not None
        draft.tally(draft.read(computed), value.shape, self._cursors, row.buffer)

    def add(self, tap: Value) -> None:
        """Summarise the next tap."""
        row, value = self._table.item(len(self._types)), _elements_of(tap)
        self._types.append(tap.type)
        if value in self._known:
            self._emitter.copy(self._known[value], row)
        elif value in self._emitter.invariants:
            self._known[value] = self._emitter.derived(value, (statistics.COUNT,), FLOAT64)
            self._summarize(value, self._known[value])
            self._emitter.copy(self._known[value], row)
        else:
            self._summarize(value, self._known.setdefault(value, row))

    def report(self) -> None:
        """Hand over the rows that were added since the last time."""
        first, self._reported = self._reported, len(self._types)
        if types := self._types[first:]:
            self._emitter.emit(TapStep(first, self._table.sliced(0, first, len(types)), types))

    def _summarize(self, value: Value, result: Strided) -> None:
        emitter, source = self._emitter, self._emitter.stored(value)
        axes = axes_of(source.shape, emitter.orders[value], [source]) or [(1, (1,))]
        if self._special and value.dtype == FLOAT32 and axes == [(value.size, (1,))]:
            with emitter.filling(result):
                self._special(emitter, source, value.size, result)
            return
        first = Strided(source.buffer, source.offset, (dims.minimum(value.size, 1),), (0,))
        arrays = [first, *_in_rows(source, axes)]
        inputs = [p.placeholder("tap", Type(array.shape, value.dtype)) for array in arrays]
        graph = Graph(tuple(inputs), (statistics.summarize(inputs[0], inputs[1:]),))
        self._compute(graph, arrays, result)


def _elements_of(tap: Value) -> Value:
    """Behind the views that change no statistic."""
    while isinstance(tap.primitive, (Reshape, Transpose)):
        (tap,) = tap.operands
    return tap


def _has_formula(group: Group) -> bool:
    primitive = None if group.anchor is None else group.anchor.primitive
    has_epilogue = primitive is None or primitive.has_epilogue
    return isinstance(primitive, Inside) or (has_epilogue and not group.invariant)


def _in_rows(array: Strided, axes: Sequence[Axis]) -> list[Strided]:
    """The elements in the order of memory: whole rows, and then one row for what is left."""
    (length, (stride,)), *inner = axes
    shape, strides = tuple(extent for extent, _ in inner), tuple(step for _, (step,) in inner)
    size = dims.product(shape)
    cut = max(ROW // size, 1) if isinstance(size, int) and size else 1
    rows, rest = length // cut, length % cut
    buffer, start, end = array.buffer, array.offset, array.offset + rows * cut * stride
    whole = Strided(buffer, start, (rows, cut, *shape), (cut * stride, stride, *strides))
    last = Strided(buffer, end, (1, rest, *shape), (0, stride, *strides))
    return [last] if rows == 0 else [whole] if rest == 0 else [whole, last]
