"""Gathers, scatters, sorting orders, cumulative sums, and loops over no sequence."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet._onnx.exporting.draft import call, call_all, call_on
from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT32, INT64, widened
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.primitives.control import Scan
from glassnet.graph.primitives.indexing import Gather, Scatter
from glassnet.graph.primitives.reductions import identity
from glassnet.graph.primitives.sequential import CumulativeSum, Sort
from glassnet.graph.primitives.views import Broadcast, replaced


def expand(value: Value) -> Value | None:
    match value.primitive, value.operands:
        case Gather(), (data, *indices):
            return _gathered(data, indices, value.shape)
        case Scatter(shape, fold), (values, *indices):
            start = p.full(shape, identity(fold, value.dtype), value.dtype)
            return _scattered(start, indices, values, fold[:3])
        case Sort(ascending, count), (data,):
            return order(data, data.ndim - 1, ascending, count)
        case CumulativeSum(axis), (data,):
            terms = data.astype(INT32) if data.dtype.itemsize == 1 else data
            return call_on("CumSum", terms, p.scalar(axis, INT64)).astype(data.dtype)
        case Scan(sequences=0) as loop, operands:
            return _counted(loop, operands)
    return None


def _flat(indices: Sequence[Value], lengths: Shape) -> Value:
    """One index into all of `lengths`, which repeats along no axis that it need not."""
    flat = None
    for index, length in zip(indices, lengths, strict=True):
        while isinstance(index.primitive, Broadcast):
            (index,) = index.operands
        clipped = p.clip(index, 0, length - 1)
        flat = clipped if flat is None else flat * length + clipped
    assert flat is not None
    return flat


def _gathered(data: Value, indices: Sequence[Value], shape: Shape) -> Value:
    """Sorts the result's axes by what varies along them, so that whole slices are copied."""
    lengths, rest = data.shape[: len(indices)], data.shape[len(indices) :]
    rest += (1,) * (len(shape) - len(rest))
    index = _flat(indices, lengths)

    def axes(of_index: bool, of_data: bool) -> list[int]:
        varying = zip((dim != 1 for dim in index.shape), (dim != 1 for dim in rest))
        return [axis for axis, found in enumerate(varying) if found == (of_index, of_data)]

    def arranged(value: Value, order: Sequence[int]) -> Value:
        """`value` with these axes, in this order. Its others have size 1."""
        kept = sorted(order)
        return value.reshape(*(value.shape[axis] for axis in kept)).transpose(
            *map(kept.index, order)
        )

    shared, chosen, sliced = axes(True, True), axes(True, False), axes(False, True)
    order = shared + chosen + sliced
    table = data.reshape(dims.product(lengths), *rest)
    table = arranged(table, [axis + 1 for axis in (*shared, -1, *sliced)])
    index = arranged(index, shared + chosen)
    type = Type(tuple(shape[axis] for axis in order), data.dtype)
    if shared:
        result = call("GatherND", type, table, p.expand_dims(index, -1), batch_dims=len(shared))
    else:
        result = call("Gather", type, table, index)
    result = result.transpose(*map(order.index, sorted(order)))
    return p.broadcast_to(
        result.reshape(*(d if i in order else 1 for i, d in enumerate(shape))), shape
    )


def _scattered(start: Value, indices: Sequence[Value], values: Value, reduction: str) -> Value:
    """`start`, combined with `values` at the places where a gather with `indices` would read."""
    rest = enumerate(start.shape[len(indices) :])
    own = (p.along(p.iota(length), axis, values.ndim) for axis, length in rest)
    places = p.broadcast_to(_flat([*indices, *own], start.shape), values.shape)
    vectors = (each.reshape(each.size) for each in (start, places, values))
    return call_on("ScatterElements", *vectors, reduction=reduction).reshape(*start.shape)


def _counted(loop: Scan, operands: Sequence[Value]) -> Value:
    """ONNX's loop takes its length from a sequence, so it gets one that it does not read."""
    inputs, states = loop.body.inputs, loop.states
    step = p.placeholder("step", Type((), INT64))
    body = Graph((*inputs[:states], step, *inputs[states:]), loop.body.outputs)
    counted = loop._replace(body=body, sequences=1)
    return counted(*operands[:states], p.iota(loop.length), *operands[states:])


def order(data: Value, axis: int, ascending: bool, count: Dim | None = None) -> Value:
    """The positions that sort `data`, or the first `count` of them."""
    data = data.astype(INT32 if data.dtype.itemsize == 1 else widened(data.dtype))
    shape = data.shape if count is None else replaced(data.shape, axis, count)
    types = [Type(shape, data.dtype), Type(shape, INT64)]
    return call_all("TopK", types, data, (shape[axis],), axis=axis, largest=int(not ascending))[1]
