"""Runs a network whose sizes depend on the data, one segment after the other.

A size is read from what an earlier segment gave, and enters the next as the length of one more
input. It is then a symbolic size like any other, so a new count compiles nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import UINT8
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.segments import Segment, split
from glassnet.graph.operators.registry import Role
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Report


class SegmentProgram(Protocol):
    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None,
        scalars: Sequence[float],
        report: Report | None,
        draw_key: Callable[[], int],
    ) -> list[Array]: ...


class _Count(NamedTuple):
    name: str
    node: Node
    source: str
    is_value: bool
    """Whether it is the one number in its source, rather than how many are not zero."""

    def measure(self, arrays: dict[str, Array]) -> None:
        source = arrays[self.source]
        values = source.read()
        try:
            count = max(int(values.item()), 0) if self.is_value else np.count_nonzero(values)
            arrays[self.name] = Array((int(count),), UINT8, device=source.device)
        except (MXNetError, ValueError, OverflowError) as error:
            raise MXNetError(f"{self.node}: the data gives no usable size: {error}") from None


class _Leg(NamedTuple):
    counts: list[_Count]
    program: SegmentProgram
    reads: list[str]
    writes: list[str]


class Relay:
    """`make` gives the program for a segment and the names of its inputs."""

    def __init__(
        self,
        network: Network,
        inputs: Sequence[str],
        make: Callable[[Segment, list[str]], SegmentProgram],
    ) -> None:
        self._inputs, segments = list(inputs), split(network, set(inputs))
        carried = {entry: name for each in segments for name, entry in each.carried.items()}

        def name_of(entry: Entry) -> str:
            return carried.get(entry, entry.node.name)

        def leg(segment: Segment) -> _Leg:
            counts = [
                _Count(name, node, name_of(mask), any(Role.MEASURED in r for r in node.roles()))
                for name, (node, mask) in segment.counted.items()
            ]
            variables = (name for name in inputs if name in segment.variables)
            reads = [*variables, *segment.carried, *segment.counted]
            return _Leg(counts, make(segment, reads), reads, list(map(name_of, segment.heads)))

        self._legs = list(map(leg, segments))
        self.counted = [count.name for each in self._legs for count in each.counts]

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None,
        report: Report | None,
        draw_key: Callable[[], int],
    ) -> list[Array]:
        arrays, last = self._before_last(inputs, report, draw_key), self._legs[-1]
        return last.program.run(
            [arrays[name] for name in last.reads], outputs, (), report, draw_key
        )

    def counts(self, inputs: Sequence[Array], draw_key: Callable[[], int]) -> list[Array]:
        """An array as long as each of the `counted` sizes, for a plan of the whole network."""
        return list(map(self._before_last(inputs, None, draw_key).__getitem__, self.counted))

    def _before_last(
        self, inputs: Sequence[Array], report: Report | None, draw_key: Callable[[], int]
    ) -> dict[str, Array]:
        arrays = dict(zip(self._inputs, inputs, strict=True))
        for leg in self._legs:
            for count in leg.counts:
                count.measure(arrays)
            if leg is not self._legs[-1]:
                given = [arrays[name] for name in leg.reads]
                arrays.update(zip(leg.writes, leg.program.run(given, None, (), report, draw_key)))
        return arrays
