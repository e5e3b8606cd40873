"""Operators that read or write at positions that a tensor gives."""

from __future__ import annotations

import math

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, emit, from_elements
from glassnet.graph.dtypes import BOOL, INT64, UINT64, is_real
from glassnet.graph.limits import require_unrolled
from glassnet.graph.primitives import normalize_axis


@converts("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    if isinstance(indices.literal, int):
        return f.item(x, axis, indices.literal)
    return emit("_onnx_gather", x, indices, axis=axis)


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return emit("_onnx_gather_elements", x, indices, axis=axis)


@converts("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return emit("_onnx_gather_nd", x, indices, batch_axes=batch_dims)


def _scatter(
    op: str, x: Tensor, indices: Tensor, new: Tensor, reduction: str, **axis: int
) -> Tensor:
    if reduction != "mean":
        return emit(op, x, indices, new, reduction=reduction, **axis)
    wide = [
        f.widen(each) if is_real(x.dtype) or x.dtype == UINT64 else each.astype(INT64)
        for each in (x, new)
    ]
    total, count = (
        emit(op, old, indices, added, reduction="add", **axis)
        for old, added in (wide, [emit("ones_like", each) for each in wide])
    )
    if not is_real(x.dtype):
        total -= emit("broadcast_mod", total, count)  # so that the quotient rounds down
    return (total / count).astype(x.dtype)


@converts("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scatter("_onnx_scatter_elements", x, indices, updates, reduction, axis=axis)


@converts("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.shape[-1] == 0:  # every tuple addresses the whole
        zeros = f.expand(from_elements(0, INT64), [*indices.axes[:-1], 1])
        return f.squeeze(scatter_nd(f.unsqueeze(x, 0), zeros, updates, reduction=reduction), 0)
    return _scatter("_onnx_scatter_nd", x, indices, updates, reduction)


@converts("TensorScatter")
def write_cache(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    old, new = f.move_axis(cache, axis, 1), f.move_axis(update, axis, 1)
    steps = f.iota(new.axes[1]) if starts is None else f.unsqueeze(starts, 1) + f.iota(new.axes[1])
    if mode == "circular":
        steps = emit("broadcast_mod", steps, from_elements(old.axes[1], INT64))
    elif mode != "linear":
        raise unsupported(f"the mode {mode!r}")
    places = (f.expand(x, new.axes[:2]) for x in (f.unsqueeze(f.iota(new.axes[0]), 1), steps))
    pairs = f.concatenate([f.unsqueeze(each, 2) for each in places], 2)
    return f.move_axis(emit("_onnx_scatter_nd", old, pairs, new), 1, axis)


@converts("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count = depth.astype(INT64)
    given = f.unsqueeze(indices.astype(INT64), axis)
    classes = f.along(f.iota(f.size_in(count, "depth")), axis, given.ndim)
    is_hot = f.where(given < 0, given + count, given).equals(classes)
    return f.where(is_hot, f.item(values, 0, 1), f.item(values, 0, 0))


@converts("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    steps, ends = f.positions(x, time_axis), f.along(lengths, batch_axis, x.ndim)
    sources = f.expand(f.where(steps < ends, ends - 1 - steps, steps), x.axes)
    return gather_elements(x, sources, axis=time_axis)


@converts("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (f.flatten(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))
    candidates = f.part(x, axis, 0, condition.axes[0])
    return emit("_contrib_boolean_mask", candidates, condition, axis=axis)


@converts("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    """The slices are sorted, so that each run of equal ones starts with its first occurrence."""

    def argsort(keys: Tensor) -> Tensor:
        return emit("argsort", keys, axis=0, dtype=INT64)

    def take(data: Tensor, positions: Tensor) -> Tensor:
        return emit("take", data, positions)

    x, axis = (f.flatten(x), 0) if axis is None else (x, axis)
    slices = f.move_axis(x, axis, 0)
    width = math.prod(slices.size(each, "a slice's shape") for each in range(1, x.ndim))
    require_unrolled("the size of a slice", width)
    table = f.reshape(slices, [slices.axes[0], width])
    order = ranks = f.iota(slices.axes[0])
    for column in reversed(range(width)):
        order = take(order, argsort(take(f.item(table, 1, column), order)))
    rows = take(table, order)
    differences = emit("broadcast_not_equal", rows, take(rows, ranks - 1)).astype(INT64)
    is_first = ranks.equals(0) | (f.reduce("sum", differences, [1], keepdims=False) > 0)
    starts = emit("_contrib_boolean_mask", ranks, is_first)
    ends = f.part(f.concatenate([starts, from_elements([slices.axes[0]], INT64)], 0), 0, 1, f.END)
    groups = take(emit("_np_cumsum", is_first.astype(INT64), axis=0) - 1, argsort(order))
    firsts, counts = take(order, starts), ends - starts
    if not sorted:
        turns = argsort(firsts)
        firsts, groups, counts = (
            take(firsts, turns),
            take(argsort(turns), groups),
            take(counts, turns),
        )
    return [emit("take", x, firsts, axis=axis), firsts, groups, counts]


@converts("NonZero")
def nonzero(x: Tensor) -> Tensor:
    if not x.ndim:
        raise unsupported("an input without axes")
    rows = [
        f.unsqueeze(f.flatten(f.expand(f.positions(x, axis), x.axes)), 0) for axis in range(x.ndim)
    ]
    return emit("_contrib_boolean_mask", f.concatenate(rows, 0), f.flatten(x.astype(BOOL)), axis=1)
