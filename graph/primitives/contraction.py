"""Sums of products: matmul, and convolution with its two gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64, DType, Tensor, is_real, widened
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.reductions import require_arithmetic
from glassnet.graph.primitives.views import Transpose, pad, reshape
from glassnet.graph.primitives.windows import Window, window_shape, window_taps

THIN = 8
"""With fewer channels than this, a dot product over the channels alone is too short to be fast."""


class Tuning(NamedTuple):
    """What bears on a convolution's algorithm, and not on its meaning."""

    workspace: int = 2**30
    """The most bytes that an algorithm may need beyond its operands and its result."""
    timed: Literal["never", "on a GPU", "always"] | None = None
    """Where the candidates are timed. None leaves that to the environment."""


DEFAULT_TUNING = Tuning()


def _common_dtype(left: Value, right: Value, accumulator: DType | None = None) -> DType:
    """That of the sums, which for float16 factors is float32."""
    if accumulator is not None:
        return accumulator
    if left.dtype != right.dtype:
        raise MXNetError(f"cannot multiply {left.dtype} by {right.dtype}")
    require_arithmetic(dtype := widened(left.dtype))
    return dtype


def _exact(array: Tensor, accumulator: DType | None = None) -> Tensor:
    array = array if accumulator is None else array.astype(accumulator)
    return array.astype(FLOAT64) if is_real(array.dtype) else array


class MatMul(Primitive):
    """`(..., K) @ (K, N)`, or the batched `(B, M, K) @ (B, K, N)`."""

    accumulator: DType | None = None
    """The dtype of the sums, if the factors have narrower ones. Only passes set it."""

    has_epilogue = is_product = True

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
        return Type((*rows, right.shape[-1]), _common_dtype(left, right, self.accumulator))

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        left, right = (_exact(each, self.accumulator) for each in operands)
        return np.asarray(left @ right, self.accumulator or widened(operands[0].dtype))

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        left, right = result.operands
        if right.ndim == 3:
            return (
                left.transpose(0, 2, 1) @ gradient
                if position
                else gradient @ right.transpose(0, 2, 1)
            )
        if position == 0:
            return gradient @ right.transpose(1, 0)
        return matrix_gradient(right, left, gradient)

    def flops(self, result: Value) -> Dim:
        return 2 * result.size * result.operands[0].shape[-1]

    def algorithm(self, result: Value) -> str:
        return "matmul"


_MATMUL = MatMul()


class Windowed(Primitive):
    """A convolution or one of its two gradients, each of whose derivatives is another of them."""

    windows: tuple[Window, ...]
    groups: int
    tuning: Tuning = DEFAULT_TUNING

    def convolve(self, data: Value, weight: Value, windows: Sequence[Window] = ()) -> Value:
        """A convolution with these groups and this tuning, and by default with these windows."""
        return convolve(data, weight, windows or self.windows, self.groups, self.tuning)

    def _data_gradient(self, data: Value, gradient: Value, weight: Value) -> Value:
        windows, groups, spatial = self.windows, self.groups, data.shape[2:]
        return convolve_transposed(gradient, weight, windows, groups, spatial, self.tuning)

    def _weight_gradient(self, data: Value, gradient: Value) -> Value:
        return WeightGradient(self.windows, self.groups, self.tuning)(data, gradient)


