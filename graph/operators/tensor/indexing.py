"""Operators that read or write at positions given by an array."""

from __future__ import annotations

from typing import Annotated, Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT32, INT64, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Index, Role, Scalar
from glassnet.graph.operators.tensor.addressing import (
    checked,
    flat_position,
    overwrite_rows,
    scatter,
)
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.reductions import at_least_1d
from glassnet.graph.operators.tensor.reshaping import rearranges
from glassnet.graph.primitives.views import replaced

Table = Annotated[Value, Role.WEIGHT | Role.TYPED]


def _positions(indices: Value, length: Dim, mode: str) -> Value:
    if mode == "wrap":
        return modulo(indices.astype(INT64), p.scalar(length, INT64))
    return (
        checked(indices, length, from_end=False) if mode == "raise" else indices
    )  # gathering clips


@rearranges("take")
def take(
    a: Value, indices: Index, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip"
) -> Value:
    """The slices of `a` at `indices` along `axis`. `mode` says what a bad index does."""
    return p.take(a, _positions(indices, a.shape[p.normalize_axis(axis, a.ndim)], mode), axis)


@rearranges("Embedding", output_types=lambda common: [common], ignored=["sparse_grad"])
def embedding(
    data: Index, weight: Table, *, input_dim: int, output_dim: int, dtype: DType = FLOAT32
) -> Value:
    """The row of `weight` for each index in `data`. Indices are clipped."""
    return p.take(weight, data, 0)


@rearranges(
    "_contrib_SparseEmbedding",
    output_types=lambda common: [common],
    ignored=["sparse_grad", "deterministic"],
)
def sparse_embedding(
    data: Index, weight: Table, *, input_dim: int, output_dim: int, dtype: DType = FLOAT32
) -> Value:
    """`Embedding` with `sparse_grad`: a Module updates only the rows that were looked up."""
    return p.take(weight, data, 0)


def _table(input_dim: int, output_dim: int) -> dict[str, Shape]:
    if min(input_dim, output_dim) < 1:
        raise MXNetError("input_dim and output_dim must be positive")
    return {"weight": (input_dim, output_dim)}


embedding.requires(_table)
sparse_embedding.requires(_table)


def _without(shape: Shape, axis: int) -> Shape:
    axis = p.normalize_axis(axis, len(shape))
    return shape[:axis] + shape[axis + 1 :]


