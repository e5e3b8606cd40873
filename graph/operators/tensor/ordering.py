"""Operators that sort or bin. The order is found on the host; the values are then gathered."""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.reshaping import rearranges


def stable_order(data: Tensor, axis: int, ascending: bool) -> list[Tensor]:
    """Equal elements keep their order in both directions. NaN is the largest."""
    if ascending:
        return [np.argsort(data, axis, kind="stable")]
    from_end = np.argsort(np.flip(data, axis), axis, kind="stable")
    return [data.shape[axis] - 1 - np.flip(from_end, axis)]


def sorting_order(data: Value, axis: int, ascending: bool) -> Value:
    function = functools.partial(stable_order, axis=axis, ascending=ascending)
    return p.host_call(function, [data], [Type(data.shape, INT64)])[0]


def _lines(data: Value, axis: int | None) -> tuple[Value, int]:
    """The array to sort and its axis. Without an axis, the array is flattened."""
    if axis is None:
        return data.reshape(data.size), 0
    return data, p.normalize_axis(axis, data.ndim)


@rearranges("sort", outputs=["output0"], numbered_inputs=True)
def sort(data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """Sort along `axis`, or the flattened array."""
    data, axis = _lines(data, axis)
    return p.take_along_axis(data, sorting_order(data, axis, is_ascend), axis)


@rearranges("argsort", numbered_inputs=True)
def argsort(
    data: Value, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = FLOAT32
) -> Value:
    """The positions that sort `data` along `axis`, or the flattened array."""
    return sorting_order(*_lines(data, axis), is_ascend)


_TOPK_OUTPUTS = {"both": ["output0", "output1"], "value": ["output0"]}


def _topk_types(common: DType | None, ret_typ: str, dtype: DType) -> list[DType | None]:
    return [common, dtype] if ret_typ == "both" else [dtype if ret_typ == "indices" else common]


@rearranges(
    "topk",
    outputs=lambda ret_typ: _TOPK_OUTPUTS.get(ret_typ, ["output"]),
    output_types=_topk_types,
    numbered_inputs=True,
)
def topk(
    data: Value,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: DType = FLOAT32,
) -> Value | list[Value]:
    """The `k` largest elements along `axis`, or the smallest. A `k` below 1 takes them all.

    `ret_typ` asks for their values, their indices, both, or a mask in the shape of `data`.
    """
    lines, axis = _lines(data, axis)
    count = k if k > 0 else lines.shape[axis]
    sizes.require_at_least(lines.shape[axis], count, "an axis of size {} has no top {}")
    order = sorting_order(lines, axis, is_ascend)
    if ret_typ == "mask":
        ranks = sorting_order(order, axis, ascending=True)
        return p.reshape(ranks < count, data.shape)
    indices = p.narrow(order, axis, 0, count)
    if ret_typ == "indices":
        return indices
    values = p.take_along_axis(lines, indices, axis)
    return [values, indices] if ret_typ == "both" else values


def _count_in_bins(data: Tensor, edges: Tensor) -> list[Tensor]:
    if not np.all(edges[:-1] <= edges[1:]):
        raise MXNetError("the edges of the bins must not decrease")
    return [np.histogram(data, edges)[0]]


@operator(
    "_histogram",
    optional={"bins": lambda bin_cnt: bin_cnt is None},
    outputs=("output0", "output1"),
    output_types=lambda common: [INT64, common],
)
def histogram(
    data: Value,
    bins: Value | None,
    *,
    bin_cnt: int | None = None,
    range: tuple[float, ...] | None = None,
) -> list[Value]:
    """The number of elements in each bin, and the edges: `bins`, or `range` cut into `bin_cnt`."""
    if bins is None:
        if not bin_cnt or bin_cnt < 1 or not range or len(range) != 2 or range[0] > range[1]:
            raise MXNetError("a positive bin_cnt needs a range of a lower and an upper limit")
        margin = 0.5 * (range[0] == range[1])
        low, high = range[0] - margin, range[1] + margin
        step = p.iota(bin_cnt + 1, FLOAT64)
        bins = p.where(step < bin_cnt, low + step * ((high - low) / bin_cnt), high)
    elif bins.ndim != 1 or range is not None:
        raise MXNetError("bins must have one axis, and range goes with bin_cnt instead")
    sizes.require_at_least(bins.size, 2, "bins has {} edges, but needs {}")
    return [*p.host_call(_count_in_bins, [data, bins], [Type((bins.size - 1,), INT64)]), bins]
