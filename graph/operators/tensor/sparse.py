"""Operators for sparse arrays, and those that work on the parts of one.

The parts are the stored `values`, the row of each, for CSR also its column, and an `extent`. That
has no elements, and the array's shape followed by a 0.
"""

from __future__ import annotations

import functools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, INT64, DType, is_real, widened
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Index, Weight, operator
from glassnet.graph.operators.tensor.addressing import checked
from glassnet.graph.operators.tensor.reductions import _axes, _finish, _numeric, at_least_1d
from glassnet.graph.operators.tensor.reshaping import rearranges

Format = Literal["csr", "row_sparse"]

_on_parts = functools.partial(rearranges, optional={"columns": lambda stype: stype == "csr"})


@rearranges("_sparse_retain")
def retain(data: Value, indices: Index) -> Value:
    """A row-sparse array with only the rows `indices` of `data`."""
    rows = checked(indices.reshape(indices.size), data.shape[0], from_end=False)
    counts = p.scatter(data.shape[:1], [rows], p.full(rows.shape, 1, INT64))
    return p.where(p.along(counts, 0, data.ndim) > 0, data, 0)


@operator("_contrib_getnnz", output_types=lambda: [INT64])
def count_stored(data: Value, *, axis: int | None = None) -> Value:
    """How many elements a CSR matrix stores, in all or along `axis`."""
    return at_least_1d(p.not_equal(data, 0).astype(INT64).sum(axis))


def _positions(rows: Value, columns: Value | None, ndim: int) -> list[Value]:
    """An index for each leading axis of an array with `ndim` axes."""
    return [p.along(rows, 0, ndim)] if columns is None else [rows, columns]


@_on_parts("_parts_dense")
def dense(
    values: Value, extent: Index, rows: Index, columns: Index | None, *, stype: Format
) -> Value:
    """The whole array. Values at one position are summed."""
    wide = _numeric(values.astype(widened(values.dtype)))
    return p.scatter(extent.shape[:-1], _positions(rows, columns, values.ndim), wide)


@_on_parts("_parts_aligned")
def aligned(
    data: Value, extent: Index, rows: Index, columns: Index | None, *, stype: Format, exact: bool
) -> Value:
    """The elements of `data` that meet the stored ones. Unless `exact`, it is broadcast."""
    shape = extent.shape[:-1]
    met = data.shape if exact else p.broadcast_shapes(data.shape, shape)
    sizes.require_same_shape(met, shape, "the shape {} is not the sparse array's {}")
    # Indices are clipped, which broadcasts an axis of size 1.
    padded = data.reshape(*[1] * (len(shape) - data.ndim), *data.shape)
    found = p.gather(padded, _positions(rows, columns, len(shape)))
    return found if stype == "csr" else p.broadcast_to(found, (*rows.shape, *shape[1:]))


def _folded_type(common: DType | None, kind: str, out_dtype: DType | None) -> list[DType | None]:
    return [INT64 if kind == "_contrib_getnnz" else common if out_dtype is None else out_dtype]


@_on_parts("_parts_fold", output_types=_folded_type)
def fold(
    values: Value,
    extent: Index,
    rows: Index,
    columns: Index | None,
    *,
    stype: Format,
    kind: Literal["_contrib_getnnz", "_square_sum", "mean", "norm", "sum"],
    axis: Ints | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    ord: int = 2,
    out_dtype: DType | None = None,
) -> Value:
    """The reduction `kind`, to which zeros contribute nothing."""
    if ord not in (1, 2):
        raise MXNetError(f"ord must be 1 or 2, not {ord}")
    whole = p.full(extent.shape[:-1], 0, values.dtype)
    axes, is_length = _axes(whole, axis, exclude), kind == "norm" and ord == 2
    terms = values.astype(FLOAT64 if is_real(values.dtype) or is_length else INT64)
    if kind == "_contrib_getnnz":
        terms = p.full(values.shape, 1, INT64)
    elif kind in ("_square_sum", "norm"):
        terms = abs(terms) if ord == 1 else terms * terms
    if stype == "row_sparse":
        terms = terms.sum([each for each in axes if each], keepdims=True)
    shape = tuple(1 if each in axes else size for each, size in enumerate(whole.shape))
    positions = _positions(rows, columns, terms.ndim)
    if all(each in axes for each in range(len(positions))):
        total = terms.sum(0).reshape(*shape)
    else:  # a clipped index folds its axis
        total = p.scatter(shape, positions, terms)
    if kind == "mean":
        total = total.astype(FLOAT64) / dims.product([whole.shape[each] for each in axes])
    return _finish(p.sqrt(total) if is_length else total, axes, keepdims)


@rearranges("_parts_dot")
def dot(
    values: Value,
    extent: Index,
    rows: Index,
    columns: Index,
    other: Weight,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    is_right: bool = False,
    is_gathered: bool = False,
) -> Value:
    """`dot` of a CSR matrix and `other`, with the matrix on the left unless it `is_right`.

    If `other` `is_gathered`, it has only the rows that are needed, which `columns` then count.
    """
    height, width, _ = extent.shape
    flips_matrix, flips_other = transpose_a, transpose_b
    if is_right:  # the transpose of the transposes' product
        flips_matrix, flips_other = not transpose_b, not transpose_a
    if flips_matrix:
        height, width, rows, columns = width, height, columns, rows
    table = p.move_axis(other, -1 if flips_other else 0, 0)
    if not is_gathered:
        _require_depth(width, table.shape)
    wide = widened(values.dtype)
    terms = p.along(values, 0, table.ndim).astype(wide) * p.take(table, columns, 0).astype(wide)
    result = p.scatter((height, *table.shape[1:]), [p.along(rows, 0, table.ndim)], terms)
    return p.move_axis(result, 0, -1) if is_right else result


@rearranges("_parts_lookup")
def lookup(used: Index, table: Weight, extent: Index) -> Value:
    """The rows of `table` that a CSR matrix on its left has columns for."""
    _require_depth(extent.shape[1], table.shape)
    return p.take(table, used, 0)


def _require_depth(depth: dims.Dim, factor: Shape) -> None:
    sizes.require_equal(depth, factor[0], "cannot sum products over axes of sizes {} and {}")
