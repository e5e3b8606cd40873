"""Sliding windows over the spatial axes of `(batch, channel, *spatial)`, and pooling by them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT32, INT64, Tensor
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.elementwise import Cast, clip, equal, not_equal, where
from glassnet.graph.primitives.indexing import gather
from glassnet.graph.primitives.reductions import Fold, identity, require_arithmetic
from glassnet.graph.primitives.sources import iota
from glassnet.graph.primitives.views import Reshape, along, move_axis


class Window(NamedTuple):
    """How a window slides along one axis.

    Result `i` sees the positions `i * stride - before + k * dilation` for `k < kernel`. Positions
    outside the data count for nothing, so `steps` alone decides how far the window goes.
    """

    steps: Dim
    kernel: int
    stride: int = 1
    before: int = 0
    dilation: int = 1

    @staticmethod
    def sliding(length: Dim, kernel: int, stride: int, pad: int, dilation: int = 1) -> Window:
        """The windows that lie wholly within an axis that is padded at both ends."""
        return Window(0, kernel, stride, pad, dilation).within(length + 2 * pad)

    def within(self, padded: Dim) -> Window:
        """With as many steps as fit in a padded axis of this length."""
        complaint = "the padded input has size {}, but the kernel spans {}"
        sizes.require_at_least(padded, self.span, complaint)
        return self._replace(steps=(padded - self.span) // self.stride + 1)

    @property
    def span(self) -> int:
        """How many positions lie from one window's first to its last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> Dim:
        """How many positions the windows span together."""
        return (self.steps - 1) * self.stride + self.span

    def stays_inside(self, length: Dim) -> bool:
        """True if it is certain that no position falls outside an axis of `length`."""
        fitting = (length - self.span) // self.stride + 1
        return self.before == 0 and dims.never_negative(fitting - self.steps)

    def never_misses(self, length: Dim) -> bool:
        """True if it is certain that every window sees a position of an axis that is not empty."""
        fitting = (length + 2 * self.before - self.span) // self.stride + 1
        overlaps = self.dilation == 1 and 0 <= self.before < self.kernel
        return overlaps and dims.never_negative(fitting - self.steps)


def window_shape(data: Value, windows: Sequence[Window]) -> Shape:
    if data.ndim != len(windows) + 2:
        found = sizes.show(data.shape)
        raise MXNetError(f"a {len(windows)}-D kernel needs {len(windows) + 2} axes, not {found}")
    if any(min(window.kernel, window.stride, window.dilation) < 1 for window in windows):
        raise MXNetError("kernel, stride and dilation must be positive")
    return tuple(window.steps for window in windows)


