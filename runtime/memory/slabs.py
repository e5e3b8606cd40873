"""Many weights in few blocks, which the system can give huge pages."""

from __future__ import annotations

from glassnet.codegen.target import ALIGNMENT
from glassnet.runtime import system
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Storage

SLAB_BYTES = 2**25
"""So much stays allocated for as long as any part of it is in use."""
MOST_VACANT_BYTES = 2**23


class Slabs:
    """Hands out about `total` bytes. Only the host's are worth keeping together.

    The system clears each new page, which takes longer than packing weights into it. So the memory
    that one weight has left serves the next.
    """

    def __init__(self, total: int, device: Device = HOST) -> None:
        self._left, self.device = total, device
        self._slab, self._used = Storage(0), 0
        self._vacant: list[Storage] = []

    def take(self, nbytes: int) -> Storage:
        room = _room(nbytes)
        self._left -= nbytes
        if fitting := [each for each in self._vacant if each.nbytes >= room]:
            self._vacant.remove(found := min(fitting, key=lambda each: each.nbytes))
            self._vacant.append(found.part(room, found.nbytes - room))
            return found.part(0, nbytes)
        if self._used + room > self._slab.nbytes:
            if nbytes >= SLAB_BYTES // 2 or self._left <= 0 or self.device is not HOST:
                return Storage(nbytes, self.device)
            self._slab, self._used = Storage(min(room + self._left + 2**12, SLAB_BYTES)), 0
        self._used += room
        return self._slab.part(self._used - room, nbytes)

    def reuse(self, left: Storage) -> None:
        """Take over host memory that nothing uses any more. `trim` must follow in the end."""
        for other in self._vacant.copy():
            first, second = sorted((left, other), key=lambda each: each.address)
            if _are_neighbours(first, second):
                self._vacant.remove(other)
                left = _joined(first, second)
        self.trim(MOST_VACANT_BYTES - left.nbytes)
        self._vacant.append(left)

    def trim(self, most: int = 0) -> None:
        """Give the system the pages that have been vacant longest."""
        while self._vacant and sum(each.nbytes + 1 for each in self._vacant) > most:
            oldest = self._vacant.pop(0)
            system.discard(oldest.address, oldest.nbytes)


def _room(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def _are_neighbours(first: Storage, second: Storage) -> bool:
    is_one_slab = first.block.base is second.block.base
    return is_one_slab and first.address + _room(first.nbytes) == second.address


def _joined(first: Storage, second: Storage) -> Storage:
    slab, nbytes = first.block.base, _room(first.nbytes) + second.nbytes
    block = slab[first.address - slab.ctypes.data :][:nbytes]
    return Storage(nbytes, HOST, (block, first.address))
