"""Follows how much memory is in use on each device."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterator

from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Storage
from glassnet.runtime.watching.timing import now

CATEGORY = "Device Storage"


class Usage:
    """Of the blocks that it was told of: arrays, arenas and prepared weights."""

    def __init__(self) -> None:
        self._bytes = collections.Counter[Device]()
        self._changes = collections.deque[tuple[Device, int, int]]()
        """A block may be freed in the middle of anything, so that only leaves a note here."""

    def add(self, storage: Storage) -> None:
        self._note(storage.device, storage.nbytes)
        # The host's storages may share a block, or have parts of one.
        owner = storage.block.base if storage.device is HOST else storage
        weakref.finalize(owner, self._note, storage.device, -storage.nbytes).atexit = False

    def _note(self, device: Device, change: int) -> None:
        self._changes.append((device, change, now()))

    def levels(self) -> Iterator[tuple[str, int, int]]:
        """For each change since the last call: MXNet's name of the device, its bytes, the time."""
        while self._changes:
            device, change, time = self._changes.popleft()
            self._bytes[device] += change
            name = "cpu/0" if device is HOST else str(device).replace("(", "/").rstrip(")")
            yield f"Memory: {name}", self._bytes[device], time
