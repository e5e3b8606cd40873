"""Weights of 2, 4 or 8 bits, with a scale for each block of a row."""

from __future__ import annotations

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators import indexing
from glassnet._onnx.importing.operators.fused import plus
from glassnet._onnx.importing.operators.quantization import decoded, dequantize
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet.graph.dtypes import UINT8, is_real
from glassnet.graph.primitives import normalize_axis


def _unpacked(x: Tensor, bits: int, length: int) -> Tensor:
    return emit("_onnx_unpack", x, bits=bits, length=length, dtype=UINT8)


@converts("com.microsoft.MatMulNBits")
def matmul(
    a: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """`accuracy_level` only allows `a` to be rounded, which it never is here."""
    if groups or weight_prepacked:
        raise unsupported("g_idx" if groups else "weight_prepacked")
    if codes.dtype != UINT8:
        raise unsupported(f"a weight of {codes.dtype}")
    blocks = -(-K // block_size)
    if zeros and not is_real(zeros.dtype):
        zeros = _unpacked(f.reshape(zeros, [N, -1]), bits, blocks)
    weight = decoded(codes, f.reshape(scales, [N, blocks]), zeros, bits, block_size, K)
    product = f.matmul(f.widen(a), f.transpose(weight, 1, 0))
    return plus(product, bias and f.widen(bias)).astype(a.dtype)


@converts("com.microsoft.GatherBlockQuantized")
def gather(
    x: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the chosen rows are decoded. An index that is out of range chooses zeros."""
    chosen, blocked = (normalize_axis(each, x.ndim) for each in (gather_axis, quantize_axis))
    is_packed, count = not x.has_four_bits, x.size(chosen, "the table's shape")
    if chosen or not blocked or (is_packed and blocked != x.ndim - 1):
        raise unsupported("a choice that is not of rows, or blocks that do not lie along them,")
    rows, factors = indexing.gather(x, indices), indexing.gather(scales, indices)
    zeros = zeros and indexing.gather(zeros, indices)
    if is_packed:
        rows = _unpacked(rows, bits, x.size(-1, "the table's shape") * 8 // bits)
        blocks = scales.size(-1, "the scales' shape")
        zeros = _unpacked(zeros, bits, blocks) if zeros else scalar(2 ** (bits - 1), UINT8)
    result = dequantize(rows, factors, zeros, axis=blocked - x.ndim, block_size=block_size)
    is_inside = (indices >= -count) & (indices < count)
    return f.where(f.unsqueeze(is_inside, *range(indices.ndim, result.ndim)), result, 0)
