"""The base classes of layers and models."""

from ._block import Block as Block
from ._for_libraries import _flatten as _flatten
from ._for_libraries import _regroup as _regroup
from ._hybrid import HybridBlock as HybridBlock
from ._symbol_block import SymbolBlock as SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
