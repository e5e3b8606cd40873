"""Chooses the order in which each value's axes lie in memory."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TypeAlias

from glassnet.graph import dims
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.ir import Graph, Value, by_age
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.elementwise import Elementwise
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import Broadcast, Concatenate, Reshape, Slice, Transpose

Order: TypeAlias = tuple[int, ...]
"""The axes that do not have the constant size 1, from the outermost to the innermost."""


@dims.memoised
def row_major(shape: Shape) -> Order:
    return tuple(axis for axis, dim in enumerate(shape) if dim != 1)


def channels_last(shape: Shape) -> Order:
    return tuple(axis for axis in (0, *range(2, len(shape)), 1) if shape[axis] != 1)


def choose_layouts(graph: Graph) -> dict[Value, Order]:
    """Templates choose. All else follows its operands, and inputs are row-major."""
    orders = _Orders()
    for value in graph.values:
        orders[value] = _order(value, orders)
        if value.primitive.has_epilogue or not orders.chosen.isdisjoint(value.operands):
            orders.chosen.add(value)
    return orders


class _Orders(dict[Value, Order]):
    def __init__(self) -> None:
        self.chosen: set[Value] = set()
        """The values whose order goes back to a template's, and not only to views of inputs."""


def _order(value: Value, orders: _Orders) -> Order:
    plain = row_major(value.shape)
    if len(plain) < 2 or not value.operands:
        return plain
    if (chosen := value.primitive.layout(value.ndim)) is not None:
        return tuple(axis for axis in chosen if value.shape[axis] != 1)
    match value.primitive:
        case Elementwise() | Reduce() | Slice() | Concatenate():
            return _inherited(value, value.operands, orders)
        case Attention():  # with its heads where those of the queries are
            return _inherited(value, value.operands[:1], orders)
        case Transpose():
            return tuple(map(value.primitive.axes.index, orders[value.operands[0]]))
        case Reshape():
            (source,) = value.operands
            return _reshaped(orders[source], source.shape, value.shape) or plain
        case Gather():
            data, *indices = value.operands
            followed = tuple(axis - len(indices) for axis in orders[data] if axis >= len(indices))
            if followed != tuple(sorted(followed)):
                return _completed(followed, value.shape)
            return _inherited(value, indices, orders)
        case Broadcast():
            (source,) = value.operands
            return (
                plain
                if orders[source] == row_major(source.shape)
                else _completed(orders[source], value.shape)
            )
    return plain


def _inherited(value: Value, operands: Sequence[Value], orders: _Orders) -> Order:
    """The order that a template chose last, as the value may be its epilogue.

    Otherwise any wins over the row-major one, which is merely the default.
    """
    full = [each for each in operands if not isinstance(each.primitive, Broadcast)]
    latest = sorted((each for each in full if each in orders.chosen), key=by_age)[-1:]
    if isinstance(value.primitive, Concatenate) or not latest:
        latest = [each for each in full if each in orders.chosen]
    for each in latest or full or operands:
        if orders[each] != row_major(each.shape):
            return _completed(orders[each], value.shape)
    return row_major(value.shape)


@dims.memoised
def _completed(order: Order, shape: Shape) -> Order:
    """`order` for another shape of that rank. A new axis follows the one before it, but is never
    the innermost: that is what a template chose the order for."""
    axes = list(order)
    for axis in range(len(shape)):
        if axis not in axes:
            axes.insert(min(axes.index(axis - 1) + 1, len(axes) - 1) if axis else 0, axis)
    return tuple(axis for axis in axes if shape[axis] != 1)


@dims.memoised
def reshape_blocks(old: Shape, new: Shape) -> Sequence[tuple[Order, Order]]:
    """Pairs the runs of old and new axes that hold the same elements, as finely as is certain."""

    def cuts(shape: Shape) -> dict[Dim, int]:
        inner = (shape[axis] for axis in row_major(shape)[:-1])
        return {n: i for i, n in enumerate(itertools.accumulate(inner, operator.mul), 1) if n != 0}

    old_axes, new_axes, new_cuts = row_major(old), row_major(new), cuts(new)
    shared = [(cut, new_cuts[n]) for n, cut in cuts(old).items() if n in new_cuts]
    bounds = [(0, 0), *shared, (len(old_axes), len(new_axes))]
    return [(old_axes[a:b], new_axes[c:d]) for (a, c), (b, d) in itertools.pairwise(bounds)]


def order_to_reshape(order: Order, old: Shape, new: Shape) -> Order:
    """The order for a copy of a value in `order`, which gives its reshape the order chosen here."""
    return order if _reshaped(order, old, new) else row_major(old)


@dims.memoised
def _reshaped(order: Order, old: Shape, new: Shape) -> Order | None:
    """The order in which a reshape is a view, if there is one."""
    blocks = {source[0]: (source, target) for source, target in reshape_blocks(old, new) if source}
    result: Order = ()
    while order:
        source, target = blocks.get(order[0], ((), ()))
        if not source or order[: len(source)] != source:
            return None
        order, result = order[len(source) :], result + target
    return result
