"""Sums of products: matmul, convolution and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64, DType, Tensor
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.reductions import (
    Window,
    require_arithmetic,
    window_shape,
    window_taps,
)
from glassnet.graph.primitives.views import reshape


def _common_dtype(left: Value, right: Value) -> DType:
    if left.dtype != right.dtype:
        raise MXNetError(f"cannot multiply {left.dtype} by {right.dtype}")
    require_arithmetic(left.dtype)
    return left.dtype


def _exact(array: Tensor) -> Tensor:
    return array.astype(FLOAT64) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class MatMul(Primitive):
    """`(..., K) @ (K, N)`, or the batched `(B, M, K) @ (B, K, N)`."""

    def result_type(self, *operands: Value) -> Type:
        left, right = operands
        rows = left.shape[:-1]
        if (left.ndim, right.ndim) == (3, 3):
            batch = sizes.require_equal(rows[0], right.shape[0], "batch sizes {} and {} differ")
            rows = (batch, rows[1])
        elif left.ndim < 1 or right.ndim != 2:
            raise MXNetError(f"cannot multiply arrays of {left.ndim} and {right.ndim} axes")
        sizes.require_equal(
            left.shape[-1], right.shape[-2], "cannot multiply {} columns by {} rows"
        )
        return Type((*rows, right.shape[-1]), _common_dtype(left, right))

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        left, right = operands
        return np.asarray(_exact(left) @ _exact(right), left.dtype)


@dataclass(frozen=True)
class Convolution(Primitive):
    """Correlates `(batch, C, *spatial)` with `(filters, C / groups, *kernel)`."""

    windows: tuple[Window, ...]
    groups: int

    def result_type(self, *operands: Value) -> Type:
        data, weight = operands
        spatial = window_shape(data, self.windows)
        _check_weight(weight, self.windows, self.groups)
        complaint = "weight has {} input channels, but data has {}"
        sizes.require_equal(weight.shape[1] * self.groups, data.shape[1], complaint)
        return Type((data.shape[0], weight.shape[0], *spatial), _common_dtype(data, weight))

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, weight = map(_exact, operands)
        steps = [size(window.steps) for window in self.windows]
        result = np.zeros((len(data), len(weight), *steps), data.dtype)
        for tap, reached, seen in window_taps(size, data.shape[2:], self.windows):
            result[reached] += _mix_channels(data[seen], weight[tap], self.groups, "goc")
        return result.astype(operands[0].dtype)


@dataclass(frozen=True)
class TransposedConvolution(Primitive):
    """The adjoint of a convolution over an array of size `spatial`, with the same weight."""

    windows: tuple[Window, ...]
    groups: int
    spatial: Shape

    def result_type(self, *operands: Value) -> Type:
        data, weight = operands
        sizes.require_same_shape(window_shape(data, self.windows), data.shape[2:], "{} is not {}")
        _check_weight(weight, self.windows, self.groups)
        complaint = "weight has {} input channels, but data has {}"
        sizes.require_equal(weight.shape[0], data.shape[1], complaint)
        for length in self.spatial:
            sizes.require_at_least(length, 0, "the output would have size {}")
        shape = (data.shape[0], weight.shape[1] * self.groups, *self.spatial)
        return Type(shape, _common_dtype(data, weight))

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, weight = map(_exact, operands)
        spatial = [size(length) for length in self.spatial]
        result = np.zeros((len(data), weight.shape[1] * self.groups, *spatial), data.dtype)
        for tap, reached, seen in window_taps(size, spatial, self.windows):
            result[seen] += _mix_channels(data[reached], weight[tap], self.groups, "gco")
        return result.astype(operands[0].dtype)


def _check_weight(weight: Value, windows: Sequence[Window], groups: int) -> None:
    kernel = tuple(window.kernel for window in windows)
    sizes.require_same_shape(weight.shape[2:], kernel, "weight has kernel {}, not {}")
    sizes.require_equal(weight.shape[0] % groups, 0, f"the channels do not form {groups} groups")


def _mix_channels(data: Tensor, matrix: Tensor, groups: int, matrix_axes: str) -> Tensor:
    batch, channels, *spatial = data.shape
    grouped = data.reshape(batch, groups, channels // groups, *spatial)
    blocks = matrix.reshape(groups, len(matrix) // groups, matrix.shape[1])
    mixed: Tensor = np.einsum(f"ngc...,{matrix_axes}->ngo...", grouped, blocks, optimize=True)
    return mixed.reshape(batch, groups * mixed.shape[2], *spatial)


def _fixed(weight: Value) -> Value:
    """Channel counts shape a convolution's code, so they are never symbolic."""
    known = [sizes.concrete(dim) if sizes.is_known(dim) else dim for dim in weight.shape]
    return reshape(weight, known)


def matmul(left: Value, right: Value) -> Value:
    return MatMul()(left, right)


def convolve(data: Value, weight: Value, windows: Sequence[Window], groups: int = 1) -> Value:
    return Convolution(tuple(windows), groups)(data, _fixed(weight))


def convolve_transposed(
    data: Value, weight: Value, windows: Sequence[Window], groups: int, spatial: Sequence[Dim]
) -> Value:
    return TransposedConvolution(tuple(windows), groups, tuple(spatial))(data, _fixed(weight))