class Convolution(Windowed):
    """Correlates `(batch, C, *spatial)` with `(filters, C / groups, *kernel)`."""

    accumulator: DType | None = None
    """As that of a `MatMul`."""

    has_epilogue = is_product = may_restart = True

    def convolve(self, data: Value, weight: Value, windows: Sequence[Window] = ()) -> Value:
        return self._replace(windows=tuple(windows or self.windows))(data, _fixed(weight))

    def result_type(self, *operands: Value) -> Type:
        data, weight = operands
        spatial = window_shape(data, self.windows)
        _check_weight(weight, self.windows, self.groups)
        complaint = "weight has {} input channels, but data has {}"
        sizes.require_equal(weight.shape[1] * self.groups, data.shape[1], complaint)
        dtype = _common_dtype(data, weight, self.accumulator)
        return Type((data.shape[0], weight.shape[0], *spatial), dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, weight = (_exact(each, self.accumulator) for each in operands)
        steps = [size(window.steps) for window in self.windows]
        result = np.zeros((len(data), len(weight), *steps), data.dtype)
        for tap, reached, seen in window_taps(size, data.shape[2:], self.windows):
            result[reached] += _mix_channels(data[seen], weight[tap], self.groups, "goc")
        return result.astype(self.accumulator or widened(operands[0].dtype))

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        data, weight = result.operands
        if position == 0:
            return self._data_gradient(data, gradient, weight)
        return self._weight_gradient(data, gradient)

    def flops(self, result: Value) -> Dim:
        return 2 * result.size * dims.product(result.operands[1].shape[1:])

    def layout(self, ndim: int) -> Sequence[int]:
        return 0, *range(2, ndim), 1

    def slides(self, result: Value) -> bool:
        return 1 < self.groups == result.shape[1] and result.operands[1].shape[1] == 1

    def algorithm(self, result: Value) -> str:
        return "depthwise" if self.slides(result) else "direct"


class TransposedConvolution(Windowed):
    """The adjoint of a convolution over an array of size `spatial`, with the same weight."""

    spatial: Shape = ()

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
        return result.astype(widened(operands[0].dtype))

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        data, weight = result.operands
        if position == 0:
            return self.convolve(gradient, weight)
        return self._weight_gradient(gradient, data)

    def flops(self, result: Value) -> Dim:
        data, weight = result.operands
        return 2 * data.size * dims.product(weight.shape[1:])


class WeightGradient(Windowed):
    """The gradient of a convolution's weight, from its data and the gradient of its result."""

    has_epilogue = is_product = True

    def result_type(self, *operands: Value) -> Type:
        data, gradient = operands
        expected = (data.shape[0], gradient.shape[1], *window_shape(data, self.windows))
        sizes.require_same_shape(expected, gradient.shape, "{} is not {}")
        filters, channels = (sizes.concrete(each.shape[1]) for each in (gradient, data))
        shape = (filters, channels // self.groups, *(window.kernel for window in self.windows))
        return Type(shape, _common_dtype(data, gradient))

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        data, gradient = map(_exact, operands)
        filters, channels = gradient.shape[1], data.shape[1] // self.groups
        result = np.zeros((filters, channels, *(w.kernel for w in self.windows)), data.dtype)

        def grouped(array: Tensor) -> Tensor:
            rows = array.swapaxes(0, 1)
            return rows.reshape(self.groups, len(rows) // self.groups, math.prod(rows.shape[1:]))

        for tap, reached, seen in window_taps(size, data.shape[2:], self.windows):
            blocks = grouped(gradient[reached]) @ grouped(data[seen]).swapaxes(1, 2)
            result[tap] = blocks.reshape(filters, channels)
        return result.astype(widened(operands[0].dtype))

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        data, outer = result.operands
        if position == 0:
            return self._data_gradient(data, outer, gradient)
        return self.convolve(data, gradient)

    def flops(self, result: Value) -> Dim:
        return 2 * result.operands[1].size * dims.product(result.shape[1:])

    def layout(self, ndim: int) -> Sequence[int]:
        return *range(1, ndim), 0

    def algorithm(self, result: Value) -> str:
        return "direct"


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


def matrix_gradient(matrix: Value, left: Value, gradient: Value) -> Value:
    """The gradient of `matrix` in `left @ matrix`, computed in the layout that `matrix` has."""
    left, gradient = (
        reshape(x, (dims.product(x.shape[:-1]), x.shape[-1])) for x in (left, gradient)
    )
    if isinstance(matrix.primitive, Transpose):
        return (gradient.transpose(1, 0) @ left).transpose(1, 0)
    return left.transpose(1, 0) @ gradient


def with_depth_in(
    multiple: int, product: MatMul | Convolution, left: Value, right: Value
) -> tuple[Value, Value]:
    """The factors, with zeros added until each sum runs over whole `multiple`s of channels."""
    if isinstance(product, MatMul):
        extra = dims.ceil_div(left.shape[-1], multiple) * multiple - left.shape[-1]
        return pad(left, -1, 0, extra), pad(right, -2, 0, extra)
    batch, _, *spatial = left.shape
    channels = sizes.concrete(right.shape[1])
    if extra := -channels % multiple:
        grouped = pad(left.reshape(batch, product.groups, channels, *spatial), 2, 0, extra)
        left = grouped.reshape(batch, product.groups * (channels + extra), *spatial)
    return left, pad(right, 1, 0, extra)


def matmul(left: Value, right: Value) -> Value:
    return _MATMUL(left, right)


def convolve(
    data: Value,
    weight: Value,
    windows: Sequence[Window],
    groups: int = 1,
    tuning: Tuning = DEFAULT_TUNING,
) -> Value:
    return Convolution(tuple(windows), groups, tuning)(data, _fixed(weight))


def convolve_transposed(
    data: Value,
    weight: Value,
    windows: Sequence[Window],
    groups: int,
    spatial: Sequence[Dim],
    tuning: Tuning = DEFAULT_TUNING,
) -> Value:
    transposed = TransposedConvolution(tuple(windows), groups, tuning, tuple(spatial))
    return transposed(data, _fixed(weight))
