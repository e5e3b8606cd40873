"""Linear quantization to 8 bits. A pass finds the products among what these write out."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import formula
from glassnet._onnx.importing.tensors import Tensor, combine, emit
from glassnet.graph.dtypes import INT8, INT32, INT64, UINT8, extremes
from glassnet.graph.passes.quantized import DEEPEST
from glassnet.graph.primitives import normalize_axis

from .windows import convolution


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Values for the whole of `x`, for each position along `axis`, or for each block of it."""
    if block_size and values.ndim:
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


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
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
    if zero and zero.has_four_bits:
        raise unsupported("quantizing to 4 bits")
    dtype = dtype_of(output_dtype) if output_dtype else zero.dtype if zero else UINT8
    real = dtype_of(precision) if precision else scale.dtype
    quotient = x.astype(real) / _spread(scale.astype(real), x, axis, block_size)
    steps = emit("_onnx_round", f.widen(quotient))
    if zero := _unless_zero(zero):
        steps += _spread(zero.astype(steps.dtype), x, axis, block_size)
    return f.clip(steps, *extremes(dtype)).astype(dtype)


@converts("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> list[Tensor]:
    """The rows' extremes are taken first, which threads share and a normalisation fuses with."""

    def extreme(op: str) -> Tensor:
        of_rows = f.reduce(op, x, range(x.ndim)[-1:])
        return f.reduce(op, combine(f"broadcast_{op}imum", of_rows, 0), range(x.ndim), False)

    lowest, highest = extreme("min"), extreme("max")
    scale = f.where(highest.equals(lowest), 1, (highest - lowest) / 255)
    zero = emit("_onnx_round", f.clip(0 - lowest / scale, 0, 255)).astype(UINT8)
    return [quantize(x, scale, zero), scale, zero]


def decoded(
    codes: Tensor, scales: Tensor, zeros: Tensor | None, bits: int, block_size: int, columns: int
) -> Tensor:
    """A matrix of blocks, which a product reads as it is stored."""
    wide = f.widen(scales)
    inputs = [codes, wide, *([zeros.astype(wide.dtype)] if zeros else [])]
    form = {"bits": bits, "block_size": block_size, "columns": columns, "has_zeros": bool(zeros)}
    return emit("_onnx_decode_blocks", *inputs, **form)


def _in_blocks(x: Tensor, scale: Tensor, zero: Tensor | None, block_size: int) -> Tensor:
    """`dequantize`, for a matrix with blocks along its rows."""
    bits, columns = 4 if x.has_four_bits else 8, x.size(1, "the matrix's shape")
    shift, zero = 2 ** (bits - 1) * (x.dtype == INT8), _unless_zero(zero)
    codes = f.pad_end(x.astype(INT32) + shift, 1, -(-columns // block_size) * block_size)
    if bits == 4:
        codes = f.part(codes, 1, 0, f.END, 2) + f.part(codes, 1, 1, f.END, 2) * 16
    zeros = zero.astype(INT32) + shift if zero else None if shift else emit("zeros_like", scale)
    return decoded(codes.astype(UINT8), scale, zeros, bits, block_size, columns)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    is_matrix = x.ndim == scale.ndim == 2 and x.dtype in (INT8, UINT8) and None not in x.shape
    if is_matrix and block_size and block_size % 8 == 0:
        order = (0, 1) if normalize_axis(axis, 2) else (1, 0)
        rows, scales = f.transpose(x, *order), f.transpose(scale, *order)
        result = _in_blocks(rows, scales, zero and f.transpose(zero, *order), block_size)
        result = f.transpose(result, *order)
    else:
        factor = _spread(f.widen(scale), x, axis, block_size)
        result = _centered(x, zero, axis, block_size).astype(factor.dtype) * factor
    return result.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


def _matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    """The exact sums: in int32 where that cannot overflow, and else in int64."""
    left, right = _centered(a, a_zero, -2), _centered(b, b_zero, -1)
    down = max(b.ndim - 2, 0)
    if (depth := a.shape[-1] or b.shape[down]) is None:
        is_shallow = formula("({} < {})", a.axes[-1], DEEPEST + 1)
        reason = f"a sum of more than {DEEPEST} products could overflow int32"
        return f.expecting(f.matmul(left, right), is_shallow, 1, reason)
    if depth <= DEEPEST:
        return f.matmul(left, right)
    bounds = itertools.pairwise([*range(0, depth, DEEPEST // 64 * 64), depth])
    parts = (f.matmul(f.part(left, -1, *each), f.part(right, down, *each)) for each in bounds)
    return functools.reduce(Tensor.__add__, (part.astype(INT64) for part in parts))


def _convolution(
    x: Tensor, weight: Tensor, x_zero: Tensor | None, weight_zero: Tensor | None, **geometry: Any
) -> Tensor:
    """The exact sums, like those of `_matmul`."""
    depth = math.prod(size or DEEPEST for size in weight.shape[1:])
    factors = _centered(x, x_zero, 1), _centered(weight, weight_zero, 0)
    left, right = (each.astype(INT32 if depth <= DEEPEST else INT64) for each in factors)
    return convolution(left, right, **geometry)


def _as_int32(sums: Tensor) -> Tensor:
    return sums if sums.dtype == INT32 else emit("_onnx_as_int32", sums)


@converts("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return _as_int32(_matmul(a, b, a_zero, b_zero))


@converts("ConvInteger")
def integer_convolution(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **geometry: Any,
) -> Tensor:
    return _as_int32(_convolution(x, weight, x_zero, weight_zero, **geometry))


def scaled_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None, factor: Tensor
) -> Tensor:
    return _matmul(a, b, a_zero, b_zero).astype(factor.dtype) * factor


def _requantized(steps: Tensor, zero: Tensor) -> Tensor:
    rounded = emit("_onnx_round", steps) + zero.astype(steps.dtype)
    return f.clip(rounded, *extremes(zero.dtype)).astype(zero.dtype)


@converts("QLinearMatMul")
def quantized_matmul(*inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    factor = _spread(f.widen(a_scale), a, -2) * f.widen(b_scale) / f.widen(scale)
    return _requantized(scaled_matmul(a, b, a_zero, b_zero, factor), zero)


@converts("QLinearConv")
def quantized_convolution(*inputs: Tensor, **geometry: Any) -> Tensor:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, scale, zero, *bias = inputs
    total = _convolution(x, weight, x_zero, weight_zero, **geometry).astype(scale.dtype)
    if bias:
        total += f.along(bias[0].astype(scale.dtype), 1, total.ndim)
    return _requantized(total * (x_scale * _spread(weight_scale, total, 1) / scale), zero)
