"""Schedules the statistics of tapped values, which are read where they are stored.

Each summary is a small graph of its own, or on a CPU, for contiguous float32, a pair of special
kernels. It never joins a group of the network, so it changes none of the network's arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from glassnet.codegen.memory import Axis, Strided, axes_of
from glassnet.codegen.steps import TapStep
from glassnet.codegen.templates.emitter import Emitter
from glassnet.graph import dims, statistics
from glassnet.graph import primitives as p
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dtypes import FLOAT32, FLOAT64
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.primitives.views import Reshape, Transpose

ROW = 4096
"""About how many elements one partial result covers."""


class Summaries:
    """Fills a table with a row for each tap, so that one return to Python reports many."""

    def __init__(
        self,
        emitter: Emitter,
        orders: Mapping[Value, Order],
        compute: Callable[[Graph, Sequence[Strided], Strided], None],
        taps: int,
    ) -> None:
        """`compute` adds the steps that run a graph on some arrays, into another."""
        self._emitter, self._orders, self._compute = emitter, orders, compute
        shape = taps, statistics.COUNT
        self._table = Strided.dense(emitter.scratch(FLOAT64, dims.product(shape)), shape)
        self._known: dict[Value, Strided] = {}
        self._types: list[Type] = []
        self._reported = 0

    def add(self, value: Value) -> None:
        """Summarise the next tap."""
        row = self._table.item(len(self._types))
        self._types.append(value.type)
        while isinstance(value.primitive, (Reshape, Transpose)):  # they change no statistic
            (value,) = value.operands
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
        axes = axes_of(source.shape, self._orders[value], [source]) or [(1, (1,))]
        special = getattr(emitter.templates, "add_statistics", None)
        if special and value.dtype == FLOAT32 and axes == [(value.size, (1,))]:
            with emitter.filling(result):
                special(emitter, source, value.size, result)
            return
        first = Strided(source.buffer, source.offset, (dims.minimum(value.size, 1),), (0,))
        arrays = [first, *_in_rows(source, axes)]
        inputs = [p.placeholder("tap", Type(array.shape, value.dtype)) for array in arrays]
        graph = Graph(tuple(inputs), (statistics.summarize(inputs[0], inputs[1:]),))
        self._compute(graph, arrays, result)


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
