"""Guards for the arrays that a backward pass will read, against writes in the meantime."""

from __future__ import annotations

import hashlib

from glassnet.runtime.memory.storage import Array


class Witness:
    """Tells whether `array` still has the elements that it had when this was made.

    A write to a storage need not touch an array that is only a part of it. So just before the first
    one, the witness of such an array takes a digest of the elements.
    """

    __slots__ = ("__weakref__", "_digest", "_last_write", "array")

    def __init__(self, array: Array) -> None:
        storage = array.storage
        self.array, self._last_write = array, storage.last_write
        self._digest: bytes | None = None
        if array.nbytes < storage.nbytes:
            storage.announce_to(self)

    def before_write(self) -> None:
        if self.array.storage.last_write == self._last_write:
            self._digest = _digest_of(self.array)

    def saw_change(self) -> bool:
        if self.array.storage.last_write == self._last_write:
            return False
        return self._digest is None or self._digest != _digest_of(self.array)


class Keeper(Witness):
    """A witness that sees no change, because it moves to a copy just before the first write."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        array.storage.announce_to(self)

    def before_write(self) -> None:
        self.array = self.array.copy()
        self._last_write = self.array.storage.last_write


def _digest_of(array: Array) -> bytes:
    return hashlib.sha1(array.read().data, usedforsecurity=False).digest()