@rearranges("pick", "choose_element_0index")
def pick(
    data: Value,
    index: Index,
    *,
    axis: int = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Value:
    """One element from each line of `data` along `axis`, at the matching `index`."""
    axis = p.normalize_axis(axis, data.ndim)
    kept = replaced(data.shape, axis, 1)
    wanted = kept if index.ndim == data.ndim else _without(kept, axis)
    sizes.require_same_shape(wanted, index.shape, "index should have shape {}, but has {}")
    positions = _positions(p.reshape(index, kept), data.shape[axis], mode)
    picked = p.take_along_axis(data, positions, axis)
    return picked if keepdims else at_least_1d(p.squeeze(picked, axis))


pick.suggests(lambda data, axis: {"index": _without(data, axis) or (1,)})


@rearranges("batch_take")
def batch_take(a: Value, indices: Index) -> Value:
    """One element from each row of `a`. Indices are clipped."""
    sizes.require_same_shape(_without(a.shape, -1), indices.shape, "rows {} have indices {}")
    return p.squeeze(p.take_along_axis(a, p.expand_dims(indices, -1), -1), -1)


batch_take.suggests(lambda a: {"indices": a[:-1]})


@rearranges("fill_element_0index")
def fill_element_0index(lhs: Value, mhs: Value, rhs: Index) -> Value:
    """The matrix `lhs` with `mhs[i]` in column `rhs[i]` of each row. Indices are clipped."""
    if lhs.ndim != 2:
        raise MXNetError(f"lhs must have 2 axes, not {lhs.ndim}")
    for each in mhs, rhs:
        sizes.require_same_shape(lhs.shape[:1], each.shape, "mhs and rhs need shape {}, not {}")
    columns = p.iota(lhs.shape[1])
    chosen = p.equal(p.expand_dims(p.take(columns, rhs, 0), -1), columns)
    return p.where(chosen, p.expand_dims(mhs, -1), lhs)


@rearranges("one_hot")
def one_hot(
    indices: Value,
    *,
    depth: int,
    on_value: Scalar = 1.0,
    off_value: Scalar = 0.0,
    dtype: DType = FLOAT32,
) -> Value:
    """A new last axis of size `depth`, which holds `on_value` at each index."""
    if depth < 0:
        raise MXNetError(f"depth must not be negative, but is {depth}")
    hot = p.equal(p.expand_dims(indices.astype(INT64), -1), p.iota(depth))
    return p.where(hot, on_value.astype(dtype), off_value.astype(dtype))


@rearranges("where")
def where(condition: Index, x: Value, y: Value) -> Value:
    """`x` where `condition` is not zero, else `y`. A vector of conditions chooses whole rows."""
    shape = sizes.require_same_shape(x.shape, y.shape, "x has shape {}, but y has {}")
    wanted = shape[:1] if condition.ndim == 1 else shape
    sizes.require_same_shape(wanted, condition.shape, "condition should have shape {}, but has {}")
    return p.where(condition.reshape(*wanted, *[1] * (len(shape) - len(wanted))), x, y)


where.requires(lambda x: {"y": x, "output": x})
where.requires(lambda y: {"x": y})
where.requires(lambda output: {"x": output})


def _coordinates(indices: Value, ndim: int) -> list[Value]:
    """The rows of `indices`: one array of positions for each leading axis of some other array."""
    if indices.ndim < 2:
        raise MXNetError(f"indices must have at least 2 axes, not {indices.ndim}")
    count = sizes.concrete(indices.shape[0])
    if not 1 <= count <= ndim:
        raise MXNetError(f"cannot address {count} of {ndim} axes")
    return [p.squeeze(row, 0) for row in p.split(indices.astype(INT64), count, 0)]


@rearranges("gather_nd")
def gather_nd(data: Value, indices: Index) -> Value:
    """`data[indices[0], indices[1], ...]`. Negative indices count from the end."""
    rows = _coordinates(indices, data.ndim)
    whole = [1] * (data.ndim - len(rows))
    positions = map(checked, rows, data.shape)
    return p.gather(data, [each.reshape(*each.shape, *whole) for each in positions])


def _scatter_into(old: Value, data: Value, indices: Value) -> Value:
    rows = _coordinates(indices, old.ndim)
    return scatter(old, list(map(checked, rows, old.shape)), data)


@rearranges("scatter_nd")
def scatter_nd(data: Value, indices: Index, *, shape: Ints) -> Value:
    """Zeros of `shape`, with `data` at `[indices[0], indices[1], ...]`."""
    if any(size < 0 for size in shape):
        raise MXNetError(f"shape {shape} has a negative size")
    return _scatter_into(p.full(shape, 0, data.dtype), data, indices)


@rearranges("_scatter_set_nd")
def scatter_set_nd(lhs: Value, rhs: Value, indices: Index, *, shape: Ints) -> Value:
    """`lhs`, which has `shape`, with `rhs` at `[indices[0], indices[1], ...]`."""
    sizes.require_same_shape(shape, lhs.shape, "shape is {}, but lhs has {}")
    return _scatter_into(lhs, rhs, indices)


@rearranges("_contrib_index_copy")
def index_copy(old_tensor: Value, index_vector: Index, new_tensor: Value) -> Value:
    """A copy of `old_tensor` whose rows at `index_vector` are those of `new_tensor`."""
    if index_vector.ndim != 1 or old_tensor.ndim < 1:
        raise MXNetError("index_vector must have one axis, and old_tensor at least one")
    wanted = (*index_vector.shape, *old_tensor.shape[1:])
    sizes.require_same_shape(wanted, new_tensor.shape, "new_tensor should have shape {}, not {}")
    return overwrite_rows(old_tensor, checked(index_vector, old_tensor.shape[0], False), new_tensor)


@rearranges("_contrib_index_array", output_types=lambda: [INT64])
def index_array(data: Value, *, axes: Ints | None = None) -> Value:
    """A new last axis that holds each element's own position along `axes`, or along all."""
    chosen = [p.normalize_axis(axis, data.ndim) for axis in axes or range(data.ndim)]
    if not chosen:
        return p.iota(0)
    positions = (p.along(p.iota(data.shape[axis]), axis, data.ndim) for axis in chosen)
    return p.stack([p.broadcast_to(each, data.shape) for each in positions], -1)


@rearranges("_ravel_multi_index", "ravel_multi_index")
def ravel_multi_index(data: Value, *, shape: Ints) -> Value:
    """The flat positions, in an array of `shape`, of the coordinates in the rows of `data`."""
    rows = _coordinates(data, len(shape))
    if len(rows) != len(shape):
        raise MXNetError(f"data has {len(rows)} rows, but shape {shape} has {len(shape)} axes")
    return flat_position(rows, shape)


@rearranges("_unravel_index", "unravel_index")
def unravel_index(data: Value, *, shape: Ints) -> Value:
    """The coordinates, one row for each axis of `shape`, of the flat positions in `data`.

    The first size may be -1, which sets no limit.
    """
    if not shape or any(size < 1 for size in shape[shape[0] == -1 :]):
        raise MXNetError(f"shape {shape} must have positive sizes")
    rows = []
    for axis, size in enumerate(shape):
        quotient = data.astype(INT64) / dims.product(shape[axis + 1 :])
        rows.append(quotient if size == -1 else p.apply("remainder", quotient, size))
    return p.stack(rows, 0)
