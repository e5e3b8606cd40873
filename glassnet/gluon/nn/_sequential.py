"""Blocks that run their children one after another."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from glassnet.gluon.block import Block, HybridBlock

from ._arguments import Tensor


class Stack(Block):
    """A block whose children form a list."""

    def add(self, *blocks: Block) -> None:
        """Append `blocks`."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """A child, or for a slice a block like this one that shares those children."""
        if not isinstance(key, slice):
            return list(self)[key]
        part = self._emptied()
        part.add(*list(self)[key])
        return part

    def _emptied(self) -> Stack:
        return type(self)(prefix=self.prefix)

    def _chain(self, *values: Tensor) -> Tensor:
        """Several results of one child are the arguments of the next."""
        result = values[0] if len(values) == 1 else values
        for child in self._children.values():
            result = child(*values)
            values = tuple(result) if isinstance(result, (list, tuple)) else (result,)
        return result

    def __repr__(self) -> str:
        entries = (f"({key}): {child!r}" for key, child in self._children.items())
        body = "\n".join("  " + entry.replace("\n", "\n  ") for entry in entries)
        return f"{type(self).__name__}(\n{body}\n)"


class Sequential(Stack):
    """Feeds each child the result of the one before. `hybridize` compiles each child alone."""

    _only_chains = True

    def forward(self, x: Tensor, *args: Tensor) -> Tensor:
        return self._chain(x, *args)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and len(self) and all(isinstance(child, HybridBlock) for child in self):
            message = f"{self.name} compiles each child alone; a HybridSequential would fuse them"
            warnings.warn(message, stacklevel=2)
        super().hybridize(active, **kwargs)


class HybridSequential(Stack, HybridBlock):
    """Feeds each child the result of the one before. `hybridize` compiles them as one graph."""

    _only_chains = True

    def hybrid_forward(self, F: Any, x: Tensor, *args: Tensor) -> Tensor:
        return self._chain(x, *args)
