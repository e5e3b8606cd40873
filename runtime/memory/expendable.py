"""Weights that are in memory once: as they were read, or else as they were packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet._support import forking
from glassnet.graph.dtypes import Tensor
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Storage

SMALLEST = 2**16

lock = forking.lock()
"""Held while anything is prepared from a storage, or one gives up its memory or gets new."""


class Expendable(Storage):
    """Host memory that is given up while a rearranged copy can stand in for them.

    That lasts until anything but a recipe asks for its `block`, and so for its elements.
    """

    def __init__(self, filled: Storage) -> None:
        """It takes over the memory of `filled`, which nobody else may use."""
        super().__init__(filled.nbytes, filled.device, (filled.block, filled.address))
        self.is_claimed = False
        self._refill: Callable[[Tensor], None] | None = None
        self.seal()

    @property
    def block(self) -> Any:
        if not self.is_claimed:
            with lock:
                self.restore()
                self.is_claimed, self._refill = True, None
        return self._block

    @block.setter
    def block(self, block: Any) -> None:
        self._block, self.is_claimed, self._refill = block, True, None

    def restore(self) -> None:
        """Have the elements at `address`, until the next `release`."""
        if self._block is None and self._refill:
            block, address = HOST.allocate(self.nbytes)
            self._refill(block)
            self._block, self.address = block, address

    def release(self, refill: Callable[[Tensor], None] | None, heir: Slabs) -> None:
        """Give up the memory, if `refill`, or one that was given earlier, can write it again."""
        is_free = not self.is_claimed and self._block is not None and self.nbytes >= SMALLEST
        if is_free and (refill := self._refill or refill):
            left = Storage(self.nbytes, HOST, (self._block, self.address))
            self._refill, self._block, self.address = refill, None, -self.nbytes  # overlaps nothing
            heir.reuse(left)
