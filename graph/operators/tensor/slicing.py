"""Operators that read or replace a regular part of an array."""

from __future__ import annotations

import itertools
from typing import NamedTuple, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import BOOL
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Index, Scalar
from glassnet.graph.operators.tensor.reshaping import rearranges

Bounds: TypeAlias = tuple[int | None, ...]


class _Range(NamedTuple):
    start: Dim
    length: Dim
    step: int


def larger(left: Dim, right: Dim) -> Dim:
    """The maximum, as a decision if possible: a chain of slices then keeps its sizes simple."""
    try:
        return left if sizes.at_least(left, right) else right
    except sizes.Undecided:
        return dims.maximum(left, right)


def smaller(left: Dim, right: Dim) -> Dim:
    return -larger(-left, -right)


def _range(size: Dim, begin: int | None, end: int | None, step: int | None) -> _Range:
    """The positions that Python's `begin:end:step` selects from `size` elements."""
    step = 1 if step is None else step
    if step == 0:
        raise MXNetError("a step cannot be 0")
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def position(bound: int | None, default: Dim) -> Dim:
        if bound is None:
            return default
        return larger(size + bound, lowest) if bound < 0 else smaller(bound, highest)

    if step > 0:
        start = position(begin, lowest)
        distance = position(end, highest) - start
    else:
        start = position(begin, highest)
        distance = start - position(end, lowest)
    if distance != size:
        distance = larger(distance, 0)
    return _Range(start, dims.ceil_div(distance, abs(step)), step)


def between(data: Value, axis: int, begin: int | None, end: int | None) -> Value:
    """Python's `begin:end` along one axis."""
    return p.strided_slice(data, axis, *_range(data.shape[axis], begin, end, 1))


def _ranges(shape: Shape, begin: Bounds, end: Bounds, step: Bounds) -> list[_Range]:
    """A range for every axis. Those beyond the bounds are taken whole."""
    step = () if step == (None,) else step  # which is how `step=None` reads
    if len(begin) != len(end) or len(step) not in (0, len(begin)):
        raise MXNetError(f"begin {begin}, end {end} and step {step} differ in length")
    if len(begin) > len(shape):
        raise MXNetError(f"begin {begin} has more than the {len(shape)} axes of the array")
    bounds = itertools.chain(itertools.zip_longest(begin, end, step), itertools.repeat((None,) * 3))
    return [_range(size, *each) for size, each in zip(shape, bounds)]


@rearranges("slice", "crop", numbered_inputs=True)
def slice_axes(data: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """`data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`."""
    for axis, selected in enumerate(_ranges(data.shape, begin, end, step)):
        data = p.strided_slice(data, axis, *selected)
    return data


@rearranges("slice_axis", numbered_inputs=True)
def slice_axis(data: Value, *, axis: int, begin: int, end: int | None) -> Value:
    """The elements from `begin` up to `end` along one axis. Both must lie within it."""
    size = data.shape[p.normalize_axis(axis, data.ndim)]
    start = size + begin if begin < 0 else begin
    stop = size if end is None else size + end if end < 0 else end
    complaint = f"{begin}:{end} is not a part of axis {axis}, whose size is {sizes.show(size)}"
    for low, high in itertools.pairwise((0, start, stop, size)):
        sizes.require_at_least(high, low, complaint)
    return p.narrow(data, axis, start, stop - start)


def _window(data: Value, axis: int, start: Dim, length: Dim) -> Value:
    complaint = f"axis {axis} has size {{}}, but the part to take ends at {{}}"
    sizes.require_at_least(data.shape[axis], start + length, complaint)
    return p.narrow(data, axis, start, length)


@rearranges("slice_like")
def slice_like(data: Value, shape_like: Index, *, axes: Ints = ()) -> Value:
    """The leading part of `data` that has the sizes of `shape_like` along `axes`, or along all."""
    if not axes and data.ndim != shape_like.ndim:
        raise MXNetError(f"data has {data.ndim} axes, but shape_like has {shape_like.ndim}")
    for axis in {p.normalize_axis(each, data.ndim) for each in axes or range(data.ndim)}:
        data = _window(data, axis, 0, shape_like.shape[p.normalize_axis(axis, shape_like.ndim)])
    return data


@rearranges("Crop")
def crop(
    *data: Value, offset: Ints = (0, 0), h_w: Ints = (0, 0), center_crop: bool = False
) -> Value:
    """Crop images `(N, C, H, W)` to `h_w`, or to the height and width of a second input."""
    images = data[0]
    if len(data) > 2 or any(each.ndim != 4 for each in data):
        raise MXNetError("there must be one or two inputs, each with 4 axes")
    if len(offset) != 2 or len(h_w) != 2 or (len(data) == 1 and min(h_w) < 1):
        raise MXNetError(f"offset {offset} and h_w {h_w} must each give a height and a width")
    for axis, start, length in zip((2, 3), offset, data[1].shape[2:] if data[1:] else h_w):
        centred = (images.shape[axis] - length) // 2
        images = _window(images, axis, centred if center_crop else start, length)
    return images


def _selection(shape: Shape, ranges: list[_Range]) -> tuple[Value, list[Value]]:
    """Whether each element lies in the ranges, and if so, which step of each range it is."""
    inside, steps = p.scalar(True, BOOL), []
    for axis, (start, length, step) in enumerate(ranges):
        distance = p.along(p.iota(shape[axis]), axis, len(shape)) - start
        count = distance / step
        inside &= p.equal(count * step, distance) & (count >= 0) & (count < length)
        steps.append(count)
    return inside, steps


@rearranges("_slice_assign", "_crop_assign")
def slice_assign(lhs: Value, rhs: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """A copy of `lhs` in which a slice is replaced by `rhs`."""
    ranges = _ranges(lhs.shape, begin, end, step)
    shape = tuple(selected.length for selected in ranges)
    sizes.require_same_shape(shape, rhs.shape, "the slice has shape {}, but rhs has {}")
    if rhs.ndim == 0:
        return rhs
    if sizes.is_known(rhs.size) and not sizes.at_least(rhs.size, 1):
        return lhs
    inside, steps = _selection(lhs.shape, ranges)
    return p.where(inside, p.gather(rhs, steps), lhs)


@rearranges("_slice_assign_scalar", "_crop_assign_scalar", same_shape=True, numbered_inputs=True)
def slice_assign_scalar(
    data: Value, *, scalar: Scalar = 0.0, begin: Bounds, end: Bounds, step: Bounds = ()
) -> Value:
    """A copy of `data` in which a slice is filled with `scalar`."""
    inside, _ = _selection(data.shape, _ranges(data.shape, begin, end, step))
    return p.where(inside, scalar.astype(data.dtype), data)
