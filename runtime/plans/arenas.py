"""Scratch memory. Plans that do not run at the same time use the same."""

from __future__ import annotations

import threading
import weakref

from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Storage


class Arena:
    """As large as the largest need of the workspaces that have it. One runs in it at a time."""

    def __init__(self, device: Device) -> None:
        self.device, self.storage, self.lock = device, Storage(0), threading.Lock()
        self._needs: dict[int, int] = {}

    @staticmethod
    def locked(device: Device) -> Arena:
        """A shared one in which nothing runs."""
        for reference in _shared.copy():
            arena = reference()
            if arena and arena.device is device and arena.lock.acquire(blocking=False):
                return arena
        (arena := Arena(device)).lock.acquire()
        _shared.append(weakref.ref(arena, _shared.remove))
        return arena

    def fit(self, user: int, needed: int) -> None:
        """The caller has the lock."""
        self._needs[user] = needed
        if needed > self.storage.nbytes or self._is_too_large(needed):
            self.storage = Storage(0)  # before there is a new one
            self.storage = Storage(needed + min(needed // 8, 2**26), self.device)

    def leave(self, user: int) -> None:
        self._needs.pop(user, None)
        if self._is_too_large(0) and self.lock.acquire(blocking=False):
            self.storage = Storage(0)
            self.lock.release()

    def _is_too_large(self, needed: int) -> bool:
        least = (self.storage.nbytes - 2**24) // 4
        return needed < least and max(self._needs.copy().values(), default=0) < least


_shared: list[weakref.ref[Arena]] = []
