"""Linear quantization to 8 bits. Products are exact, in 32-bit integers, and no faster for it."""

from __future__ import annotations

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts
from glassnet._onnx.importing.tensors import Tensor, emit
from glassnet.graph.dtypes import INT32, UINT8, extremes
from glassnet.graph.primitives import normalize_axis

from .windows import Ints, convolution


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Values for the whole of `x`, for each position along `axis`, or for each block of it."""
    if block_size:
        axis = normalize_axis(axis, x.ndim)
        return emit("_onnx_gather", values, f.iota(x.axes[axis]) / block_size, axis=axis)
    if values.shape == (1,):
        return f.squeeze(values, 0)
    return f.along(values, axis, x.ndim) if values.ndim == 1 else values


def _unless_zero(zero: Tensor | None) -> Tensor | None:
    """Symmetric weights come with zero points of 0, which are worth building on."""
    if zero and zero.contents is not None and not zero.contents.any():
        zero.elements("the zero point")
        return None
    return zero


def _centered(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    wide, zero = x.astype(INT32), _unless_zero(zero)
    return wide if zero is None else wide - _spread(zero.astype(INT32), x, axis, block_size)


@converts("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    """`saturate` only concerns 8-bit reals, which are refused."""
    dtype = dtype_of(output_dtype) if output_dtype else zero.dtype if zero else UINT8
    real = dtype_of(precision) if precision else scale.dtype
    quotient = x.astype(real) / _spread(scale.astype(real), x, axis, block_size)
    steps = emit("_onnx_round", f.widen(quotient))
    if zero := _unless_zero(zero):
        steps += _spread(zero.astype(steps.dtype), x, axis, block_size)
    return f.clip(steps, *extremes(dtype)).astype(dtype)


@converts("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    factor = _spread(f.widen(scale), x, axis, block_size)
    result = _centered(x, zero, axis, block_size).astype(factor.dtype) * factor
    return result.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@converts("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return f.matmul(_centered(a, a_zero, -2), _centered(b, b_zero, -1))


@converts("ConvInteger")
def integer_convolution(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    return convolution(
        _centered(x, x_zero, 1), _centered(weight, weight_zero, 0), auto_pad=auto_pad,
        dilations=dilations, group=group, kernel_shape=kernel_shape, pads=pads, strides=strides,
    )  # fmt: skip


def _requantized(total: Tensor, factor: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """Integer sums, each worth `factor`, in steps of `scale` from `zero`."""
    ratio = factor / f.widen(scale)
    steps = emit("_onnx_round", total.astype(ratio.dtype) * ratio) + zero.astype(ratio.dtype)
    return f.clip(steps, *extremes(zero.dtype)).astype(zero.dtype)


@converts("QLinearMatMul")
def quantized_matmul(*inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    factor = _spread(f.widen(a_scale), a, -2) * f.widen(b_scale)
    return _requantized(integer_matmul(a, b, a_zero, b_zero), factor, scale, zero)


@converts("QLinearConv")
def quantized_convolution(
    *inputs: Tensor,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, scale, zero, *bias = inputs
    total = convolution(
        _centered(x, x_zero, 1), _centered(weight, weight_zero, 0), *bias, auto_pad=auto_pad,
        dilations=dilations, group=group, kernel_shape=kernel_shape, pads=pads, strides=strides,
    )  # fmt: skip
    return _requantized(total, x_scale * _spread(weight_scale, total, 1), scale, zero)
