"""Products of arrays."""

from __future__ import annotations

from typing import Any

from ._calling import NUMBERS, Tensor, apply, as_tuple, eager, is_symbolic, written
from ._elementwise import combine, require_defaults
from ._shaping import ravel

__all__ = ["dot", "einsum", "inner", "matmul", "outer", "tensordot", "vdot"]


def dot(a: Any, b: Any, out: Any = None) -> Tensor:
    """Sum products over the last axis of `a` and the last but one, or only one, of `b`."""
    if isinstance(a, NUMBERS) or isinstance(b, NUMBERS):
        return written(combine("multiply", a, b), out)
    return apply("_np_dot", a, b, out=out)


def matmul(a: Any, b: Any, out: Any = None, **kwargs: Any) -> Tensor:
    """The matrix product. Stacks of matrices broadcast, and a vector is a row or a column."""
    require_defaults("matmul", kwargs)
    return apply("_npi_matmul", a, b, out=out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Sum products over two lists of axes, or so many last ones of `a` and first ones of `b`."""
    if isinstance(axes, NUMBERS):
        return apply("_npi_tensordot_int_axes", a, b, axes=axes)
    left, right = map(as_tuple, axes)
    return apply("_npi_tensordot", a, b, a_axes_summed=left, b_axes_summed=right)


def inner(a: Any, b: Any) -> Tensor:
    """Sum products over the last axes."""
    is_scaling = not is_symbolic(a, b) and 0 in [each.ndim for each in eager("inner", a, b)]
    return dot(a, b) if is_scaling else tensordot(a, b, (-1, -1))


def outer(a: Any, b: Any) -> Tensor:
    """The matrix of the products of each element of `a` with each of `b`."""
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: Any, b: Any) -> Tensor:
    """The sum of the products of the elements, in their flat order."""
    return tensordot(ravel(a), ravel(b), 1)


def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Tensor:
    """Einstein summation. Whatever `optimize` says, it is matrix products from left to right."""
    if not isinstance(subscripts, str):
        raise NotImplementedError("einsum takes its subscripts as text, not as lists of numbers")
    return apply("_npi_einsum", *operands, subscripts=subscripts, out=out)
