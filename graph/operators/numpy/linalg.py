"""`numpy.linalg`. The factorisations are host calls, and their gradients are compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, Tensor
from glassnet.graph.ir import Value
from glassnet.graph.limits import output_names
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.numpy.promotion import real_type, real_types
from glassnet.graph.operators.registry import Index, Operator, Scalar, formula_of, operator
from glassnet.graph.operators.tensor.linalg import _chain, _inverse, _on_host, _side, _solve
from glassnet.graph.operators.tensor.matrix import (
    from_diagonal,
    product,
    require_matrices,
    transposed,
)
from glassnet.graph.operators.tensor.unary import real

Triangle = Literal["L", "U"]


def _factorises(name: str, count: int = 1) -> Callable[[Callable[..., Any]], Operator]:
    outputs = output_names(count)
    return operator(name, outputs=outputs, output_types=lambda given: real_types(given, count))


@operator("_npi_det", outputs=["output0"], output_types=real_type)
def det(A: Index) -> Value:
    """The determinant of each matrix."""
    return p.reshape(formula_of("_linalg_det")(real(A)), A.shape[:-2])


@_factorises("_npi_slogdet", 2)
def slogdet(A: Index) -> list[Value]:
    """The sign of each matrix's determinant, and the logarithm of its magnitude."""
    both: Any = formula_of("_linalg_slogdet")(real(A))
    return [p.reshape(each, A.shape[:-2]) for each in both]


@_factorises("_npi_cholesky")
def cholesky(A: Index) -> Value:
    """The lower Cholesky factor of each symmetric, positive definite matrix."""
    return formula_of("_linalg_potrf")(real(A))


@operator("_npi_solve", output_types=lambda common: real_type([common]))
def solve(A: Value, B: Value) -> Value:
    """`X` such that `A @ X` is `B`, which holds matrices or, with one axis less, vectors."""
    is_vector = B.ndim in (1, A.ndim - 1)
    known = p.expand_dims(B, -1) if is_vector else B
    require_matrices(known)
    side = sizes.require_equal(_side(A), known.shape[-2], "{} equations have {} right-hand sides")
    batch = p.broadcast_shapes(A.shape[:-2], known.shape[:-2])
    found = _solve(*(p.broadcast_to(real(x), (*batch, side, x.shape[-1])) for x in (A, known)))
    return p.squeeze(found, -1) if is_vector else found


