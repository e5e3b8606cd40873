"""Operators that sort or bin. An order is found, and the values are then gathered."""

from __future__ import annotations

from typing import Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Extent, operator
from glassnet.graph.operators.tensor.reshaping import rearranges


def _lines(data: Value, axis: int | None) -> tuple[Value, int]:
    """The array to sort and its axis. Without an axis, the array is flattened."""
    if axis is None:
        return data.reshape(data.size), 0
    return data, p.normalize_axis(axis, data.ndim)


@rearranges("sort", outputs=["output0"], numbered_inputs=True)
def sort(data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """Sort along `axis`, or the flattened array."""
    data, axis = _lines(data, axis)
    return p.take_along_axis(data, p.sorting_order(data, axis, is_ascend), axis)


@rearranges("argsort", numbered_inputs=True)
def argsort(
    data: Value, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = FLOAT32
) -> Value:
    """The positions that sort `data` along `axis`, or the flattened array."""
    return p.sorting_order(*_lines(data, axis), is_ascend)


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
    k: Extent = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: DType = FLOAT32,
) -> Value | list[Value]:
    """The `k` largest elements along `axis`, or the smallest. A `k` below 1 takes them all.

    `ret_typ` asks for their values, their indices, both, or a mask in the shape of `data`.
    """
    lines, axis = _lines(data, axis)
    count = k if sizes.at_least(k, 1) else lines.shape[axis]
    indices = p.sorting_order(lines, axis, is_ascend, count)
    if ret_typ == "mask":
        chosen = p.move_axis(indices, axis, -1)
        hits = p.scatter((lines.shape[axis], *chosen.shape[:-1], 1), [chosen], p.scalar(1, INT32))
        return p.reshape(p.move_axis(p.squeeze(hits, -1), 0, axis) > 0, data.shape)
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
