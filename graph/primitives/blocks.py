"""Matrices of small integers, in which each block of a row has a scale of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, FLOAT64, UINT8, Tensor
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.sources import constant
from glassnet.graph.primitives.views import expand_dims, narrow, reshape


class Blocks(NamedTuple):
    """A format: so many `bits` to a code, the first in a byte's lowest, and codes to a block.

    A matrix is its codes `(rows, bytes)`, its scales `(rows, blocks)`, and perhaps as many zero
    points. An element is `(code - zero) * scale`.
    """

    bits: int
    size: int

    @property
    def middle(self) -> int:
        """The zero point, where none are given."""
        return 1 << self.bits - 1

    def decoded(self, codes: Value, scales: Value, zeros: Value | None = None) -> Value:
        rows, blocks = scales.shape
        fields = unpacked(codes, self.bits).astype(scales.dtype).reshape(rows, blocks, self.size)
        centred = fields - (self.middle if zeros is None else expand_dims(zeros, 2))
        return reshape(centred * expand_dims(scales, 2), (rows, blocks * self.size))


def unpacked(packed: Value, bits: int) -> Value:
    """The fields of so many `bits` in the bytes along the last axis."""
    if bits == 8:
        return packed
    units = constant([2**shift for shift in range(0, 8, bits)], UINT8)
    fields = expand_dims(packed, -1) / units & 2**bits - 1
    return reshape(fields, (*packed.shape[:-1], packed.shape[-1] * (8 // bits)))


class Decoded(Primitive):
    """Its first operand. It tells passes that this is the matrix which the others encode."""

    blocks: Blocks

    def result_type(self, *operands: Value) -> Type:
        return operands[0].type

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return operands[0]

    def derivative(self, result: Value, gradient: Value, position: int) -> Value | None:
        return None if position else gradient


def decode(blocks: Blocks, columns: Dim, *encoded: Value) -> Value:
    """The first `columns` of a matrix."""
    return Decoded(blocks)(narrow(blocks.decoded(*encoded), 1, 0, columns), *encoded)


class BlockMatMul(Primitive):
    """`(..., K) @ matrix.T` in float32. The other operands encode that matrix, `(N, K)`."""

    blocks: Blocks

    has_epilogue = is_product = True

    def result_type(self, *operands: Value) -> Type:
        left, _, scales, *_ = operands
        depth = scales.shape[1] * self.blocks.size
        sizes.require_equal(left.shape[-1], depth, "cannot multiply {} columns by {} rows")
        return Type((*left.shape[:-1], scales.shape[0]), FLOAT32)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (left, codes, scales, *zeros), (bits, length) = operands, self.blocks
        fields = codes[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & 2**bits - 1
        centred = fields.reshape(*scales.shape, length).astype(scales.dtype)
        centred -= zeros[0][..., None] if zeros else self.blocks.middle
        matrix = (centred * scales[..., None]).reshape(len(scales), left.shape[-1])
        return np.asarray(left.astype(FLOAT64) @ matrix.T, left.dtype)

    def flops(self, result: Value) -> Dim:
        return 2 * result.size * result.operands[0].shape[-1]

    def algorithm(self, result: Value) -> str:
        return f"{self.blocks.bits}-bit matmul"
