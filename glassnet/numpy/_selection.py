"""Picking, searching and sorting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from glassnet.graph.dtypes import INT64
from glassnet.ndarray import NDArray

from ._calling import (
    NUMBERS,
    Tensor,
    apply,
    array,
    as_tuple,
    eager,
    is_symbolic,
    listed,
    refuse,
    tensors,
)
from ._shaping import concatenate, ravel

__all__ = [
    "argsort", "delete", "diag", "diag_indices_from", "diagflat", "diagonal", "insert",
    "may_share_memory", "nonzero", "shares_memory", "sort", "take", "tril", "unique",
    "unravel_index",
]  # fmt: skip


def take(
    a: Any, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None
) -> Any:
    """The slices at `indices` along `axis`, or the elements of the flattened array."""
    if not is_symbolic(a) and not isinstance(indices, NDArray):
        indices = np.asarray(indices)
    return apply(
        "take", ravel(a) if axis is None else a, indices, axis=axis or 0, mode=mode, out=out
    )


def diag(array: Any, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix; or, for a vector, the matrix that has it there."""
    return apply("_np_diag", array, k=k)


def diagflat(array: Any, k: int = 0) -> Tensor:
    """The matrix that has all elements of `array` on diagonal `k`."""
    return apply("_np_diagflat", array, k=k)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Diagonal `offset` of two axes, as a new last axis."""
    return apply("_np_diagonal", a, offset=offset, axis1=axis1, axis2=axis2)


def tril(m: Any, k: int = 0) -> Tensor:
    """Zeros above diagonal `k`."""
    return apply("_npi_tril", m, k=k)


def _rows(coordinates: Tensor) -> Any:
    """A tuple of them. A symbol does not know how many it has, and stays whole."""
    return tuple(coordinates) if isinstance(coordinates, NDArray) else coordinates


def diag_indices_from(arr: Any) -> Any:
    """The coordinates of the main diagonal, for each axis."""
    return _rows(apply("_npi_diag_indices_from", arr))


def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    """The coordinates, for each axis of `shape`, of flat positions."""
    refuse("unravel_index", order=None if order == "C" else order)
    if isinstance(indices, NUMBERS):
        return np.unravel_index(int(indices), shape)
    (flat,), sizes = tensors(indices), as_tuple(shape)
    wide = flat.astype(INT64)
    inside = (wide >= 0) * (wide < math.prod(sizes))
    holds = apply("_npx_constraint_check", inside, msg=f"a position is outside the shape {sizes}")
    return _rows(apply("_unravel_index", flat * holds, shape=sizes))


def nonzero(a: Any) -> Any:
    """The coordinates, for each axis, of the elements that are not zero."""
    return _rows(apply("_npx_nonzero", a).T)


def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Tensor:
    """Sort along `axis`, or the flattened array. Every `kind` is stable."""
    refuse("sort", order=order)
    return apply("sort", a, axis=axis, is_ascend=True)


def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None) -> Tensor:
    """The positions that sort `a` along `axis`, or the flattened array. Every `kind` is stable."""
    refuse("argsort", order=order)
    is_number = isinstance(a, NDArray) and not a.ndim
    return apply("argsort", a, axis=None if is_number else axis, is_ascend=True, dtype=INT64)


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The sorted distinct elements, or slices along `axis`, and what else is to be returned."""
    extent = apply("_onnx_extent", apply("_np_count_unique", ar, axis=axis))
    flags = {
        "return_index": return_index,
        "return_inverse": return_inverse,
        "return_counts": return_counts,
    }
    found = listed(apply("_np_unique_like", ar, extent, **flags, axis=axis))
    return found[0] if len(found) == 1 else tuple(found)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    """Leave out a position, a slice or some positions, along `axis` or of the flattened array.

    As in MXNet and NumPy before 1.19, those of several that are negative or too large are ignored.
    """
    if is_symbolic(arr) and isinstance(obj, slice):
        step = 1 if obj.step is None else obj.step
        return apply("_npi_delete", arr, start=obj.start, stop=obj.stop, step=step, axis=axis)
    if is_symbolic(arr) and isinstance(obj, NUMBERS):
        return apply("_npi_delete", arr, int_ind=obj, axis=axis)
    (arr,) = eager("delete", ravel(arr) if axis is None else arr)
    positions = np.arange(arr.shape[axis or 0])
    if not isinstance(obj, (slice, *NUMBERS)) and (obj := np.asarray(obj)).dtype.kind != "b":
        obj = np.isin(positions, obj)
    return take(arr, np.delete(positions, obj), axis or 0)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    """Put `values` before some positions, along `axis` or in the flattened array."""
    old, new = eager("insert", arr, values)
    # Inserting the elements' numbers tells where each one goes.
    numbers = np.arange(old.size + new.size)
    places = obj if isinstance(obj, slice) else np.asarray(obj, INT64)
    parts = numbers[: old.size].reshape(old.shape), numbers[old.size :].reshape(new.shape)
    origins = np.insert(parts[0], places, parts[1], axis)
    return take(concatenate([old, new.astype(old.dtype)], None), array(origins, ctx=old.context))


def shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    """Whether two arrays have an element in common."""
    first, second = (each._array for each in eager("shares_memory", a, b))
    return bool(first.nbytes and second.nbytes and first.storage is second.storage) and (
        first.overlaps(second)
    )


may_share_memory = shares_memory