@_factorises("_npi_tensorinv")
def tensorinv(a: Index, *, ind: int = 2) -> Value:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    if ind < 1:
        raise MXNetError(f"ind must be positive, not {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    inverse = _inverse(real(a).reshape(dims.product(rows), dims.product(columns)))
    return inverse.reshape(*columns, *rows)


@operator("_npi_tensorsolve", output_types=lambda common: real_type([common]))
def tensorsolve(a: Value, b: Value, *, a_axes: Ints | None = None) -> Value:
    """`x` such that `tensordot(a, x, x.ndim)` is `b`, after `a_axes` have moved to the end."""
    last = [p.normalize_axis(axis, a.ndim) for axis in a_axes or ()]
    a = a.transpose(*(axis for axis in range(a.ndim) if axis not in last), *last)
    shape = a.shape[b.ndim - a.ndim :]
    side = sizes.require_equal(dims.product(shape), b.size, "{} unknowns have {} equations")
    return _solve(real(a).reshape(side, side), real(b).reshape(side, 1)).reshape(*shape)


def _pseudoinverse(matrices: Value, cutoff: Value, hermitian: bool) -> Value:
    def pinv(a: Tensor, rcond: Tensor) -> list[Tensor]:
        return [np.linalg.pinv(a, rcond, hermitian)]

    return _on_host(pinv, [real(matrices), cutoff.astype(FLOAT64)], transposed(matrices).shape)[0]


@_factorises("_npi_pinv")
def pinv(A: Index, rcond: Index, *, hermitian: bool = False) -> Value:
    """The pseudoinverse. Singular values below `rcond` times the largest count as zero."""
    return _pseudoinverse(A, rcond, hermitian)


@_factorises("_npi_pinv_scalar_rcond")
def pinv_scalar(A: Index, *, rcond: Scalar = 1e-15, hermitian: bool = False) -> Value:
    """`_npi_pinv`, with one `rcond` for all matrices."""
    return _pseudoinverse(A, rcond, hermitian)


def _real_eigenpairs(matrices: Tensor) -> list[Tensor]:
    values, vectors = np.linalg.eig(matrices)
    if values.imag.any():
        raise MXNetError("the matrix has complex eigenvalues, which are not supported")
    return [values.real, vectors.real]


def _eigenpairs(routine: Any, matrices: Value) -> list[Value]:
    values: Shape = (*matrices.shape[:-2], _side(matrices))
    return _on_host(routine, [real(matrices)], values, matrices.shape)


@_factorises("_npi_eig", 2)
def eig(A: Index) -> list[Value]:
    """The eigenvalues, which must be real, and the eigenvectors as columns."""
    return _eigenpairs(_real_eigenpairs, A)


@_factorises("_npi_eigvals")
def eigvals(A: Index) -> Value:
    """The eigenvalues, which must be real."""
    return _eigenpairs(_real_eigenpairs, A)[0]


@_factorises("_npi_eigh", 2)
def eigh(A: Index, *, UPLO: Triangle = "L") -> list[Value]:
    """The rising eigenvalues, and the eigenvectors as columns, of a symmetric matrix."""
    return _eigenpairs(functools.partial(np.linalg.eigh, UPLO=UPLO), A)


@_factorises("_npi_eigvalsh")
def eigvalsh(A: Index, *, UPLO: Triangle = "L") -> Value:
    """The rising eigenvalues of a symmetric matrix, of which the triangle `UPLO` is read."""
    return _eigenpairs(functools.partial(np.linalg.eigh, UPLO=UPLO), A)[0]


def _singular(matrices: Tensor) -> Sequence[Tensor]:
    if not np.isfinite(matrices).all():  # LAPACK may never end
        raise MXNetError("cannot factorise a matrix with NaN or infinity in it")
    left, values, right = np.linalg.svd(matrices, full_matrices=False)
    if not right.size:
        return left, values, right
    signs = np.sign(np.take_along_axis(right, abs(right).argmax(-1, keepdims=True), -1))
    return left * signs.swapaxes(-1, -2), values, right * signs


def _singular_gradient(
    at_left: Value, at_values: Value, at_right: Value, U: Value, S: Value, V: Value, A: Value
) -> list[Value]:
    def quotient(dividend: Value, divisor: Value) -> Value:
        """Equal or vanishing values leave their vectors undetermined, so nothing flows there."""
        return p.where(p.equal(divisor, 0), 0, dividend / divisor)

    across, down = p.expand_dims(S, -2), p.expand_dims(S, -1)
    left, right = product(transposed(U), at_left), product(V, transposed(at_right))
    turns = (left - transposed(left)) * across + down * (right - transposed(right))
    core = quotient(turns, across * across - down * down) + from_diagonal(at_values, 0)
    beside_left = quotient(at_left - product(U, left), across)
    beside_right = quotient(at_right - product(transposed(right), V), down)
    return [_chain(U, core, V) + product(beside_left, V) + product(U, beside_right)]


def _decomposed(matrices: Value) -> list[Value]:
    require_matrices(matrices)
    *batch, rows, columns = matrices.shape
    rank = dims.minimum(rows, columns)
    shapes = (*batch, rows, rank), (*batch, rank), (*batch, rank, columns)
    return p.with_gradients(
        _on_host(_singular, [matrices], *shapes), [matrices], _singular_gradient
    )


@_factorises("_npi_svd", 3)
def svd(A: Index) -> list[Value]:
    """`U`, `S` and `V` such that `A` is `(U * S) @ V`. The largest in a row of `V` is positive."""
    return _decomposed(real(A))


_EUCLIDEAN, _NUCLEAR = (-2, 1), 2


@_factorises("_npi_norm")
def norm(
    data: Index,
    *,
    ord: float = 2,
    axis: Ints | None = None,
    keepdims: bool = False,
    flag: int = -1,
) -> Value:
    """NumPy's norm `ord` of vectors or matrices.

    With a `flag` of -2 or 1 it is rather the Euclidean length of all the elements over `axis`, and
    with 2 the sum of the singular values.
    """
    data, axes = real(data), p.normalize_axes(axis, data.ndim)
    if flag in _EUCLIDEAN or (ord == 2 and len(axes) == 1 and flag != _NUCLEAR):
        wide = data.astype(FLOAT64)  # in which no float32 square overflows
        result = p.sqrt((wide * wide).sum(axes, keepdims=True))
    elif len(axes) == 1 and flag != _NUCLEAR:
        result = _vector_norm(data, axes, ord)
    elif len(axes) == 2:
        rows, columns = axis or axes
        result = _matrix_norm(data, rows % data.ndim, columns % data.ndim, ord, flag)
    else:
        raise MXNetError(f"there is no such norm over {len(axes)} axes")
    return result if keepdims else p.squeeze(result, axes)


def _vector_norm(data: Value, axes: Ints, order: float) -> Value:
    if abs(order) == np.inf:
        return p.reduce("maximum" if order > 0 else "minimum", abs(data), axes, keepdims=True)
    if order == 0:
        return p.not_equal(data, 0).astype(data.dtype).sum(axes, keepdims=True)
    if order == 1:
        return abs(data).sum(axes, keepdims=True)
    return (abs(data.astype(FLOAT64)) ** order).sum(axes, keepdims=True) ** (1 / order)


def _matrix_norm(data: Value, rows: int, columns: int, order: float, flag: int) -> Value:
    extreme: Literal["maximum", "minimum"] = "maximum" if order > 0 else "minimum"
    if abs(order) in (1, np.inf):
        summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
        return p.reduce(extreme, abs(data).sum(summed, keepdims=True), compared, keepdims=True)
    if abs(order) != 2:
        raise MXNetError(f"a matrix has no norm of order {order}")
    others = [axis for axis in range(data.ndim) if axis not in (rows, columns)]
    values = _decomposed(data.transpose(*others, rows, columns))[1]
    result = p.reduce("add" if flag == _NUCLEAR else extreme, values, -1)
    return result.reshape(*(size if n in others else 1 for n, size in enumerate(data.shape)))
