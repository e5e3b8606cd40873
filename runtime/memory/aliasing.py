"""Arrays that are written while something else still reads them, in one call or before backward."""

from __future__ import annotations

import bisect
import hashlib
import operator
from collections.abc import Sequence

from glassnet._support.errors import MXNetError
from glassnet.runtime.memory.storage import Array

InPlace = tuple[tuple[int, int], ...]
"""Pairs of an output and the input that is the very same array."""

_address_of, _is_borrowed = operator.attrgetter("address"), operator.attrgetter("is_borrowed")


def find_in_place(inputs: Sequence[Array], outputs: Sequence[Array]) -> InPlace:
    _make_writable(outputs)
    positions = {(array.address, array.shape, array.dtype): i for i, array in enumerate(inputs)}
    found = (positions.get((array.address, array.shape, array.dtype)) for array in outputs)
    return tuple((output, input) for output, input in enumerate(found) if input is not None)


def may_overlap(inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """A quick test that misses no input which shares memory with an output."""
    written = {array.storage for array in outputs}
    for array in inputs:
        if array.storage in written or array.storage.is_borrowed:
            return True
    return any(map(_is_borrowed, written))


def separated(
    inputs: Sequence[Array], updated: Sequence[int], results: Sequence[Array]
) -> Sequence[Array]:
    """`inputs`, with a copy in place of each one that would be overwritten while it is read."""
    storages = {array.storage for array in (*inputs, *results)}
    if len(storages) == len(inputs) + len(results) and not any(map(_is_borrowed, storages)):
        return inputs
    targets = (*results, *(inputs[index] for index in updated))
    written = [array for array in targets if array.nbytes]
    _make_writable(written)
    written.sort(key=_address_of)
    if any(map(Array.overlaps, written, written[1:])):
        raise MXNetError("two results would be written to the same memory")
    starts, own = list(map(_address_of, written)), set(updated)

    def is_overwritten(array: Array) -> bool:
        before_its_end = bisect.bisect_left(starts, array.address + array.nbytes)
        return before_its_end > 0 and array.overlaps(written[before_its_end - 1])

    return [
        array.copy() if index not in own and is_overwritten(array) else array
        for index, array in enumerate(inputs)
    ]


def _make_writable(arrays: Sequence[Array]) -> None:
    """Until then, an array may have the address of a copy of itself."""
    for array in arrays:
        array.storage.make_writable()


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
