"""Reading and writing at positions that count from the end if negative, and must be in bounds."""

from __future__ import annotations

import functools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Index, operator
from glassnet.graph.operators.tensor.addressing import (
    checked,
    overwrite_rows,
    scatter,
)
from glassnet.graph.operators.tensor.reshaping import rearranges
from glassnet.graph.primitives.reductions import Fold

Reduction = Literal["add", "max", "min", "mul", "none"]


def _element_coordinates(data: Value, indices: Value, axis: int) -> list[Value]:
    """For each element of `indices`, its own position, but its value along `axis`."""
    axis = p.normalize_axis(axis, data.ndim)
    if indices.ndim != data.ndim:
        raise MXNetError(f"data has {data.ndim} axes, but indices has {indices.ndim}")

    def coordinate(other: int) -> Value:
        complaint = f"along axis {other}, data has size {{}} but indices has {{}}"
        sizes.require_at_least(data.shape[other], indices.shape[other], complaint)
        return p.along(p.iota(indices.shape[other]), other, data.ndim)

    chosen = checked(indices, data.shape[axis])
    return [chosen if other == axis else coordinate(other) for other in range(data.ndim)]


def _tuple_coordinates(data: Value, indices: Value, batch_axes: int) -> list[Value]:
    """The positions along the leading axes of `data` that the last axis of `indices` holds."""
    count = sizes.concrete(indices.shape[p.normalize_axis(-1, indices.ndim)])
    if not (0 <= batch_axes < indices.ndim and 1 <= count <= data.ndim - batch_axes):
        raise MXNetError(f"cannot address {count} of {data.ndim} axes after {batch_axes}")
    complaint = "the batch axes {} and {} differ"
    batch = sizes.require_same_shape(data.shape[:batch_axes], indices.shape[:batch_axes], complaint)
    columns = (p.squeeze(p.narrow(indices, -1, column, 1), -1) for column in range(count))
    return [
        *(p.along(p.iota(size), axis, indices.ndim - 1) for axis, size in enumerate(batch)),
        *map(checked, columns, data.shape[batch_axes:]),
    ]


@rearranges("_onnx_gather")
def gather(data: Value, indices: Index, *, axis: int = 0) -> Value:
    """The slices of `data` at `indices` along `axis`."""
    return p.take(data, checked(indices, data.shape[p.normalize_axis(axis, data.ndim)]), axis)


@rearranges("_onnx_gather_elements")
def gather_elements(data: Value, indices: Index, *, axis: int = 0) -> Value:
    """For each element of `indices`, the element of `data` that it names along `axis`."""
    return p.gather(data, _element_coordinates(data, indices, axis))


@rearranges("_onnx_gather_nd")
def gather_nd(data: Value, indices: Index, *, batch_axes: int = 0) -> Value:
    """The slice of `data` for each tuple of positions along the last axis of `indices`."""
    coordinates = _tuple_coordinates(data, indices, batch_axes)
    whole = [1] * (data.ndim - len(coordinates))
    return p.gather(data, [each.reshape(*each.shape, *whole) for each in coordinates])


_FOLDS: dict[str, Fold] = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _write(reduction: Reduction, old: Value, rows: Value, new: Value) -> Value:
    if reduction == "none":
        return overwrite_rows(old, rows, new)
    if old.dtype == BOOL:
        return _write(reduction, old.astype(INT64), rows, new.astype(INT64)).astype(BOOL)
    fold = _FOLDS[reduction]
    return p.apply(fold, old, p.scatter(old.shape, [p.along(rows, 0, old.ndim)], new, fold))


@operator("_onnx_scatter_elements")
def scatter_elements(
    data: Value, indices: Index, updates: Value, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    """`data`, with `updates` put or combined where `_onnx_gather_elements` would read."""
    places = _element_coordinates(data, indices, axis)
    return scatter(data, places, updates, functools.partial(_write, reduction))


@operator("_onnx_scatter_nd")
def scatter_nd(
    data: Value, indices: Index, updates: Value, *, reduction: Reduction = "none"
) -> Value:
    """`data`, with `updates` put or combined where `_onnx_gather_nd` would read."""
    places = _tuple_coordinates(data, indices, 0)
    return scatter(data, places, updates, functools.partial(_write, reduction))
