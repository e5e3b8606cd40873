"""The operators that `mx.nd.sparse` has functions of its own for."""

from __future__ import annotations

from typing import Any

from glassnet._operators import binary
from glassnet._support.errors import MXNetError

from .._composite import by_operators as arithmetic
from .._composite import cast_storage as cast_storage
from ..ndarray import NDArray
from ._arrays import RowSparseNDArray

__all__ = ["add", "cast_storage", "divide", "multiply", "retain", "subtract"]


def add(lhs: Any, rhs: Any) -> Any:
    """The sum, which is sparse if both arrays have one sparse format and one shape."""
    return arithmetic(binary.ADD, lhs, rhs)


def subtract(lhs: Any, rhs: Any) -> Any:
    """The difference, which is sparse if both arrays have one sparse format and one shape."""
    return arithmetic(binary.SUBTRACT, lhs, rhs)


def multiply(lhs: Any, rhs: Any) -> Any:
    """The product. What a sparse factor does not store stays zero, even beside an infinity."""
    return arithmetic(binary.MULTIPLY, lhs, rhs)


def divide(lhs: Any, rhs: Any) -> Any:
    """The quotient, which is sparse for a sparse array over a number, or CSR over a vector."""
    return arithmetic(binary.DIVIDE, lhs, rhs)


def retain(
    data: Any, indices: Any = None, out: NDArray | None = None, name: Any = None, **kwargs: Any
) -> Any:
    """A copy of a row-sparse array that stores exactly the rows `indices`."""
    if not isinstance(data, RowSparseNDArray):
        raise MXNetError(f"retain takes a RowSparseNDArray, not a {type(data).__name__}")
    if indices is None or kwargs:
        raise MXNetError("retain takes two arrays, data and indices, and no attributes")
    return data.retain(indices) if out is None else data.retain(indices).copyto(out)
