"""Sorting orders, as `TopK`. Like glassnet's, its equal elements keep their order."""

from __future__ import annotations

from glassnet._onnx.exporting.calls import call_all, called
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT32, INT64, widened
from glassnet.graph.ir import Type, Value
from glassnet.graph.primitives.views import replaced


def order(data: Value, axis: int, ascending: bool, count: Dim | None = None) -> Value:
    """The positions that sort `data`, or the first `count` of them."""
    data = data.astype(INT32 if data.dtype.itemsize == 1 else widened(data.dtype))
    shape = data.shape if count is None else replaced(data.shape, axis, count)
    types = [Type(shape, data.dtype), Type(shape, INT64)]
    return call_all("TopK", types, data, (shape[axis],), axis=axis, largest=int(not ascending))[1]


def start_of(positions: Value, axis: int, count: Dim) -> Value | None:
    """The first `count` of `positions` without a full sort, if they are an order along `axis`."""
    if (found := called(positions)) is None or found[0].op_type != "TopK":
        return None
    form, (data,) = dict(found[0].attributes), found[1]
    return order(data, axis, not form["largest"], count) if form["axis"] == axis else None
