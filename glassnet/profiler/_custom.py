"""Divides the time of a `Custom` operator between the operators that it calls and its Python."""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterator, Sequence

from glassnet.codegen.steps import HostStep
from glassnet.graph.operators.control import ledger
from glassnet.runtime.watching.timing import Run

CATEGORY = "Custom Operator"
_MOST_WAITING = 100_000

Times = Sequence[tuple[str, float]]


class Callees(threading.local):
    """A plan is only heard of once it has ended, and so after all those that ran inside it."""

    def __init__(self) -> None:
        self._waiting = collections.deque[tuple[int, Times]](maxlen=_MOST_WAITING)

    def add(self, start: int, operators: Times) -> None:
        """Keep the nanoseconds of a run's operators, if user code may have started it."""
        if ledger.current.get(None) is not None:
            self._waiting.append((start, operators))

    def rows(self, run: Run, prefix: str) -> Iterator[tuple[str, float]]:
        """Names as MXNet has them, with nanoseconds, for the `Custom` calls that `run` made."""
        if not any(isinstance(run.compiled.steps[at], HostStep) for at in run.totals):
            return
        for position, start, end in reversed(run.spans):
            step = run.compiled.steps[position]
            node = step.call.origin if isinstance(step, HostStep) else None
            if node is None or node.op != "Custom":
                continue
            name, rest = prefix + node.attrs["op_type"], float(end - start)
            while self._waiting and self._waiting[-1][0] >= start:
                for operator, nanoseconds in self._waiting.pop()[1]:
                    rest -= nanoseconds
                    yield f"{name}::{operator}", nanoseconds
            yield f"{name}::pure_python", rest
