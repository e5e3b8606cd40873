"""Reading and writing at positions that count from the end if negative, and must be in bounds."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal, NoReturn

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT32, INT64, Tensor
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Index, operator
from glassnet.graph.operators.tensor.reshaping import rearranges

Reduction = Literal["add", "max", "min", "mul", "none"]


def _refuse(indices: Tensor, length: Tensor) -> NoReturn:
    outside = indices[(indices < -length) | (indices >= length)]
    raise MXNetError(f"index {outside[0]} is out of bounds for an axis of size {length}")


def _positions(indices: Value, length: Dim) -> Value:
    """`indices` counted from the start. Generated code checks them; only a failure leaves it."""
    indices, size = indices.astype(INT64), p.scalar(length, INT64)
    is_outside = ((indices < -size) | (indices >= size)).astype(INT32).max() > 0
    (positions,) = p.branch(
        is_outside,
        lambda given: p.host_call(_refuse, [*given, size], [indices.type]),
        lambda given: [p.where(given[0] < 0, given[0] + size, given[0])],
        [indices],
    )
    return positions


def _element_coordinates(data: Value, indices: Value, axis: int) -> list[Value]:
    """For each element of `indices`, its own position, but its value along `axis`."""
    axis = p.normalize_axis(axis, data.ndim)
    if indices.ndim != data.ndim:
        raise MXNetError(f"data has {data.ndim} axes, but indices has {indices.ndim}")

    def coordinate(other: int) -> Value:
        complaint = f"along axis {other}, data has size {{}} but indices has {{}}"
        sizes.require_at_least(data.shape[other], indices.shape[other], complaint)
        return p.along(p.iota(indices.shape[other]), other, data.ndim)

    chosen = _positions(indices, data.shape[axis])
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
        *map(_positions, columns, data.shape[batch_axes:]),
    ]


@rearranges("_onnx_gather")
def gather(data: Value, indices: Index, *, axis: int = 0) -> Value:
    """The slices of `data` at `indices` along `axis`."""
    return p.take(data, _positions(indices, data.shape[p.normalize_axis(axis, data.ndim)]), axis)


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


_COMBINATIONS = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _combine(reduction: Reduction, old: Tensor, rows: Tensor, new: Tensor) -> list[Tensor]:
    result = old.copy()
    if reduction == "none":
        result[rows] = new
    else:
        _COMBINATIONS[reduction].at(result, rows, new)
    return [result]


def _scatter(data: Value, coordinates: Sequence[Value], new: Value, reduction: Reduction) -> Value:
    addressed, rest = data.shape[: len(coordinates)], data.shape[len(coordinates) :]
    flat = coordinates[0]
    for coordinate, length in zip(coordinates[1:], addressed[1:]):
        flat = flat * length + coordinate
    sizes.require_same_shape((*flat.shape, *rest), new.shape, "updates should be {}, but is {}")
    old, new = data.reshape(dims.product(addressed), *rest), new.reshape(flat.size, *rest)
    if reduction == "add":
        result = old + p.scatter_add(old.shape, [p.along(flat, 0, old.ndim)], new)
    else:
        operands = old, flat.reshape(flat.size), new
        (result,) = p.host_call(functools.partial(_combine, reduction), operands, [old.type])
    return result.reshape(*data.shape)


@operator("_onnx_scatter_elements")
def scatter_elements(
    data: Value, indices: Index, updates: Value, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    """`data`, with `updates` put or combined where `_onnx_gather_elements` would read."""
    return _scatter(data, _element_coordinates(data, indices, axis), updates, reduction)


@operator("_onnx_scatter_nd")
def scatter_nd(
    data: Value, indices: Index, updates: Value, *, reduction: Reduction = "none"
) -> Value:
    """`data`, with `updates` put or combined where `_onnx_gather_nd` would read."""
    return _scatter(data, _tuple_coordinates(data, indices, 0), updates, reduction)
