"""`mx.np.linalg`. Each function takes a matrix, or a stack of them."""

from __future__ import annotations

from typing import Any

import numpy as _numpy

from . import _host
from ._calling import NUMBERS, Tensor, apply, as_tuple

__all__ = [
    "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "norm", "pinv", "slogdet",
    "solve", "svd", "tensorinv", "tensorsolve",
]  # fmt: skip

_FLAGS = {"fro": 1, "f": 1, "nuc": 2}
"""How the operator is asked for the norms that have a name."""


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The norm `ord` over one axis or two; by default the Euclidean length of all elements."""
    axis = as_tuple(axis)
    if ord is None or ord in _FLAGS:
        order, flag = 2.0, _FLAGS.get(ord, 1 if axis else -2)
    else:
        order = float(ord)
        flag = 0 if abs(order) == 2 and len(axis or ()) == 2 else -1
    return apply("_npi_norm", x, ord=order, axis=axis, keepdims=keepdims, flag=flag)


def inv(a: Any) -> Tensor:
    """The inverse."""
    return apply("_linalg_inverse", a)


def det(a: Any) -> Tensor:
    """The determinant."""
    return apply("_npi_det", a)


def slogdet(a: Any) -> list[Tensor]:
    """The determinant's sign, and the logarithm of its magnitude."""
    return list(apply("_npi_slogdet", a))


def cholesky(a: Any) -> Tensor:
    """The lower Cholesky factor of a symmetric, positive definite matrix."""
    return apply("_npi_cholesky", a)


def solve(a: Any, b: Any) -> Tensor:
    """`x` such that `a @ x` is `b`."""
    return apply("_npi_solve", a, b)


def svd(a: Any) -> tuple[Tensor, ...]:
    """`u`, `s` and `v` such that `a` is `(u * s) @ v`: NumPy's with `full_matrices=False`."""
    return tuple(apply("_npi_svd", a))


def pinv(a: Any, rcond: Any = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudoinverse. Singular values below `rcond` times the largest count as zero."""
    if isinstance(rcond, NUMBERS):
        return apply("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)
    return apply("_npi_pinv", a, rcond, hermitian=hermitian)


def eig(a: Any) -> tuple[Tensor, ...]:
    """The eigenvalues, which must be real, and the eigenvectors as columns."""
    return tuple(apply("_npi_eig", a))


def eigvals(a: Any) -> Tensor:
    """The eigenvalues, which must be real."""
    return apply("_npi_eigvals", a)


def eigh(a: Any, UPLO: str = "L") -> tuple[Tensor, ...]:
    """`eig` of a symmetric matrix, of which the triangle `UPLO` is read. The values rise."""
    return tuple(apply("_npi_eigh", a, UPLO=UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return apply("_npi_eigvalsh", a, UPLO=UPLO)


def tensorinv(a: Any, ind: int = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    return apply("_npi_tensorinv", a, ind=ind)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Tensor:
    """`x` such that `tensordot(a, x, x.ndim)` is `b`, after `axes` have moved to the end of `a`."""
    return apply("_npi_tensorsolve", a, b, a_axes=as_tuple(axes))


globals().update(_host.functions(_numpy.linalg, _host.LINALG))
