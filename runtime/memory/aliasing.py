"""Makes a call safe whose arrays share memory."""

from __future__ import annotations

import bisect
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
