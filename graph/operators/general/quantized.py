"""Integers of less than a byte, matrices that are stored as such, and sums that must fit."""

from __future__ import annotations

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT8, INT32, UINT8, DType, Tensor, extremes
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Index, operator
from glassnet.graph.primitives.blocks import Blocks, decode, unpacked


def _as_bytes(packed: Value, bits: int) -> Value:
    if bits not in (2, 4, 8):
        raise MXNetError(f"integers of {bits} bits are unsupported; 2, 4 and 8 are")
    sizes.require_at_least(packed.ndim, 1, "packed integers need an axis")
    return packed.astype(UINT8)


@operator("_onnx_unpack")
def unpack(data: Value, *, bits: int, length: int, dtype: DType) -> Value:
    """The first `length` integers of so many `bits` along the last axis, as int8 or uint8.

    A byte's lowest bits come first.
    """
    fields = unpacked(_as_bytes(data, bits), bits)
    sizes.require_at_least(fields.shape[-1], length, "there are only {} integers")
    fields = p.narrow(fields, -1, 0, length)
    if dtype == INT8 and bits < 8:
        fields = p.where(fields < 2 ** (bits - 1), fields, fields + (256 - 2**bits))
    return fields.astype(dtype)


@operator("_onnx_decode_blocks", optional={"zeros": lambda has_zeros: has_zeros})
def decode_blocks(
    codes: Index,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int,
    block_size: int,
    columns: int,
    has_zeros: bool = False,
) -> Value:
    """The matrix `(codes - zeros) * scales`, whose rows have a scale for each block of columns.

    The codes are unsigned, and packed as for `_onnx_unpack`. By default their middle is zero.
    """
    codes = _as_bytes(codes, bits)
    if scales.ndim != 2 or block_size < 1 or block_size * bits % 8:
        raise MXNetError("it needs a matrix of scales, and blocks of whole bytes")
    rows, blocks = scales.shape
    sizes.require_equal(blocks, dims.ceil_div(columns, block_size), "there are {} blocks, not {}")
    encoded = [codes.reshape(rows, blocks * (block_size * bits // 8)), scales]
    encoded += [] if zeros is None else [zeros.reshape(rows, blocks)]
    return decode(Blocks(bits, block_size), columns, *encoded)


@operator("_onnx_as_int32", output_types=lambda: [INT32])
def as_int32(data: Value) -> Value:
    """The integers in `data`. It is an error if one does not fit in 32 bits."""
    return p.host_call(_checked_sums, [data], [Type(data.shape, INT32)])[0]


def _checked_sums(sums: Tensor) -> list[Tensor]:
    lowest, highest = extremes(INT32)
    if (beyond := sums[(sums < lowest) | (sums > highest)]).size:
        raise MXNetError(f"the sum {beyond[0]} does not fit in int32")
    return [sums]
