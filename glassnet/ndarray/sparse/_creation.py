"""Functions that make sparse arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet import context as contexts
from glassnet._formats.compressed import CSR, ROW_SPARSE, Compressed, scipy_sparse
from glassnet._support.errors import ArgumentError
from glassnet.base import integer_types
from glassnet.graph.dtypes import FLOAT32, INT64, Tensor, as_dtype, convert, is_half
from glassnet.ndarray.sparse._arrays import BaseSparseNDArray

from .. import _creation as dense
from .. import _host
from ..ndarray import NDArray

__all__ = ["array", "csr_matrix", "empty", "row_sparse_array", "zeros"]


def csr_matrix(arg1: Any, shape: Any = None, ctx: contexts._Spec = None, dtype: Any = None) -> Any:
    """A CSRNDArray. Without `dtype` it has that of the array it is made from, or else float32.

    `arg1` is a dense or sparse array, a SciPy matrix, `(rows, columns)` for zeros,
    `(data, indices, indptr)`, or `(data, (row, column))`, whose repeated positions are summed.
    """
    shape = None if shape is None else _host.as_shape(shape)
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        parts = _converted(CSR, arg1, dtype)
    elif len(arg1) == 3:
        values, indices, indptr = _values(arg1[0], dtype), _positions(arg1[1]), _positions(arg1[2])
        shape = shape or (max(indptr.size - 1, 0), _extent(indices))
        parts = Compressed(CSR, shape, values, indices, indptr)
    elif len(arg1) == 2 and isinstance(arg1[1], (tuple, list)) and len(arg1[1]) == 2:
        parts = _from_coordinates(_values(arg1[0], dtype), *map(_positions, arg1[1]), shape=shape)
    else:
        raise ArgumentError("csr_matrix takes (data, indices, indptr) or (data, (row, column))")
    return _finished(parts, shape, ctx)


def row_sparse_array(
    arg1: Any, shape: Any = None, ctx: contexts._Spec = None, dtype: Any = None
) -> Any:
    """A RowSparseNDArray. Without `dtype` it has that of the array it is made from, or float32.

    `arg1` is a dense or sparse array, a shape for zeros, or `(data, indices)`.
    """
    shape = None if shape is None else _host.as_shape(shape)
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        parts = _converted(ROW_SPARSE, arg1, dtype)
    elif len(arg1) == 2:
        values, indices = _values(arg1[0], dtype), _positions(arg1[1])
        shape = shape or (_extent(indices), *values.shape[1:])
        if values.ndim == 1 and values.size == indices.size == 0:
            values = values.reshape(0, *shape[1:])
        parts = Compressed(ROW_SPARSE, shape, values, indices)
    else:
        raise ArgumentError("row_sparse_array takes an array, a shape, or (data, indices)")
    return _finished(parts, shape, ctx)


def zeros(stype: str, shape: Any, ctx: contexts._Spec = None, dtype: Any = None) -> Any:
    """An array in the format `stype` that stores nothing, float32 by default."""
    return dense.zeros(shape, ctx, dtype, stype)


def empty(stype: str, shape: Any, ctx: contexts._Spec = None, dtype: Any = None) -> Any:
    """`zeros`: a sparse array has no memory to leave uninitialised."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: contexts._Spec = None, dtype: Any = None) -> Any:
    """A copy of a sparse array, or of a SciPy matrix."""
    if not (isinstance(source_array, BaseSparseNDArray) or hasattr(source_array, "tocsr")):
        kind = type(source_array).__name__
        raise ArgumentError(f"this {kind} is not sparse; use mx.nd.array, and then tostype")
    return dense.array(source_array, ctx, dtype)


def _converted(stype: str, source: Any, dtype: Any) -> Compressed:
    if isinstance(source, tuple):
        wanted = FLOAT32 if dtype is None else as_dtype(dtype)
        return Compressed.zeros(stype, _host.as_shape(source), wanted)
    if isinstance(source, BaseSparseNDArray):
        parts = source._parts
    elif hasattr(source, "tocsr"):
        parts = Compressed.from_scipy(source)
    else:
        return Compressed.from_dense(stype, _values(source, dtype))
    if parts.stype != stype:
        parts = Compressed.from_dense(stype, parts.to_dense().read())
    return parts.with_values(_values(parts.values, dtype))


def _from_coordinates(values: Tensor, *coordinates: Tensor, shape: Any) -> Compressed:
    exact = values.astype(FLOAT32) if is_half(values.dtype) else values
    try:
        matrix = scipy_sparse().coo_matrix((exact, coordinates), shape=shape)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"csr_matrix: {error}") from None
    return _converted(CSR, matrix, values.dtype)


def _finished(parts: Compressed, shape: tuple[int, ...] | None, ctx: contexts._Spec) -> Any:
    if shape not in (None, parts.shape):
        raise ArgumentError(f"shape is {shape}, but the array has {parts.shape}")
    return dense._sparse(parts, ctx)


def _is_shape(items: tuple[Any, ...]) -> bool:
    return all(isinstance(item, integer_types) for item in items)


def _values(source: Any, dtype: Any) -> Tensor:
    if dtype is None:
        dtype = source.dtype if isinstance(source, (NDArray, np.ndarray)) else FLOAT32
    wanted = as_dtype(dtype)
    return convert(_host.as_numbers(source, wanted), wanted)


def _positions(source: Any) -> Tensor:
    return _values(source, INT64)


def _extent(indices: Tensor) -> int:
    if not indices.size:
        raise ArgumentError("a sparse array that stores nothing needs its shape to be given")
    return int(indices.max()) + 1
