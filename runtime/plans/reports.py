"""What a run tells a monitor and a profiler."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet.graph.dtypes import DType

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Tap

Report = Callable[["Tap", Any], object]
"""Receives each tap's `Array`, or its `Statistics` if the watch asks for those."""

MOST_SPANS = 100_000


class Statistics(NamedTuple):
    """A tensor in a few numbers.

    `min`, `max`, `mean` and `std` are those of the finite elements, and NaN if there are none.
    """

    name: str
    shape: tuple[int, ...]
    dtype: DType
    min: float
    max: float
    mean: float
    std: float
    zeros: int
    nans: int
    infs: int


class Stopwatch:
    """The times of one run, by position in the plan. They leave out compilation and callbacks."""

    def __init__(self) -> None:
        self.spans: collections.deque[Sequence[int]] = collections.deque(maxlen=MOST_SPANS)
        """The position, start and end of the latest steps."""
        self.launches: collections.Counter[int] = collections.Counter()
        self.nanoseconds: collections.Counter[int] = collections.Counter()

    def add(self, position: int, start: int, end: int) -> None:
        self.spans.append((position, start, end))
        self.launches[position] += 1
        self.nanoseconds[position] += end - start