def window_taps(
    size: Sizer, lengths: Sequence[int], windows: Sequence[Window]
) -> Iterator[tuple[Any, Any, Any]]:
    """For each kernel position, indices of it, the results it reaches and the data they see."""
    for tap in itertools.product(*(range(window.kernel) for window in windows)):
        results, seen = [slice(None)] * 2, [slice(None)] * 2
        for k, length, window in zip(tap, lengths, windows):
            shift, stride = k * window.dilation - window.before, window.stride
            first = max(0, -(shift // stride))
            count = max(0, min(size(window.steps), (length - 1 - shift) // stride + 1) - first)
            start = first * stride + shift
            results.append(slice(first, first + count))
            seen.append(slice(start, start + count * stride, stride))
        yield (..., *tap), tuple(results), tuple(seen)


class ReduceWindows(Primitive):
    """Folds windows over the spatial axes of `(batch, channel, *spatial)`."""

    fold: Fold
    windows: tuple[Window, ...]
    shares_ties: bool = False
    """Whether every element that equals a window's maximum gets its gradient, or only the first."""

    has_epilogue = True

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        require_arithmetic(data.dtype)
        return Type((*data.shape[:2], *window_shape(data, self.windows)), data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (data,) = operands
        shape = (*data.shape[:2], *(size(window.steps) for window in self.windows))
        result = np.full(shape, identity(self.fold, data.dtype), data.dtype)
        for _, reached, seen in window_taps(size, data.shape[2:], self.windows):
            result[reached] = getattr(np, self.fold)(result[reached], data[seen])
        return result

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        """Each position gathers from the windows over it: of a maximum, only if it won."""
        (data,) = result.operands
        if self.fold == "multiply":
            raise MXNetError("a windowed product has no gradient")
        covering = _Covering(self.windows, data.shape[2:])
        counted = covering.valid
        if self.fold != "add" and self.shares_ties:
            counted &= equal(_gathered(result, covering.steps), _without_choices(data))
        elif self.fold != "add":
            winners = _first_winners(data, result, self.windows)
            counted &= equal(
                _gathered(winners, covering.steps), _flat(covering.own, data.shape[2:])
            )
        parts = where(counted, _gathered(gradient, covering.steps), 0)
        return move_axis(parts.sum(range(1, len(self.windows) + 1)), -1, 1)

    def flops(self, result: Value) -> Dim:
        return result.size * math.prod(window.kernel for window in self.windows)

    def layout(self, ndim: int) -> Sequence[int]:
        return 0, *range(2, ndim), 1

    def slides(self, result: Value) -> bool:
        return True

    def algorithm(self, result: Value) -> str:
        return "pooling"


# The gradient works on arrays shaped `(batch, *choices, *positions, channel)`, where each spatial
# axis has some choices: of a tap within a window, or of a window over a position.


def _numbers(count: Dim, axis: int, lengths: Shape) -> Value:
    """`0, 1, ...` in a type that holds any flat position in an image of `lengths`."""
    dtype = INT32 if sizes.at_least(2**30, dims.product(lengths)) else INT64
    return along(iota(count, dtype), axis, 2 * len(lengths) + 2)


def _without_choices(image: Value) -> Value:
    image = move_axis(image, 1, -1)
    return image.reshape(image.shape[0], *[1] * (image.ndim - 2), *image.shape[1:])


def _gathered(image: Value, positions: Sequence[Value]) -> Value:
    rank, source = len(positions), image
    while isinstance(source.primitive, (Reshape, Cast)):
        (source,) = source.operands
    if not source.operands:
        # A given array has its channels apart. Windows of one element bring them side by side.
        image = reduce_windows("add", image, [Window(length, 1) for length in image.shape[2:]])
    table = image.transpose(*range(2, image.ndim), 0, 1)
    return gather(table.reshape(*table.shape[:-1], *[1] * (2 * rank), image.shape[1]), positions)


def _flat(positions: Sequence[Value], lengths: Shape) -> Value:
    flat = positions[0]
    for position, length in zip(positions[1:], lengths[1:]):
        flat = flat * length + position
    return flat


def _first_winners(data: Value, result: Value, windows: Sequence[Window]) -> Value:
    """For each window, the flat position of the first element that equals its result."""
    rank, lengths = len(windows), data.shape[2:]
    positions = []
    for axis, (window, length) in enumerate(zip(windows, lengths), start=1):
        start = _numbers(window.steps, rank + axis, lengths) * window.stride - window.before
        tap = _numbers(window.kernel, axis, lengths) * window.dilation
        positions.append(clip(start + tap, 0, length - 1))
    seen = _gathered(data, positions)
    wins = equal(seen, _without_choices(result)) | not_equal(seen, seen)
    flat = _flat(positions, lengths)
    candidates = where(wins, flat, identity("minimum", flat.dtype))
    return move_axis(candidates.min(range(1, rank + 1)), -1, 1)


class _Covering:
    """For each position of the data, the windows that may cover it, and whether they do."""

    def __init__(self, windows: Sequence[Window], lengths: Shape) -> None:
        rank = len(windows)
        self.own: list[Value] = []
        self.steps: list[Value] = []
        conditions = []
        for axis, (window, length) in enumerate(zip(windows, lengths), start=1):
            if window.dilation != 1 or window.before < 0:
                raise MXNetError("dilated or cropped pooling has no gradient")
            own = _numbers(length, rank + axis, lengths)
            choices = _numbers(math.ceil(window.kernel / window.stride), axis, lengths)
            step = (own + window.before) / window.stride - choices
            reaches = own + window.before < step * window.stride + window.kernel
            conditions.append(reaches & (step >= 0) & (step < window.steps))
            self.own.append(own)
            self.steps.append(step)
        self.valid = conditions[0]
        for condition in conditions[1:]:
            self.valid &= condition


def reduce_windows(
    fold: Fold, data: Value, windows: Sequence[Window], shares_ties: bool = False
) -> Value:
    return ReduceWindows(fold, tuple(windows), shares_ties)(data)
