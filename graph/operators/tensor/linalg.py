"""The `linalg` operators, on stacks of matrices. Factorisations and solvers run on the host."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64, INT64, Tensor, is_real
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Operator, Scalar, operator
from glassnet.graph.operators.tensor.creation import diagonal_offsets
from glassnet.graph.operators.tensor.matrix import (
    diagonal,
    from_diagonal,
    product,
    require_matrices,
    transposed,
)
from glassnet.graph.operators.tensor.reductions import at_least_1d

_TWO = ("output0", "output1")


def _linalg(name: str, **declarations: Any) -> Callable[..., Operator]:
    return operator(f"_linalg_{name}", f"linalg_{name}", **declarations)


def _side(matrices: Value) -> Dim:
    require_matrices(matrices)
    rows, columns = matrices.shape[-2:]
    return sizes.require_equal(rows, columns, "a matrix of {} by {} is not square")


def _triangle(matrices: Value, lower: bool) -> Value:
    offsets = diagonal_offsets(_side(matrices), _side(matrices))
    return p.where(offsets <= 0 if lower else offsets >= 0, matrices, 0)


def _scaled(factor: Value, matrices: Value) -> Value:
    return factor.astype(matrices.dtype) * matrices


def _on_host(
    routine: Callable[..., Sequence[Any]], operands: Sequence[Value], *shapes: Shape
) -> list[Value]:
    dtype = operands[0].dtype
    if not is_real(dtype):
        raise MXNetError(f"the matrices must be of a floating-point type, not {dtype}")
    types = [Type(shape, dtype) for shape in shapes]
    return p.host_call(functools.partial(_run, routine), operands, types)


def _run(routine: Callable[..., Sequence[Any]], *matrices: Tensor) -> Sequence[Any]:
    try:
        return routine(*matrices)
    except np.linalg.LinAlgError as error:
        raise MXNetError(f"cannot factorise the matrix: {str(error).lower()}") from None


def _inverse(matrices: Value) -> Value:
    def rule(gradient: Value, result: Value, matrices: Value) -> list[Value]:
        return [-_chain(transposed(result), gradient, transposed(result))]

    _side(matrices)
    (result,) = _on_host(lambda a: [np.linalg.inv(a)], [matrices], matrices.shape)
    return p.with_gradient(result, [matrices], rule)


def _solve(system: Value, known: Value) -> Value:
    def rule(gradient: Value, solution: Value, system: Value, known: Value) -> list[Value]:
        through_known = _solve(transposed(system), gradient)
        return [-product(through_known, transposed(solution)), through_known]

    (solution,) = _on_host(lambda a, b: [np.linalg.solve(a, b)], [system, known], known.shape)
    return p.with_gradient(solution, [system, known], rule)


def _chain(*matrices: Value) -> Value:
    return functools.reduce(product, matrices)


def _mirrored(matrices: Value) -> Value:
    """The symmetric matrices with these lower triangles."""
    offsets = diagonal_offsets(_side(matrices), _side(matrices))
    return p.where(offsets <= 0, matrices, transposed(matrices))


def _gemm(a: Value, b: Value, transpose_a: bool, transpose_b: bool, axis: int) -> Value:
    a, b = (p.move_axis(each, axis, -2) for each in (a, b))
    if axis % a.ndim == a.ndim - 1:
        raise MXNetError("the rows cannot be the last axis, which holds the columns")
    return p.move_axis(product(transposed(a, transpose_a), transposed(b, transpose_b)), -2, axis)


@_linalg("gemm")
def gemm(
    A: Value,
    B: Value,
    C: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
    beta: Scalar = 1.0,
    axis: int = -2,
) -> Value:
    """`alpha * A @ B + beta * C`, where `axis` holds the rows and the last axis the columns."""
    result = _gemm(A, B, transpose_a, transpose_b, axis)
    sizes.require_same_shape(result.shape, C.shape, "the product has shape {}, but C has {}")
    return _scaled(alpha, result) + _scaled(beta, C)


@_linalg("gemm2")
def gemm2(
    A: Value,
    B: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1.0,
    axis: int = -2,
) -> Value:
    """`alpha * A @ B`, where `axis` holds the rows and the last axis the columns."""
    return _scaled(alpha, _gemm(A, B, transpose_a, transpose_b, axis))


@_linalg("syrk")
def syrk(A: Value, *, transpose: bool = False, alpha: Scalar = 1.0) -> Value:
    """`alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""
    return _scaled(alpha, product(transposed(A, transpose), transposed(A, not transpose)))


@_linalg("trmm")
def trmm(
    A: Value,
    B: Value,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: Scalar = 1.0,
) -> Value:
    """`alpha * A @ B` for a triangular `A`, or with `rightside`, `alpha * B @ A`."""
    require_matrices(B)
    factor = transposed(_triangle(A, lower), transpose)
    return _scaled(alpha, product(B, factor) if rightside else product(factor, B))


@_linalg("trsm")
def trsm(
    A: Value,
    B: Value,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: Scalar = 1.0,
) -> Value:
    """Solve `A @ X = alpha * B` for a triangular `A`, or with `rightside`, `X @ A = alpha * B`."""
    system = transposed(_triangle(A, lower), transpose != rightside)
    known = transposed(_scaled(alpha, B), rightside)
    sizes.require_same_shape(system.shape[:-1], known.shape[:-1], "A has rows {}, but B has {}")
    return transposed(_solve(system, known), rightside)


@_linalg("inverse")
def inverse(A: Value) -> Value:
    """The inverse of each matrix."""
    return _inverse(A)


def _cholesky_gradient(gradient: Value, factor: Value, matrices: Value) -> list[Value]:
    upper = transposed(factor)
    half_solved = _solve(upper, _mirrored(product(upper, gradient)))
    return [0.5 * _solve(upper, transposed(half_solved))]


@_linalg("potrf")
def potrf(A: Value, *, lower: bool = True) -> Value:
    """The Cholesky factor of each symmetric, positive definite matrix."""
    _side(A)
    A = transposed(A, not lower)
    (factor,) = _on_host(lambda a: [np.linalg.cholesky(a)], [A], A.shape)
    return transposed(p.with_gradient(factor, [A], _cholesky_gradient), not lower)


@_linalg("potri")
def potri(A: Value, *, lower: bool = True) -> Value:
    """The inverse of the matrix whose Cholesky factor is `A`."""
    inverted = _inverse(transposed(_triangle(A, lower), not lower))
    return product(transposed(inverted), inverted)


def _one_for_each(matrices: Value) -> Shape:
    _side(matrices)
    return matrices.shape[:-2] or (1,)


def _cofactors(matrices: Tensor) -> list[Tensor]:
    """The determinant's derivative. Unlike the inverse, it exists for singular matrices too."""
    is_finite = np.isfinite(matrices).all((-2, -1), keepdims=True)
    left, values, right = np.linalg.svd(np.where(is_finite, matrices, 0))  # or it may never end
    others = np.where(np.eye(values.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    signs = np.linalg.det(left @ right)[..., None, None]
    return [np.where(is_finite, signs * (left * others[..., None, :]) @ right, np.nan)]


def _each_times(factors: Value, matrices: Value) -> Value:
    return factors.reshape(*matrices.shape[:-2], 1, 1) * matrices


@_linalg("det", outputs=["output0"])
def det(A: Value) -> Value:
    """The determinant of each matrix."""

    def rule(gradient: Value, result: Value, A: Value) -> list[Value]:
        return [_each_times(gradient, *_on_host(_cofactors, [A], A.shape))]

    (result,) = _on_host(lambda a: [np.linalg.det(a)], [A], _one_for_each(A))
    return p.with_gradient(result, [A], rule)


@_linalg("slogdet", outputs=_TWO)
def slogdet(A: Value) -> list[Value]:
    """The sign of each matrix's determinant, and the logarithm of its magnitude."""

    def rule(gradient: Value, result: Value, A: Value) -> list[Value]:
        return [_each_times(gradient, transposed(_inverse(A)))]

    sign, logarithm = _on_host(np.linalg.slogdet, [A], _one_for_each(A), _one_for_each(A))
    return [p.stop_gradient(sign), p.with_gradient(logarithm, [A], rule)]


def _eigenvectors_and_values(matrices: Tensor) -> list[Tensor]:
    values, columns = np.linalg.eigh(matrices)
    rows = columns.swapaxes(-1, -2)
    if not rows.size:
        return [rows, values]
    largest = np.take_along_axis(rows, np.abs(rows).argmax(-1, keepdims=True), -1)
    return [np.where(largest < 0, -rows, rows), values]


def _eigen_gradient(
    at_vectors: Value, at_values: Value, vectors: Value, values: Value, matrices: Value
) -> list[Value]:
    gaps = p.expand_dims(values, -2) - p.expand_dims(values, -1)
    turns = product(vectors, transposed(at_vectors))
    # Equal eigenvalues leave their vectors undetermined, so nothing flows between those.
    mixed = p.where(p.equal(gaps, 0), 0, 0.5 * (turns - transposed(turns)) / gaps)
    return [_chain(transposed(vectors), mixed + from_diagonal(at_values, 0), vectors)]


@_linalg("syevd", outputs=_TWO)
def syevd(A: Value) -> list[Value]:
    """The eigenvectors, as rows, and the rising eigenvalues of each symmetric matrix.

    Each eigenvector's largest component is positive.
    """
    results = _on_host(_eigenvectors_and_values, [A], A.shape, (*A.shape[:-2], _side(A)))
    return p.with_gradients(results, [A], _eigen_gradient)


def _lq(matrices: Tensor) -> list[Tensor]:
    return [factor.swapaxes(-1, -2) for factor in np.linalg.qr(matrices.swapaxes(-1, -2))]


def _lq_gradient(at_q: Value, at_l: Value, Q: Value, L: Value, A: Value) -> list[Value]:
    mixed = _mirrored(product(transposed(L), at_l) - product(at_q, transposed(Q)))
    return [_solve(transposed(L), at_q + product(mixed, Q))]


@_linalg("gelqf", outputs=_TWO)
def gelqf(A: Value) -> list[Value]:
    """`Q` with orthonormal rows and a lower triangular `L`, such that `A = L @ Q`."""
    require_matrices(A)
    *batch, rows, columns = A.shape
    sizes.require_at_least(columns, rows, "a matrix of {} columns cannot have {} orthonormal rows")
    return p.with_gradients(_on_host(_lq, [A], A.shape, (*batch, rows, rows)), [A], _lq_gradient)


@_linalg("sumlogdiag")
def sumlogdiag(A: Value) -> Value:
    """The sum of the logarithms of each matrix's diagonal."""
    _side(A)
    return at_least_1d(p.log(diagonal(A, 0)).sum(-1))


@_linalg("extractdiag", moves_data=True)
def extractdiag(A: Value, *, offset: int = 0) -> Value:
    """The diagonal `offset` above the main one of each square matrix."""
    _side(A)
    return diagonal(A, offset)


@_linalg("makediag", moves_data=True)
def makediag(A: Value, *, offset: int = 0) -> Value:
    """Square matrices of zeros, with the last axis of `A` on diagonal `offset`."""
    return from_diagonal(A, offset)


def _is_lower(offset: int, lower: bool) -> bool:
    """A triangle reaches from diagonal `offset` outwards. `lower` only decides at offset 0.

    A lower one is packed by rows, and an upper one by columns.
    """
    return offset < 0 or (offset == 0 and lower)


def _triangular(rows: Value) -> Value:
    return rows * (rows + 1) / 2


@_linalg("extracttrian", moves_data=True)
def extracttrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """Each square matrix's triangle from diagonal `offset` outwards, packed into one axis."""
    side = sizes.concrete(_side(A))
    if abs(offset) >= side:
        raise MXNetError(f"the matrix has no diagonal {offset}")
    rows = side - abs(offset)
    packed = p.iota(rows * (rows + 1) // 2)
    row = ((p.sqrt(8 * packed.astype(FLOAT64) + 1) - 1) / 2).astype(INT64)
    outer, inner = row + abs(offset), packed - _triangular(row)
    positions = outer * side + inner if _is_lower(offset, lower) else inner * side + outer
    return p.take(A.reshape(*A.shape[:-2], side * side), positions, -1)


@_linalg("maketrian", moves_data=True)
def maketrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """Square matrices of zeros, with the triangles that `extracttrian` packs into `A`."""
    count = sizes.concrete(A.shape[p.normalize_axis(-1, A.ndim)])
    rows = math.isqrt(2 * count)
    if rows * (rows + 1) != 2 * count:
        raise MXNetError(f"{count} elements do not fill a triangle")
    side = rows + abs(offset)
    outer = 0 if _is_lower(offset, lower) else 1
    row, column = (p.along(p.iota(side), axis, 2) for axis in (outer, 1 - outer))
    row -= abs(offset)
    sources = p.where(column <= row, _triangular(row) + column, count)
    return p.take(p.pad(A, -1, 0, 1), sources, -1)
