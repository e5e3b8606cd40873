"""Reading at positions that are themselves data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glassnet.graph import dims, sizes
from glassnet.graph.dtypes import INT64, Tensor
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.elementwise import broadcast_shapes
from glassnet.graph.primitives.views import (
    broadcast_to,
    expand_dims,
    move_axis,
    normalize_axis,
    reshape,
)


@dataclass(frozen=True)
class Gather(Primitive):
    """`result[p] = data[first[p], second[p], ..., p]`, with every index clipped to its axis.

    The operands are `data` and an int64 index for each of its leading axes. The indices, the rest
    of `data`'s axes and the result all have one shape; broadcasting makes that free.
    """

    def result_type(self, *operands: Value) -> Type:
        data, *indices = operands
        shape = data.shape[len(indices) :]
        for length, index in zip(data.shape, indices):
            shape = sizes.require_same_shape(shape, index.shape, "shapes {} and {} differ")
            if index.dtype != INT64:
                raise MXNetError(f"an index must be int64, not {index.dtype}")
            needed = dims.minimum(index.size, 1)
            sizes.require_at_least(length, needed, "cannot index an axis of size {}")
        return Type(shape, data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, *indices = operands
        clipped = [np.clip(index, 0, length - 1) for length, index in zip(data.shape, indices)]
        return np.asarray(data[(*clipped, *np.indices(indices[0].shape, sparse=True))])


def gather(data: Value, indices: Sequence[Value]) -> Value:
    """Index the leading axes of `data`. Its other axes broadcast with the indices.

    Indices of any dtype are truncated to integers and clipped.
    """
    indexed, rest = data.shape[: len(indices)], data.shape[len(indices) :]
    shape = rest
    for index in indices:
        shape = broadcast_shapes(shape, index.shape)
    data = reshape(data, (*indexed, *[1] * (len(shape) - len(rest)), *rest))
    positions = (broadcast_to(index.astype(INT64), shape) for index in indices)
    return Gather()(broadcast_to(data, (*indexed, *shape)), *positions)


def take(data: Value, indices: Value, axis: int) -> Value:
    """NumPy's `take` with `mode="clip"`."""
    axis = normalize_axis(axis, data.ndim)
    before, after = data.shape[:axis], data.shape[axis + 1 :]
    table = reshape(
        move_axis(data, axis, 0), (data.shape[axis], *before, *[1] * indices.ndim, *after)
    )
    return gather(table, [reshape(indices, (*indices.shape, *[1] * len(after)))])


def take_along_axis(data: Value, indices: Value, axis: int) -> Value:
    """NumPy's `take_along_axis`, with clipped indices."""
    axis = normalize_axis(axis, data.ndim)
    return gather(expand_dims(move_axis(data, axis, 0), axis + 1), [indices])
