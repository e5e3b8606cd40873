"""Weights that are in memory once: as they were read, or else as they were packed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet._support import forking
from glassnet.graph.dtypes import Tensor
from glassnet.runtime import system
from glassnet.runtime.memory.storage import Storage

SMALLEST = 2**16

lock = forking.lock()
"""Held while anything is prepared from a storage, or one gives up its pages or gets them back."""


class Expendable(Storage):
    """Host memory that gives up its pages while a rearranged copy can stand in for them.

    That lasts until anything but a recipe asks for its `block`, and so for its elements.
    """

    def __init__(self, filled: Storage) -> None:
        """It takes over the memory of `filled`, which nobody else may use."""
        super().__init__(filled.nbytes, filled.device, (filled.block, filled.address))
        self._is_absent = self.is_claimed = False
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
        self._block, self._is_absent, self.is_claimed, self._refill = block, False, True, None

    def restore(self) -> None:
        """Have the elements at `address`, until the next `release`."""
        if self._is_absent and self._refill:
            self._refill(self._block)
            self._is_absent = False

    def release(self, refill: Callable[[Tensor], None] | None) -> None:
        """Give up the pages, if `refill`, or one that was given earlier, can write them again."""
        if not self.is_claimed and self.nbytes >= SMALLEST and (refill := self._refill or refill):
            self._refill, self._is_absent = refill, True
            system.discard(self.address, self.nbytes)
