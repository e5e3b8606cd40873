"""Many weights in few blocks, which the system can give huge pages."""

from __future__ import annotations

from glassnet.codegen.target import ALIGNMENT
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Storage

SLAB_BYTES = 2**25
"""So much stays allocated for as long as any part of it is in use."""


class Slabs:
    """Hands out about `total` bytes. Only the host's are worth keeping together."""

    def __init__(self, total: int, device: Device = HOST) -> None:
        self._left, self.device = total, device
        self._slab, self._used = Storage(0), 0

    def take(self, nbytes: int) -> Storage:
        room = -(-nbytes // ALIGNMENT) * ALIGNMENT
        self._left -= nbytes
        if self._used + room > self._slab.nbytes:
            if nbytes >= SLAB_BYTES // 2 or self._left <= 0 or self.device is not HOST:
                return Storage(nbytes, self.device)
            self._slab, self._used = Storage(min(room + self._left + 2**12, SLAB_BYTES)), 0
        self._used += room
        return self._slab.part(self._used - room, nbytes)
