"""Weights that are in memory once: as they were read, or else as they were packed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from glassnet._support import forking
from glassnet.graph.dtypes import Tensor
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array, Storage, sharing

SMALLEST = 2**16

lock = forking.lock()
"""Held while anything is prepared from a storage, or one gives up its memory or gets new."""


class Original:
    """Host memory as it was filled. It is given up while a rearranged copy can stand in for it.

    That lasts until it is claimed, as it is when anything but a recipe asks for the elements.
    """

    def __init__(self, filled: Storage) -> None:
        """It takes over the memory of `filled`, which nobody else may use."""
        self.block, self.address, self.nbytes = filled.block, filled.address, filled.nbytes
        self.identity, self.is_claimed = object(), False
        self._refill: Callable[[Tensor], None] | None = None

    def claimed(self) -> Original:
        if not self.is_claimed:
            with lock:
                self.restore()
                self.is_claimed, self._refill = True, None
        return self

    def restore(self) -> None:
        """Have the elements at `address`, until the next `release`."""
        if self.block is None and self._refill:
            block, address = HOST.allocate(self.nbytes)
            self._refill(block)
            self.block, self.address = block, address

    def release(self, refill: Callable[[Tensor], None] | None, heir: Slabs) -> None:
        """Give up the memory, if `refill`, or one that was given earlier, can write it again."""
        is_free = not self.is_claimed and self.block is not None and self.nbytes >= SMALLEST
        if is_free and (refill := self._refill or refill):
            left = Storage(self.nbytes, HOST, (self.block, self.address))
            self._refill, self.block, self.address = refill, None, 0
            heir.reuse(left)


class Expendable(Storage):
    """A storage on an `Original`. Its twins stay on the same one until they are written."""

    def __init__(self, filled: Storage) -> None:
        self.nbytes, self.device, self.original = filled.nbytes, HOST, Original(filled)
        self.touch()
        self.seal()

    @property
    def block(self) -> Any:
        return self.original.claimed().block

    @property
    def address(self) -> int:  # type: ignore[override]
        return self.original.claimed().address

    @property
    def identity(self) -> Hashable:
        return self.original.identity

    def twin(self) -> Storage | None:
        with sharing:
            if self.original.is_claimed or not self._is_sealed:
                return None
            twin = object.__new__(Expendable)
            twin.nbytes, twin.device, twin.original = self.nbytes, HOST, self.original
            twin._version = twin.last_write = self._version
            twin._is_sealed = twin.is_shared = self.is_shared = True
            return twin

    def _move_to(self, block: Any, address: int) -> None:
        self.original = Original(Storage(self.nbytes, HOST, (block, address))).claimed()


def made_expendable(array: Array) -> Array:
    """For one that has just been read, and that nothing else uses."""
    return Array(array.shape, array.dtype, Expendable(array.storage), array.offset)
