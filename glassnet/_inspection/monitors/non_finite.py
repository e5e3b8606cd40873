"""Finds where the first NaN or infinity of a run comes from."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from glassnet._inspection.monitors.targets import Target, regular_expression, watching
from glassnet._support.errors import MXNetError
from glassnet._support.text import printable
from glassnet.executor._programs import Observer, every_name
from glassnet.executor._summaries import Columns
from glassnet.graph.network import provenance
from glassnet.graph.network.nodes import Entry, Node, Side, Tap
from glassnet.graph.network.sources import Watch
from glassnet.runtime.plans.reports import Statistics

Steps = tuple[int, ...]

_EVERYTHING = Watch(every_name, inputs_too=True, summarize=True)


class NonFiniteError(MXNetError):
    """A run has met its first NaN, or its first infinity that is not allowed."""

    node: str
    """The name of the operator that made it, or of the variable that brought it."""
    source: str
    """Where that node was written, or the file that it was loaded from."""
    backward: bool
    """Whether it is in a gradient."""
    tensor: Statistics
    """The tensor that holds it."""
    inputs: list[Statistics]
    """What the node made it from."""


def find_nan(
    target: Target, allow_inf: str | Iterable[str] = (), inside_loops: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Make a run of `target`, forward or backward, raise `NonFiniteError` at a NaN or an infinity.

    Args:
        target: a loaded model, a Gluon block, an executor, or a bound module.
        allow_inf: regular expressions for the whole names of the operators and tensors whose
            infinities are deliberate. Those may flow on, but a NaN is never allowed.
        inside_loops: name the step and the node inside a loop or a branch.
    """
    patterns = [allow_inf] if isinstance(allow_inf, str) else allow_inf
    allowed = list(map(regular_expression, patterns))
    watch = _EVERYTHING._replace(inside_loops=bool(inside_loops))
    return watching(target, lambda: Observer(_Finder(allowed).hear, watch))


class _Finder:
    """Taps come in the order of computation, so all infinities before this one were allowed."""

    def __init__(self, allowed: Sequence[re.Pattern[str]]) -> None:
        self._allowed = allowed
        self._read: dict[tuple[Node, Steps], dict[Tap, Statistics]] = defaultdict(dict)
        self._sent: dict[tuple[Entry, Steps], dict[Tap, Statistics]] = defaultdict(dict)

    def hear(self, tap: Tap, row: Statistics) -> None:
        if tap.side in (Side.INPUT, Side.BACKWARD_INPUT):
            self._read[tap.node, tap.steps][tap] = row
        elif tap.side is Side.BACKWARD_OUTPUT:
            self._sent[tap.entry, tap.steps][tap] = row
        if (row.nans or row.infs) and tap.side is not Side.INPUT:
            self._judge(tap, row)

    def _judge(self, tap: Tap, row: Statistics) -> None:
        node = tap.entry.node if tap.side is Side.VARIABLE else tap.node
        data, gradients = (
            [seen for other, seen in self._read[node, tap.steps].items() if other.side is side]
            for side in (Side.INPUT, Side.BACKWARD_INPUT)
        )
        amount = _amount(row)
        match tap.side:
            case Side.VARIABLE:
                causes, shown, story = [], [], f"holds {amount}, and {tap.node} reads it"
            case Side.OUTPUT:
                causes, shown, story = data, data, f"made {amount}"
            case Side.BACKWARD_OUTPUT:
                causes, shown = gradients, data + gradients
                story = f"made {amount} in the gradient of {tap.entry.name}"
            case _:
                causes = shown = list(self._sent[tap.entry, tap.steps].values())
                origin = "a sum of gradients" if causes else "a head gradient"
                story = f"received {amount} in {origin}"
        # What a loop's body is given is judged where it comes from.
        is_inherited = node.is_local or any(cause.infs for cause in causes)
        if not row.nans and (is_inherited or self._allows(node)):
            return
        story += f", in step {', '.join(map(str, tap.steps))}" if tap.steps else ""
        columns = Columns("tensor", (each.name for each in (*shown, row)))
        lines = [columns.heading, *map(columns.row, (*shown, row))]
        error = NonFiniteError("\n  ".join([printable(f"{node} {story}"), *lines]))
        error.node, error.source, error.tensor, error.inputs = node.name, node.source, row, shown
        error.backward = tap.side in (Side.BACKWARD_INPUT, Side.BACKWARD_OUTPUT)
        raise error

    def _allows(self, node: Node) -> bool:
        names = node.name, provenance.layer(node), *provenance.table(node, provenance.TENSORS)
        return any(pattern.fullmatch(name) for pattern in self._allowed for name in names)


def _amount(row: Statistics) -> str:
    kinds = (row.nans, "NaN", "NaNs"), (row.infs, "infinity", "infinities")
    return " and ".join(f"{n:,} {one if n == 1 else many}" for n, one, many in kinds if n)
