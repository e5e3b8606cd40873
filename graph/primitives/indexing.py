"""Reading and combining at positions that are themselves data."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT64, Tensor
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.compound import NO_GRADIENT
from glassnet.graph.primitives.elementwise import broadcast_shapes
from glassnet.graph.primitives.reductions import Fold, identity, require_arithmetic
from glassnet.graph.primitives.views import (
    broadcast_to,
    expand_dims,
    move_axis,
    normalize_axis,
    reshape,
)


def _positions(lengths: Shape, rest: Shape, indices: Sequence[Value]) -> Shape:
    """The shape of some indices, checked against an array of shape `(*lengths, *rest)`."""
    shape = indices[0].shape
    for length, index in zip(lengths, indices, strict=True):
        shape = sizes.require_same_shape(shape, index.shape, "shapes {} and {} differ")
        if index.dtype != INT64:
            raise MXNetError(f"an index must be int64, not {index.dtype}")
        if not isinstance(length, int) or length == 0:
            needed = dims.minimum(index.size, 1)
            sizes.require_at_least(length, needed, "cannot index an axis of size {}")
    followed = tuple(1 if have == 1 else want for have, want in zip(rest, shape))
    sizes.require_same_shape(rest, followed, "cannot broadcast {} as {}")
    return shape


def _numpy_index(shape: Sequence[int], indices: Sequence[Tensor]) -> tuple[Tensor, ...]:
    every = (*indices, *np.indices(indices[0].shape, sparse=True))
    return tuple(np.clip(index, 0, length - 1) for length, index in zip(shape, every))


class Gather(Primitive):
    """`result[p] = data[first[p], second[p], ..., p]`, with every index clipped to its axis.

    The operands are `data` and an int64 index for each of its leading axes. The indices and the
    result have one shape. So have the rest of `data`'s axes, except where they have size 1.
    """

    def result_type(self, *operands: Value) -> Type:
        data, *indices = operands
        lengths, rest = data.shape[: len(indices)], data.shape[len(indices) :]
        return Type(_positions(lengths, rest, indices), data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, *indices = operands
        return np.asarray(data[_numpy_index(data.shape, indices)])

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        data, *indices = result.operands
        return Scatter(data.shape)(gradient, *indices)


class Scatter(Primitive):
    """Folds values, in order, into the elements of `shape` that a gather would read.

    With `add`, it is that gather's adjoint.
    """

    shape: Shape
    fold: Fold = "add"

    def result_type(self, *operands: Value) -> Type:
        values, *indices = operands
        positions = _positions(self.shape[: len(indices)], self.shape[len(indices) :], indices)
        sizes.require_same_shape(values.shape, positions, "shapes {} and {} differ")
        require_arithmetic(values.dtype)
        return Type(self.shape, values.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        values, *indices = operands
        start = identity(self.fold, values.dtype)
        result = np.full([size(dim) for dim in self.shape], start, values.dtype)
        getattr(np, self.fold).at(result, _numpy_index(result.shape, indices), values)
        return result

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        if self.fold != "add":
            raise MXNetError(NO_GRADIENT)
        return Gather()(gradient, *result.operands[1:])

    def flops(self, result: Value) -> Dim:
        return result.operands[0].size


def _aligned(
    shape: Shape, indices: Sequence[Value], values: Shape = ()
) -> tuple[Shape, list[Value]]:
    """An indexed array's shape and its indices, in the form that the primitives take."""
    lengths, rest = shape[: len(indices)], shape[len(indices) :]
    joint = functools.reduce(
        broadcast_shapes, (each.shape for each in indices), broadcast_shapes(rest, values)
    )
    padded = (1,) * (len(joint) - len(rest)) + rest
    followed = (
        1
        if have == 1
        or (have != want and sizes.current().hint(have) == 1 != sizes.current().hint(want))
        else want
        for have, want in zip(padded, joint)
    )
    return (*lengths, *followed), [broadcast_to(index.astype(INT64), joint) for index in indices]


def gather(data: Value, indices: Sequence[Value]) -> Value:
    """Index the leading axes of `data`. Its other axes broadcast with the indices.

    Indices of any dtype are truncated to integers and clipped.
    """
    shape, positions = _aligned(data.shape, indices)
    if not all(map(sizes.is_known, (*shape, *data.shape))):  # inference needs only the type
        return Value(Gather(), (data, *positions), Type(positions[0].shape, data.dtype))
    return Gather()(reshape(data, shape), *positions)


def scatter(
    shape: Sequence[Dim], indices: Sequence[Value], values: Value, fold: Fold = "add"
) -> Value:
    """An array of `shape` with `values` folded in where `gather` with these indices would read."""
    aligned, positions = _aligned(tuple(shape), indices, values.shape)
    spread = broadcast_to(values, positions[0].shape)
    return reshape(Scatter(aligned, fold)(spread, *positions), shape)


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
