"""Folding whole axes into one element."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    Tensor,
    extremes,
    is_half,
    is_real,
)
from glassnet.graph.ir import Axes, Primitive, Sizer, Type, Value
from glassnet.graph.primitives.elementwise import equal, where
from glassnet.graph.primitives.views import broadcast_to, normalize_axes, squeeze

Fold: TypeAlias = Literal["add", "multiply", "maximum", "minimum"]


def identity(fold: Fold, dtype: DType) -> float:
    """The result of folding nothing."""
    lowest, highest = extremes(dtype)
    return {"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest}[fold]


def accumulator_type(fold: Fold, dtype: DType) -> DType:
    """A float32 sum is kept in float64, so that its error does not grow with its length."""
    return FLOAT64 if (fold, dtype) == ("add", FLOAT32) else dtype


def require_arithmetic(dtype: DType) -> None:
    if dtype == BOOL or is_half(dtype):
        raise MXNetError(f"arithmetic is not defined for {dtype}")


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

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        (data,) = result.operands
        if self.fold == "add":
            return broadcast_to(gradient, data.shape)
        if self.fold != "multiply":
            return where(equal(data, result), gradient, 0)  # every one of a tie gets all of it
        # The product of the others, without dividing by a zero.
        zero = equal(data, 0)
        factors = where(zero, 1, data)
        zeros_elsewhere = zero.astype(data.dtype).sum(self.axes, True) - zero.astype(data.dtype)
        return where(zeros_elsewhere > 0, 0, gradient * self(factors) / factors)

    def flops(self, result: Value) -> Dim:
        return result.operands[0].size


def reduce(fold: Fold, data: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    folded = normalize_axes(axes, data.ndim)
    result = Reduce(fold, folded)(data) if folded else data
    return result if keepdims else squeeze(result, folded)


def mean(data: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    folded = normalize_axes(axes, data.ndim)
    wide = data if is_real(data.dtype) else data.astype(INT64)
    count = dims.product(data.shape[axis] for axis in folded)
    result = (reduce("add", wide, folded, keepdims=True) / count).astype(data.dtype)
    return result if keepdims else squeeze(result, folded)
