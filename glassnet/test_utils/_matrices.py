"""Random NumPy matrices for tests of linear algebra."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from glassnet.graph.dtypes import Tensor
from glassnet.graph.network.queries import Sizes

__all__ = [
    "new_matrix_with_real_eigvals_2d", "new_matrix_with_real_eigvals_nd",
    "new_orthonormal_matrix_2d", "new_sym_matrix_with_real_eigvals_2d",
    "new_sym_matrix_with_real_eigvals_nd",
]  # fmt: skip


def new_orthonormal_matrix_2d(n: int) -> Tensor:
    return np.linalg.qr(np.random.standard_normal((n, n)))[0]


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Tensor:
    """A symmetric matrix with eigenvalues between -10 and 10."""
    basis = new_orthonormal_matrix_2d(n)
    return (basis * np.random.uniform(-10, 10, n)) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> Tensor:
    """A matrix with eigenvalues between -10 and 10, whose eigenvectors are well conditioned."""
    scales = np.random.uniform(1, 2, n)
    return new_sym_matrix_with_real_eigvals_2d(n) * scales / scales[:, None]


def new_sym_matrix_with_real_eigvals_nd(shape: Sizes) -> Tensor:
    return _stacked(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Sizes) -> Tensor:
    return _stacked(new_matrix_with_real_eigvals_2d, shape)


def _stacked(make: Callable[[int], Tensor], shape: Sizes) -> Tensor:
    return np.reshape([make(shape[-1]) for _ in range(math.prod(shape[:-2]))], shape)
