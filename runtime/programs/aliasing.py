"""Makes a call safe whose arrays share memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from glassnet.graph.errors import MXNetError
from glassnet.runtime.storage import Array, Storage

InPlace = tuple[tuple[int, int], ...]
"""Pairs of an output and the input that is the very same array."""


def find_in_place(inputs: Sequence[Array], outputs: Sequence[Array]) -> InPlace:
    positions = {(array.address, array.shape, array.dtype): i for i, array in enumerate(inputs)}
    found = (positions.get((array.address, array.shape, array.dtype)) for array in outputs)
    return tuple((output, input) for output, input in enumerate(found) if input is not None)


def separated(
    inputs: Sequence[Array], updated: Sequence[int], results: Sequence[Array]
) -> Sequence[Array]:
    """`inputs`, with a copy in place of each one that would be overwritten while it is read."""
    storages = {array.storage for array in (*inputs, *results)}
    if len(storages) == len(inputs) + len(results):
        return inputs
    written: dict[Storage, list[Array]] = defaultdict(list)
    for array in (*results, *(inputs[index] for index in updated)):
        if any(map(array.overlaps, written[array.storage])):
            raise MXNetError("two results would be written to the same memory")
        written[array.storage].append(array)
    own = set(updated)
    return [
        array.copy()
        if index not in own and any(map(array.overlaps, written.get(array.storage, ())))
        else array
        for index, array in enumerate(inputs)
    ]
