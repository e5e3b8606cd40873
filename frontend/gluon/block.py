"""The base classes of layers and models."""

from ._block import Block as Block
from ._hybrid import HybridBlock as HybridBlock

__all__ = ["Block", "HybridBlock"]
