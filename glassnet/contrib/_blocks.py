"""From a hybrid block to a symbol with parameters and back, for what converts whole models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from glassnet._support.errors import BlockError
from glassnet.context import _Spec
from glassnet.gluon import HybridBlock, SymbolBlock
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol
from glassnet.symbol._passes import Model


def model_of(block: HybridBlock) -> tuple[list[Symbol], Model]:
    """The inputs of the graph that `block` ran last, and that graph with its parameters."""
    if not isinstance(block, HybridBlock):
        raise BlockError(f"a HybridBlock is needed, not {type(block).__name__}")
    if (trace := block._latest) is None:
        raise BlockError("the block has no graph yet: call hybridize(), and run it once")
    symbol = trace.current()
    states = set(symbol.list_auxiliary_states())
    values = {each.name: each._reduce() for each in trace.parameters}
    args = {name: value for name, value in values.items() if name not in states}
    aux = {name: value for name, value in values.items() if name in states}
    return trace.inputs, (symbol, args, aux)


def block_of(
    symbol: Symbol, inputs: Sequence[Symbol], values: Mapping[str, NDArray], ctx: _Spec
) -> SymbolBlock:
    """One with copies of `values`, in their own dtypes."""
    block = SymbolBlock(symbol, inputs)
    block.params.load_dict(values, ctx, cast_dtype=True, dtype_source="saved")
    return block
