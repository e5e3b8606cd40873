"""Diagonals, triangles, and the operators whose results have a size that depends on the data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT32, INT64, DType, Tensor, is_real
from glassnet.graph.ir import Type, Value
from glassnet.graph.limits import output_names
from glassnet.graph.operators.control.masking import Mask
from glassnet.graph.operators.numpy.checks import given_that
from glassnet.graph.operators.numpy.promotion import countable
from glassnet.graph.operators.registry import Call, Extent, Index, Scalar, formula_of, operator
from glassnet.graph.operators.tensor.creation import diagonal_offsets
from glassnet.graph.operators.tensor.matrix import from_diagonal
from glassnet.graph.operators.tensor.reshaping import rearranges
from glassnet.graph.primitives.views import replaced


@rearranges("_np_diagonal")
def diagonal(data: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Diagonal `offset` of two axes, as a new last axis. One outside the matrix is empty."""
    pair = p.normalize_axes((axis1, axis2), data.ndim)
    others = [size for axis, size in enumerate(data.shape) if axis not in pair]
    reach = data.shape[axis2] - offset if offset > 0 else data.shape[axis1] + offset
    if offset and not (sizes.at_least(reach, 1) and sizes.at_least(data.size, 1)):
        length = dims.minimum(dims.maximum(reach, 0), data.shape[axis1 if offset > 0 else axis2])
        return p.full((*others, length), 0, data.dtype)
    return formula_of("diag")(data, k=offset, axis1=axis1, axis2=axis2)


