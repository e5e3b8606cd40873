"""Matrix products, those of attention included, and diagonals."""

from __future__ import annotations

import functools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.creation import diagonal_offsets
from glassnet.graph.operators.tensor.reductions import at_least_1d
from glassnet.graph.operators.tensor.reshaping import divided, rearranges
from glassnet.graph.operators.tensor.slicing import smaller
from glassnet.graph.operators.tensor.unary import real

Storage = Literal["csr", "default", "row_sparse"]


def require_matrices(*operands: Value) -> None:
    if any(operand.ndim < 2 for operand in operands):
        raise MXNetError("a matrix needs at least 2 axes")


def transposed(matrices: Value, wanted: bool = True) -> Value:
    require_matrices(matrices)
    return p.move_axis(matrices, -1, -2) if wanted else matrices


def product(left: Value, right: Value) -> Value:
    """The products of two stacks of matrices, whose leading axes are the same."""
    complaint = "the stacks of matrices have shapes {} and {}"
    batch = sizes.require_same_shape(left.shape[:-2], right.shape[:-2], complaint)
    if not batch:
        return left @ right
    left, right = (each.reshape(dims.product(batch), *each.shape[-2:]) for each in (left, right))
    return (left @ right).reshape(*batch, left.shape[1], right.shape[2])


@operator("dot")
def dot(
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Value:
    """Sum products over the last axis of `lhs` and the first of `rhs`.

    `transpose_a` takes the first axis of `lhs` instead, and `transpose_b` the last of `rhs`.
    """
    lhs = p.move_axis(lhs, 0 if transpose_a else -1, -1)
    rhs = p.move_axis(rhs, -1 if transpose_b else 0, 0)
    inner, *columns = rhs.shape
    result = lhs @ rhs.reshape(inner, dims.product(columns))
    return at_least_1d(result.reshape(*lhs.shape[:-1], *columns))


@operator("batch_dot")
def batch_dot(
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Value:
    """Multiply the matrices in the last two axes, for each position along the others."""
    return product(transposed(lhs, transpose_a), transposed(rhs, transpose_b))


@operator("khatri_rao")
def khatri_rao(*args: Value) -> Value:
    """The Kronecker product of the matrices, column by column."""
    if any(matrix.ndim != 2 for matrix in args):
        raise MXNetError("the inputs must have 2 axes")

    def pair(left: Value, right: Value) -> Value:
        width = sizes.require_equal(left.shape[1], right.shape[1], "widths {} and {} differ")
        return (p.expand_dims(left, 1) * right).reshape(left.shape[0] * right.shape[0], width)

    return functools.reduce(pair, args)


def _projections(packed: Value, heads: int, count: int) -> list[Value]:
    """`(time, batch, heads * count * width)` as `count` arrays `(batch * heads, time, width)`."""
    if packed.ndim != 3:
        raise MXNetError(f"projections must have the axes (time, batch, width), not {packed.ndim}")
    time, batch, features = packed.shape
    width = divided(features, heads * count, "the last axis")
    by_head = packed.reshape(time, batch * heads, count * width).transpose(1, 0, 2)
    return p.split(by_head, count, 2)


def _scores(queries: Value, keys: Value) -> Value:
    products = real(queries @ transposed(keys))
    return products * (1 / p.sqrt(p.scalar(queries.shape[2], products.dtype)))


def _attend(attention: Value, values: Value, heads: int) -> Value:
    mixed = product(transposed(attention, wanted=False), values).transpose(1, 0, 2)
    time, lines, width = mixed.shape
    return mixed.reshape(time, lines // heads, heads * width)


@operator("_contrib_interleaved_matmul_selfatt_qk")
def self_attention_scores(queries_keys_values: Value, *, heads: int) -> Value:
    """Each head's scaled products of queries and keys, from the interleaved projections."""
    queries, keys, _ = _projections(queries_keys_values, heads, 3)
    return _scores(queries, keys)


@operator("_contrib_interleaved_matmul_selfatt_valatt")
def self_attention_values(queries_keys_values: Value, attention: Value, *, heads: int) -> Value:
    """The values among the interleaved projections, mixed by each head's `attention`."""
    return _attend(attention, _projections(queries_keys_values, heads, 3)[2], heads)


@operator("_contrib_interleaved_matmul_encdec_qk")
def cross_attention_scores(queries: Value, keys_values: Value, *, heads: int) -> Value:
    """Each head's scaled products of `queries` and the keys interleaved in `keys_values`."""
    return _scores(_projections(queries, heads, 1)[0], _projections(keys_values, heads, 2)[0])


@operator("_contrib_interleaved_matmul_encdec_valatt")
def cross_attention_values(keys_values: Value, attention: Value, *, heads: int) -> Value:
    """The values interleaved in `keys_values`, mixed by each head's `attention`."""
    return _attend(attention, _projections(keys_values, heads, 2)[1], heads)


def diagonal(matrices: Value, offset: int) -> Value:
    """The elements `offset` above the main diagonal of the last two axes."""
    require_matrices(matrices)
    *batch, rows, columns = matrices.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = smaller(rows - row, columns - column)
    sizes.require_at_least(length, min(abs(offset), 1), f"the matrix has no diagonal {offset}")
    steps = p.iota(length)
    flat = matrices.reshape(*batch, rows * columns)
    return p.take(flat, (steps + row) * columns + steps + column, -1)


def from_diagonal(vectors: Value, offset: int) -> Value:
    """Square matrices of zeros, with the last axis of `vectors` on diagonal `offset`."""
    padded = p.pad(vectors, -1, max(offset, 0), max(-offset, 0))
    size = padded.shape[-1]
    return p.where(p.equal(diagonal_offsets(size, size), offset), p.expand_dims(padded, -2), 0)


@rearranges("diag")
def diag(data: Value, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Diagonal `k` of two axes, as a new last axis; or, for a vector, the matrix that has it."""
    if data.ndim == 1:
        return from_diagonal(data, k)
    pair = p.normalize_axes((axis1, axis2), data.ndim)
    others = [axis for axis in range(data.ndim) if axis not in pair]
    return diagonal(data.transpose(*others, axis1, axis2), k)
