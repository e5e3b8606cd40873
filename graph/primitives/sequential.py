"""The primitives in which each step depends on those before it, so that nothing fuses with them."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT32, INT64, Tensor
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.reductions import accumulator_type, require_arithmetic
from glassnet.graph.primitives.views import flip, move_axis, normalize_axis

_OVERLAPS_AT_ONCE = 128
"""Rows of the table of overlaps that NumPy computes together. Suppressed boxes then cost little."""


class Sequential(Primitive):
    """Its template reads and writes whole row-major arrays."""

    chooses: ClassVar[bool] = True
    """Whether it only compares real numbers, so that its result is exact."""


class CumulativeSum(Sequential):
    chooses: ClassVar[bool] = False
    axis: int

    def result_type(self, *operands: Value) -> Type:
        require_arithmetic(operands[0].dtype)
        return operands[0].type

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (data,) = operands
        return np.cumsum(data, self.axis, accumulator_type("add", data.dtype)).astype(data.dtype)

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        return flip(self(flip(gradient, self.axis)), self.axis)

    def flops(self, result: Value) -> Dim:
        return result.size


def cumulative_sum(data: Value, axis: int) -> Value:
    return CumulativeSum(normalize_axis(axis, data.ndim))(data)


class Sort(Sequential):
    """The first `count` of the positions that sort the last axis.

    Equal elements keep their order in both directions. NaN is the largest.
    """

    ascending: bool
    count: Dim

    def result_type(self, *operands: Value) -> Type:
        *rows, length = operands[0].shape
        sizes.require_at_least(length, self.count, "an axis of size {} has no top {}")
        return Type((*rows, self.count), INT64)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (data,) = operands
        if self.ascending:
            order = np.argsort(data, kind="stable")
        else:
            order = data.shape[-1] - 1 - np.argsort(data[..., ::-1], kind="stable")[..., ::-1]
        return order[..., : size(self.count)].astype(INT64)


def sorting_order(data: Value, axis: int, ascending: bool, count: Dim | None = None) -> Value:
    lines = move_axis(data, axis, -1)
    return move_axis(Sort(ascending, lines.shape[-1] if count is None else count)(lines), -1, axis)


class Suppress(Sequential):
    """Which candidates overlap no earlier survivor of their list and class by more than a limit.

    The operands are the `(image, box, 4)` corners, the `(image, list, rank)` numbers of the boxes
    that are candidates, the limit, the most survivors that a list may have, and optionally the
    `(image, box)` classes. A number that no box has is no candidate.
    """

    def result_type(self, *operands: Value) -> Type:
        corners, candidates, _, _, *classes = operands
        wanted = (candidates.shape[0], corners.shape[1], 4)
        sizes.require_same_shape(wanted, corners.shape, "boxes should have shape {}, but has {}")
        for each in classes:
            sizes.require_same_shape(wanted[:2], each.shape, "shapes {} and {} differ")
        return Type(candidates.shape, BOOL)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        corners, candidates, limit, most, *classes = operands
        survives = np.zeros(candidates.shape, bool)
        for image, each in np.ndindex(candidates.shape[:2]):
            numbers = candidates[image, each]
            ranks = np.flatnonzero((numbers >= 0) & (numbers < corners.shape[1]))
            kinds = classes[0][image, numbers[ranks]] if classes else np.zeros(len(ranks))
            found = _survivors(corners[image, numbers[ranks]], kinds, limit, max(int(most), 0))
            survives[image, each, ranks[found]] = True
        return survives


def overlaps(left: Tensor, right: Tensor) -> Tensor:
    """The intersection over union of each box in `left` with each in `right`, given by corners."""
    (x0, y0, x1, y1), (u0, v0, u1, v1) = left.T[:, :, None], np.ascontiguousarray(right.T)
    with np.errstate(all="ignore"):
        shared = np.maximum(np.minimum(x1, u1) - np.maximum(x0, u0), 0)
        shared *= np.maximum(np.minimum(y1, v1) - np.maximum(y0, v0), 0)
        union = (x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - shared
        return np.where(union > 0, shared / union, 0)


def _survivors(boxes: Tensor, classes: Tensor, limit: Tensor, most: int) -> Tensor:
    alive = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _OVERLAPS_AT_ONCE):
        if alive[:start].sum() >= most:
            break
        rows = start + np.flatnonzero(alive[start : start + _OVERLAPS_AT_ONCE])
        are_rivals = classes[rows, None] == classes[start:]
        spared = ~(are_rivals & (overlaps(boxes[rows], boxes[start:]) > limit))
        for row, others in zip(rows.tolist(), spared):
            if alive[row]:
                alive[row + 1 :] &= others[row + 1 - start :]
    return np.flatnonzero(alive)[:most]


class FindMaxima(Sequential):
    """For each rectangle and channel, the number of the first pixel that is largest, or else 0.

    The operands are `(image, y, x, channel)` pixels, and rectangles whose last axis has an image
    and the bounds of y and of x. What lies outside the pixels is left out. NaN is the largest.
    """

    def result_type(self, *operands: Value) -> Type:
        pixels, rectangles = operands
        area = dims.product(pixels.shape[1:3])
        sizes.require_at_least(2**31, area, "an image may have {} pixels, not {}")
        return Type((*rectangles.shape[:-1], pixels.shape[3]), INT32)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        pixels, rectangles = operands
        batch, height, width, channels = pixels.shape
        numbers = np.arange(height * width).reshape(height, width)
        found = np.zeros((*rectangles.shape[:-1], channels), INT32)
        for at in np.ndindex(rectangles.shape[:-1]):
            top, bottom, left, right = rectangles[at][1:].clip(0)
            image, inside = rectangles[at][0], numbers[top:bottom, left:right].ravel()
            if 0 <= image < batch and inside.size:
                found[at] = inside[pixels[image, inside // width, inside % width].argmax(0)]
        return found