@operator("_np_trace", output_types=lambda common: [None if common is None else countable(common)])
def trace(data: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum of diagonal `offset` of two axes."""
    found = formula_of("_np_diagonal")(data, offset=offset, axis1=axis1, axis2=axis2)
    return found.astype(countable(data.dtype)).sum(-1)


@rearranges("_np_diag")
def diag(data: Value, *, k: int = 0) -> Value:
    """Diagonal `k` of a matrix; or, for a vector, the matrix that has it there."""
    if data.ndim not in (1, 2):
        raise MXNetError(f"it takes a vector or a matrix, not {data.ndim} axes")
    return from_diagonal(data, k) if data.ndim == 1 else formula_of("_np_diagonal")(data, offset=k)


@rearranges("_np_diagflat")
def diagflat(data: Value, *, k: int = 0) -> Value:
    """The matrix that has all elements of `data` on diagonal `k`."""
    return from_diagonal(data.reshape(data.size), k)


@rearranges("_npi_tril")
def tril(data: Value, *, k: int = 0) -> Value:
    """Zeros above diagonal `k`. A vector stands for every row of a square matrix."""
    columns = data.shape[p.normalize_axis(-1, data.ndim)]
    return p.where(diagonal_offsets(data.shape[-2:][0], columns) <= k, data, 0)


@rearranges("_npi_diag_indices_from", output_types=lambda: [INT64])
def diag_indices_from(data: Value) -> Value:
    """The coordinates of the main diagonal, with a row for each axis."""
    if data.ndim < 2:
        raise MXNetError("a diagonal needs at least 2 axes")
    for size in data.shape[1:]:
        sizes.require_equal(data.shape[0], size, "axes of sizes {} and {} are not equally long")
    return p.broadcast_to(p.iota(data.shape[0]), (data.ndim, data.shape[0]))


@rearranges("_npi_delete")
def delete(
    arr: Value,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """Leave out the position `int_ind`, or a slice, along `axis` or of the flattened array."""
    if int_ind is None and step is None:
        raise MXNetError("in a graph, positions from an array are not supported yet")
    arr, axis = (arr.reshape(arr.size), 0) if axis is None else (arr, axis)
    size = sizes.concrete(arr.shape[p.normalize_axis(axis, arr.ndim)])
    if int_ind is not None and not -size <= int_ind < size:
        raise MXNetError(f"index {int_ind} is out of bounds for an axis of size {size}")
    kept = np.delete(np.arange(size), slice(start, stop, step) if int_ind is None else int_ind)
    return p.take(arr, p.constant(kept, INT64), axis)


@rearranges("_npx_nonzero", output_types=lambda: [INT64])
def nonzero(x: Mask, *, call: Call) -> Value:
    """The coordinates of the elements that are not zero, with a row for each."""
    shape = x.shape or (1,)
    flat = formula_of("_contrib_boolean_mask")(p.iota(x.size), x.reshape(x.size), call=call)
    strides = (dims.product(shape[axis + 1 :]) for axis in range(len(shape)))
    return p.stack([p.apply("remainder", flat / n, size) for n, size in zip(strides, shape)], 1)


def _masked_rows(data: Value, mask: Value, start_axis: int) -> tuple[Value, Value]:
    """`data` with the axes that `mask` covers as one, and the mask along that axis."""
    before, after = data.shape[:start_axis], data.shape[start_axis + mask.ndim :]
    covered = data.shape[start_axis : start_axis + mask.ndim]
    sizes.require_same_shape(covered, mask.shape, "the mask should have shape {}, not {}")
    rows = data.reshape(*before, mask.size, *after)
    return rows, p.along(p.not_equal(mask, 0).reshape(mask.size), start_axis, rows.ndim)


@operator("_npi_boolean_mask_assign_scalar")
def mask_assign_scalar(data: Value, mask: Index, *, value: Scalar, start_axis: int = 0) -> Value:
    """`data` with `value` wherever `mask`, which covers the axes from `start_axis`, is true."""
    rows, chosen = _masked_rows(data, mask, start_axis)
    return p.where(chosen, value.astype(data.dtype), rows).reshape(*data.shape)


@operator("_npi_boolean_mask_assign_tensor")
def mask_assign_tensor(data: Value, mask: Index, value: Value, *, start_axis: int = 0) -> Value:
    """As `boolean_mask_assign_scalar`, with one value for each true element, or one for all."""
    rows, chosen = _masked_rows(data, mask, start_axis)
    value = value.reshape(*[1] * (rows.ndim - value.ndim), *value.shape)
    counts, length = chosen.reshape(mask.size).astype(INT64), value.shape[start_axis]
    turns = p.cumulative_sum(counts, 0) - 1
    if not sizes.equal(length, 1):
        fits = p.equal(counts.sum(), p.scalar(length, INT64))
        turns = given_that(fits, "the values are not as many as the mask's true elements", turns)
    new = p.broadcast_to(p.take(value, turns, start_axis), rows.shape)
    return p.where(chosen, new, rows).reshape(*data.shape)


def _unique(axis: int | None, flags: Sequence[bool], data: Tensor) -> Sequence[Any]:
    found = np.unique(data, *flags, axis=axis)  # type: ignore[call-overload]
    return found if any(flags) else [found]


def _count_unique(axis: int | None, data: Tensor) -> list[int]:
    return [np.unique(data, axis=axis).shape[axis or 0]]


@rearranges("_np_count_unique", output_types=lambda: [INT64])
def count_unique(data: Value, *, axis: int | None = None) -> Value:
    """The number of distinct elements, or of distinct slices along `axis`."""
    axis = None if axis is None else p.normalize_axis(axis, data.ndim)
    return p.host_call(functools.partial(_count_unique, axis), [data], [Type((), INT64)])[0]


def _unique_types(
    common: DType | None, return_index: bool, return_inverse: bool, return_counts: bool
) -> list[DType | None]:
    return [common, *[INT64] * (return_index + return_inverse + return_counts)]


@rearranges(
    "_np_unique_like",
    outputs=lambda return_index, return_inverse, return_counts: output_names(
        1 + return_index + return_inverse + return_counts
    ),
    output_types=_unique_types,
)
def unique_like(
    data: Value,
    extent: Index,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> list[Value]:
    """NumPy's `unique`, which must find as many as `extent` is long."""
    whole = (data.size,) if axis is None else data.shape
    along = p.normalize_axis(axis or 0, len(whole))
    flags = return_index, return_inverse, return_counts
    lengths = (n for n, wanted in zip((extent.size, whole[along], extent.size), flags) if wanted)
    types = [Type(replaced(whole, along, extent.size), data.dtype)]
    types += (Type((length,), INT64) for length in lengths)
    return p.host_call(functools.partial(_unique, axis, flags), [data], types)


@operator("_np_count_bins", output_types=lambda: [INT64])
def count_bins(data: Value, *, minlength: Extent = 0) -> Value:
    """One more than the largest element, but at least `minlength`."""
    return p.maximum((data.astype(INT64) + 1).max(), p.scalar(minlength, INT64))


def _bincount_type(given: Sequence[DType | None]) -> list[DType | None]:
    if given[0] is not None and is_real(given[0]):
        raise MXNetError(f"it counts integers, not {given[0]}")
    return [given[2] if len(given) > 2 else INT32]


@operator(
    "_np_bincount_like",
    optional={"weights": lambda has_weights: has_weights},
    output_types=_bincount_type,
)
def bincount_like(
    data: Index, extent: Index, weights: Index | None, *, has_weights: bool = False
) -> Value:
    """How often each number below the length of `extent` occurs, or the sum of its weights."""
    if data.ndim != 1:
        raise MXNetError(f"it counts within a vector, not within {data.ndim} axes")
    weights = p.full(data.shape, 1, INT32) if weights is None else weights
    sizes.require_same_shape(data.shape, weights.shape, "weights should have shape {}, not {}")
    positions = data.astype(INT64)
    checked = given_that(positions >= 0, "bincount cannot count negative numbers", positions)
    return p.scatter(extent.shape, [checked], weights)
