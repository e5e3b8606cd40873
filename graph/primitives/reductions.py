"""Primitives that fold many elements into one: over whole axes, or over sliding windows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType, Tensor, extremes
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Axes, Primitive, Sizer, Type, Value
from glassnet.graph.primitives.views import normalize_axes, squeeze

Fold: TypeAlias = Literal["add", "multiply", "maximum", "minimum"]


def identity(fold: Fold, dtype: DType) -> float:
    """The result of folding nothing."""
    lowest, highest = extremes(dtype)
    return {"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest}[fold]


def accumulator_type(fold: Fold, dtype: DType) -> DType:
    """A float32 sum is kept in float64, so that its error does not grow with its length."""
    return FLOAT64 if (fold, dtype) == ("add", FLOAT32) else dtype


def require_arithmetic(dtype: DType) -> None:
    if dtype in (BOOL, FLOAT16):
        raise MXNetError(f"arithmetic is not defined for {dtype}")


@dataclass(frozen=True)
class Reduce(Primitive):
    """Folds `axes`, which stay in the result with size 1."""

    fold: Fold
    axes: tuple[int, ...]

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        require_arithmetic(data.dtype)
        shape = tuple(1 if axis in self.axes else dim for axis, dim in enumerate(data.shape))
        return Type(shape, data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (data,) = operands
        wide, start = accumulator_type(self.fold, data.dtype), identity(self.fold, data.dtype)
        folded = getattr(np, self.fold).reduce(data, self.axes, wide, keepdims=True, initial=start)
        return np.asarray(folded, data.dtype)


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
        span, padded = dilation * (kernel - 1) + 1, length + 2 * pad
        sizes.require_at_least(
            padded, span, "the padded input has size {}, but the kernel spans {}"
        )
        return Window((padded - span) // stride + 1, kernel, stride, pad, dilation)

    def stays_inside(self, length: Dim) -> bool:
        """True if it is certain that no position falls outside an axis of `length`."""
        reach = (self.kernel - 1) * self.dilation + 1
        fitting = (length - reach) // self.stride + 1
        return self.before == 0 and dims.never_negative(fitting - self.steps)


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


@dataclass(frozen=True)
class ReduceWindows(Primitive):
    """Folds windows over the spatial axes of `(batch, channel, *spatial)`."""

    fold: Fold
    windows: tuple[Window, ...]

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


def reduce(fold: Fold, data: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    folded = normalize_axes(axes, data.ndim)
    result = Reduce(fold, folded)(data) if folded else data
    return result if keepdims else squeeze(result, folded)


def mean(data: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    folded = normalize_axes(axes, data.ndim)
    wide = data if data.dtype.kind == "f" else data.astype(INT64)
    count = dims.product(data.shape[axis] for axis in folded)
    result = (reduce("add", wide, folded, keepdims=True) / count).astype(data.dtype)
    return result if keepdims else squeeze(result, folded)


def reduce_windows(fold: Fold, data: Value, windows: Sequence[Window]) -> Value:
    return ReduceWindows(fold, tuple(windows))(data)
