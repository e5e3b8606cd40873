"""Takes the time of each step of the plans that run while somebody listens."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from glassnet.graph.network.nodes import Node
from glassnet.runtime import system
from glassnet.runtime.watching.workload import Work, Workload

MOST_SPANS = 100_000

now = system.now
"""Nanoseconds on the clock that the native runner reads."""


class Total(NamedTuple):
    """All the launches of one step in one run."""

    work: Work
    launches: int
    nanoseconds: int


class Stopwatch:
    """The times of one run. They leave out compilation and monitor callbacks."""

    def __init__(self, workload: Workload, axes: Sequence[int]) -> None:
        self.workload, self.work = workload, workload.at(axes)
        self.spans: collections.deque[Sequence[int]] = collections.deque(maxlen=MOST_SPANS)
        """The position, start and end of the latest steps."""
        self._launches: collections.Counter[int] = collections.Counter()
        self._nanoseconds: collections.Counter[int] = collections.Counter()

    def add(self, position: int, start: int, end: int) -> None:
        self.spans.append((position, start, end))
        self._launches[position] += 1
        self._nanoseconds[position] += end - start

    @property
    def totals(self) -> dict[int, Total]:
        """For the position of each step that ran, in the order in which they first did."""
        return {
            position: Total(self.work[position], launches, self._nanoseconds[position])
            for position, launches in self._launches.items()
        }

    def by_node(self) -> dict[Node, float]:
        """Nanoseconds for each node. Fused nodes share a kernel's time as they share its FLOPs."""
        found: dict[Node, float] = {}
        for work, _, nanoseconds in self.totals.values():
            for node, share in work.shares.items():
                found[node] = found.get(node, 0) + share * nanoseconds
        return found


listeners: list[Callable[[Stopwatch], None]] = []
"""Each is called after each run, on the thread that made it."""


@contextlib.contextmanager
def recording() -> Iterator[list[Stopwatch]]:
    """Collect the runs that this thread makes meanwhile."""
    runs: list[Stopwatch] = []
    thread = threading.get_ident()

    def listen(run: Stopwatch) -> None:
        if threading.get_ident() == thread:
            runs.append(run)

    listeners.append(listen)
    try:
        yield runs
    finally:
        listeners.remove(listen)
