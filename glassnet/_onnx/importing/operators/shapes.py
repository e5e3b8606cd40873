"""Operators that tell shapes, make tensors from them, or rearrange tensors by them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import Element, Sizes, formula, product
from glassnet._onnx.importing.tensors import (
    Tensor,
    emit,
    emit_all,
    from_elements,
    only,
    scalar,
    stored,
)
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT64, is_real
from glassnet.graph.dtypes import Tensor as Array
from glassnet.graph.limits import MOST_PORTS
from glassnet.graph.primitives import normalize_axes, normalize_axis


@converts("Constant")
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    arrays = [
        *([] if value is None else [value]),
        *(np.array(each, FLOAT32) for each in (value_float, value_floats) if each is not None),
        *(np.array(each, INT64) for each in (value_int, value_ints) if each is not None),
    ]
    if len(arrays) != 1:
        raise MXNetError(f"it should have one value, but has {len(arrays)}")
    return stored(arrays[0])


@converts("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return from_elements(x.axes[start:end], INT64)


@converts("Size")
def size_of(x: Tensor) -> Tensor:
    return from_elements(product(x.axes), INT64)


@converts("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    fill = scalar(0, FLOAT32) if value is None else stored(value.reshape(()))
    return f.expand(fill, f.measured(shape, "the shape"))


def _steps(end: Tensor, first: Tensor, step: Tensor) -> Tensor:
    """`ceil((end - first) / step)`. Integers are divided first, as the difference may overflow."""
    if is_real(step.dtype):
        end, first, step = (each.astype(FLOAT64) for each in (end, first, step))
        return emit("ceil", (end - first) / step)
    step = step.astype(INT64)

    def divided(number: Tensor) -> tuple[Tensor, Tensor]:
        """The floor of the quotient, and the size of the remainder."""
        truncated, rest = number / step, emit("broadcast_mod", number, step)
        is_floor = (truncated * step + rest).equals(number)
        return f.where(is_floor, truncated, truncated - 1), emit("abs", rest)

    (upper, beyond), (lower, ahead) = divided(end.astype(INT64)), divided(first.astype(INT64))
    return f.where(step.equals(0), f.END, upper - lower + (ahead < beyond).astype(INT64))


@converts("Range")
def arithmetic_sequence(
    start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    bounds = limit, start, delta
    if all(each.contents is not None for each in bounds):
        length = formula(
            "ceil(({} - {}) / {})", *(only(each.elements("it"), "it") for each in bounds)
        )
    else:
        length = only(f.measured(_steps(*bounds), "a range", clamped=True), "a bound")
    first, step = (f.squeeze(each, *range(each.ndim)) for each in (start, delta))
    return emit("_onnx_range", first, step, length=Sizes([length]))


@converts("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    is_on_diagonal = (f.positions(x, 1) - f.positions(x, 0)).equals(k)
    return is_on_diagonal.astype(x.dtype if dtype is None else dtype_of(dtype))


@converts("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    offsets = f.positions(x, -1) - f.positions(x, -2)
    diagonal = 0 if k is None else f.squeeze(k, *range(k.ndim))
    return f.where(offsets >= diagonal if upper else offsets <= diagonal, x, 0)


@converts("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return f.reshape(x, f.measured(shape, "the shape", signed=True), bool(allowzero))


@converts("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else normalize_axis(axis, x.ndim)
    if axis == 1:
        return emit("Flatten", x)
    return f.reshape(x, [product(x.axes[:axis]), product(x.axes[axis:])])


@converts("Squeeze")
def squeeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    if axes := axes if given is None else given.numbers("axes"):
        return f.squeeze(x, *axes)
    are_one = [size == 1 for size in x.shape]
    x = f.assuming(x, [formula("({} == 1)", size) for size in x.axes], are_one)
    return f.squeeze(x, *itertools.compress(range(x.ndim), are_one))


@converts("Unsqueeze")
def unsqueeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    return f.unsqueeze(x, *(axes if given is None else given.numbers("axes")))


@converts("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return f.transpose(x, *(perm or range(x.ndim)[::-1]))


@converts("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return f.expand(x, f.measured(shape, "the shape"))


@converts("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return emit("_onnx_tile", x, repeats=Sizes(f.measured(repeats, "repeats")))


@converts("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    return f.concatenate(parts, axis)


@converts("Split")
def split_axis(
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[Element] = (),
    num_outputs: int | None = None,
    outputs: int,
) -> list[Tensor]:
    size, count = x.axes[normalize_axis(axis, x.ndim)], num_outputs or outputs
    if not 1 <= count <= MOST_PORTS:
        raise MXNetError(f"the number of parts must be from 1 to {MOST_PORTS:,}, not {count:,}")
    lengths = split if given is None else f.measured(given, "split")
    if not lengths and num_outputs is None:
        return emit_all("SliceChannel", x, axis=axis, num_outputs=count)
    if not lengths:
        each = formula("ceil({} / {})", size, count)
        bounds = [formula("({} * {})", each, index) if index else 0 for index in range(count)]
        return [f.part(x, axis, *pair) for pair in itertools.pairwise([*bounds, f.END])]
    bounds = [0, *itertools.accumulate(lengths, lambda *pair: formula("({} + {})", *pair))]
    excess = formula("({} - {})", bounds[-1], size)
    x = f.expecting(x, excess, 0, "the parts do not add up to the size of the axis")
    return [f.part(x, axis, *pair) for pair in itertools.pairwise(bounds)]


@converts("Slice")
def slice_axes(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    chosen = range(starts.size(0, "the number of axes")) if axes is None else axes.numbers("axes")
    strides = [1] * len(chosen) if steps is None else steps.numbers("steps")
    normalize_axes(chosen, x.ndim)

    def bounds(given: Tensor) -> list[Element]:
        if given.contents is not None:
            return given.elements("a bound")
        # They may be as large as an integer can be, which no array is.
        beyond = from_elements([x.axes[axis] for axis in chosen], INT64) + 1
        return f.measured(f.clip(given.astype(INT64), 0 - beyond, beyond), "a bound", signed=True)

    firsts, lasts = bounds(starts), bounds(ends)
    for axis, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        x = f.part(x, axis, start, end, step)
    return x


@converts("Pad")
def pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    chosen = range(x.ndim) if axes is None else axes.numbers("axes")
    widths, before, after = (
        f.measured(pads, "pads", signed=True),
        Sizes([0] * x.ndim),
        Sizes([0] * x.ndim),
    )
    for axis, start, end in zip(chosen, widths[: len(chosen)], widths[len(chosen) :], strict=True):
        axis = normalize_axis(axis, x.ndim)
        before[axis], after[axis] = start, end
    fill = scalar(0, x.dtype) if value is None or value.shape == (0,) else value
    flat = tuple(width for pair in zip(before, after) for width in pair)
    is_spatial = x.ndim in (4, 5) and flat[:4] == (0,) * 4 and is_real(x.dtype)
    is_plain = all(isinstance(width, int) and width >= 0 for width in flat)
    if is_spatial and is_plain and mode in ("constant", "edge") and fill.literal is not None:
        return emit("Pad", x, mode=mode, pad_width=flat, constant_value=fill.literal)
    return emit("_onnx_pad", x, fill, before=before, after=after, mode=mode)


def _channels_outermost(mode: str) -> bool:
    if mode not in ("CRD", "DCR"):
        raise unsupported(f"the mode {mode!r}")
    return mode == "CRD"


def _regrouped(x: Tensor, outer: int, inner: int) -> Tensor:
    """`x` with its channels, seen as `outer` groups of `inner`, transposed. One may be -1."""
    groups = emit("Reshape", x, shape=(0, -4, outer, inner, -2))
    return emit("Reshape", f.transpose(groups, 0, 2, 1, 3, 4), shape=(0, -3, -2))


@converts("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    blocks = _regrouped(x, -1, blocksize**2) if _channels_outermost(mode) else x
    return emit("depth_to_space", blocks, block_size=blocksize)


@converts("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    blocks = emit("space_to_depth", x, block_size=blocksize)
    return _regrouped(blocks, blocksize**2, -1) if _channels_outermost(mode) else blocks
