"""Tells a call's parameters from its other arrays, so that a run's cost need not grow with them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence

from glassnet.runtime.memory import storage
from glassnet.runtime.memory.storage import Array

Picker = Callable[[Sequence[Array]], tuple[Array, ...]]


class Split:
    """Picks the parameters, or the others, from `count` arrays."""

    def __init__(self, parameters: Collection[int], count: int) -> None:
        self.parameter_positions = sorted(parameters)
        self.other_positions = sorted(set(range(count)).difference(parameters))
        self.parameters = _picker(self.parameter_positions)
        self.others: Picker = _picker(self.other_positions) if parameters else tuple


def _picker(positions: Sequence[int]) -> Picker:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return (lambda arrays: (arrays[positions[0]],)) if positions else (lambda arrays: ())


class Snapshot:
    """The versions of some arrays at one moment."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        storages = [array.storage for array in arrays]
        for each in storages:
            each.is_watched = True
        self._arrays, self._latest_change = arrays, storage.latest_watched_change
        self.versions = [each.version for each in storages]
        self._is_lent = any(each.is_lent for each in storages)

    def is_current(self, arrays: tuple[Array, ...]) -> bool:
        """Whether these are its arrays, and certainly have their addresses and values still."""
        is_quiet = self._latest_change == storage.latest_watched_change and not self._is_lent
        return is_quiet and arrays == self._arrays
