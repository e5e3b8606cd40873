"""Lets products read a matrix of blocks as it is stored, in place of a decoded copy."""

from __future__ import annotations

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import contains, rewrite
from glassnet.graph.primitives.blocks import BlockMatMul, Decoded
from glassnet.graph.primitives.contraction import MatMul
from glassnet.graph.primitives.views import Reshape, Transpose


def multiply_blocks(graph: Graph) -> Graph:
    """It comes before simplification, which drops the marks that it goes by."""
    return rewrite(graph, _on_blocks) if contains(graph, (Decoded,)) else graph


def _on_blocks(value: Value) -> Value | None:
    if not isinstance(value.primitive, MatMul) or value.dtype != FLOAT32:
        return None
    (left, right), is_transposed = value.operands, False
    while isinstance(right.primitive, (Reshape, Transpose)) and right.ndim == 2:
        if isinstance(right.primitive, Reshape) and right.shape != right.operands[0].shape:
            return None
        is_transposed ^= right.primitive == Transpose((1, 0))
        (right,) = right.operands
    if not (isinstance(right.primitive, Decoded) and is_transposed):
        return None
    blocks, (_, *encoded) = right.primitive.blocks, right.operands
    if blocks.size * blocks.bits % 32:
        return None  # a word of codes must lie in one block
    missing = encoded[1].shape[1] * blocks.size - left.shape[-1]
    return BlockMatMul(blocks)(p.pad(left, -1, 0, missing), *encoded)
