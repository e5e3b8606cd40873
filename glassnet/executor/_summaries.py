"""Statistics of arrays that are outside any plan, and statistics as text."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from glassnet._support.text import printable
from glassnet.executor._programs import every_name
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.segments import Segment
from glassnet.graph.network.sources import Watch
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Statistics
from glassnet.runtime.programs.program import Program

_NAME_WIDTH_LIMIT = 60


def summarize(name: str, array: Array) -> Statistics:
    """The statistics of `array`, from the same kernels as a tap's."""
    heard: list[Statistics] = []
    flat = array.view((math.prod(array.shape),))
    _summarizer().run([flat], report=lambda _, found: heard.append(found))
    return heard[0]._replace(name=name, shape=array.shape)


@functools.cache
def _summarizer() -> Program:
    """A network without outputs: it only reports its input."""
    copy = Node("_copy", "array", inputs=(Entry(Node(VARIABLE, "data")),))
    watch = Watch(every_name, inputs_too=False, summarize=True)
    return Program(Segment([copy], [], Network([Entry(copy)]), {}), ["data"], watch=watch)


class Columns:
    """Lays statistics out under each other."""

    def __init__(self, title: str, names: Iterable[str]) -> None:
        self._width = min(max(map(len, [title, *names])), _NAME_WIDTH_LIMIT)
        self.heading = self._line(title, *Statistics._fields[1:])

    def row(self, row: Statistics) -> str:
        moments = row.min, row.max, row.mean, row.std
        return self._line(
            printable(row.name),
            "x".join(map(str, row.shape)),
            row.dtype.name,
            *("-" if math.isnan(number) else f"{number:.6g}" for number in moments),
            *map(str, (row.zeros, row.nans, row.infs)),
        )

    def _line(self, name: str, shape: str, dtype: str, *numbers: str) -> str:
        columns = (f" {number:>{12 if at < 4 else 7}}" for at, number in enumerate(numbers))
        return f"{name:{self._width}}  {shape:16} {dtype:7}{''.join(columns)}"
