"""Operators that read or write at positions that a tensor gives."""

from __future__ import annotations

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, emit, from_elements, only
from glassnet.graph.dtypes import BOOL, INT64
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
    wide = [f.widen(each) if x.dtype.kind == "f" else each.astype(INT64) for each in (x, new)]
    total, count = (
        emit(op, old, indices, added, reduction="add", **axis)
        for old, added in (wide, [emit("ones_like", each) for each in wide])
    )
    if x.dtype.kind != "f":
        total -= emit("broadcast_mod", total, count)  # so that the quotient rounds down
    return (total / count).astype(x.dtype)


@converts("ScatterElements")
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


@converts("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count = depth.astype(INT64)
    given = f.unsqueeze(indices.astype(INT64), axis)
    classes = f.along(f.iota(only(f.measured(count, "depth"), "depth")), axis, given.ndim)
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


@converts("NonZero")
def nonzero(x: Tensor) -> Tensor:
    if not x.ndim:
        raise unsupported("an input without axes")
    rows = [
        f.unsqueeze(f.flatten(f.expand(f.positions(x, axis), x.axes)), 0) for axis in range(x.ndim)
    ]
    return emit("_contrib_boolean_mask", f.concatenate(rows, 0), f.flatten(x.astype(BOOL)), axis=1)
