"""The time of each step of the plans that run while somebody listens."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.driver import Compiled
from glassnet.graph.network.nodes import Node
from glassnet.runtime import system
from glassnet.runtime.plans.executable import listeners as listeners
from glassnet.runtime.plans.reports import Stopwatch
from glassnet.runtime.watching.workload import Work, Workload

now = system.now
"""Nanoseconds on the clock that the native runner reads."""


class Total(NamedTuple):
    """All the launches of one step in one run."""

    work: Work
    launches: int
    nanoseconds: int


class Run:
    """A stopwatch's times, in the terms of the user's network."""

    def __init__(self, compiled: Compiled, axes: Sequence[int], stopwatch: Stopwatch) -> None:
        self.compiled, self.workload, self._stopwatch = compiled, Workload.of(compiled), stopwatch
        self.work, self.spans = self.workload.at(axes), stopwatch.spans

    @property
    def totals(self) -> dict[int, Total]:
        """For the position of each step that ran, in the order in which they first did."""
        return {
            position: Total(self.work[position], launches, self._stopwatch.nanoseconds[position])
            for position, launches in self._stopwatch.launches.items()
        }

    def by_node(self) -> dict[Node, float]:
        """Nanoseconds for each node. Fused nodes share a kernel's time as they share its FLOPs."""
        found: dict[Node, float] = {}
        for work, _, nanoseconds in self.totals.values():
            for node, share in work.shares.items():
                found[node] = found.get(node, 0) + share * nanoseconds
        return found


@contextlib.contextmanager
def recording() -> Iterator[list[Run]]:
    """Collect the runs that this thread makes meanwhile."""
    runs: list[Run] = []
    thread = threading.get_ident()

    def listen(compiled: Compiled, axes: Sequence[int], stopwatch: Stopwatch) -> None:
        if threading.get_ident() == thread:
            runs.append(Run(compiled, axes, stopwatch))

    listeners.append(listen)
    try:
        yield runs
    finally:
        listeners.remove(listen)
