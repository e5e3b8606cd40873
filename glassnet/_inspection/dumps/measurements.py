"""What runs have told of a network, and its place among the items of a description.

Several nodes may have one name, so all of it goes by the nodes themselves.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from glassnet._inspection.dumps.description import Description, Finding, Item, TensorType
from glassnet.graph.network.nodes import Entry, Identity, Node, Side, Tap
from glassnet.runtime.plans.reports import Statistics

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled
    from glassnet.runtime.watching.profile import KernelTime

_BACKWARD = (Side.BACKWARD_INPUT, Side.BACKWARD_OUTPUT)


class Measurements(NamedTuple):
    plans: Sequence[Compiled] = ()
    """Those that ran. They know the sizes that depend on the data."""
    kernels: Sequence[KernelTime] = ()
    """The times of their steps."""
    statistics: Mapping[Tap, Statistics] = {}
    first_non_finite: tuple[Tap, str] | None = None
    """The tensor that `find_nan` stops at, and what it says of it."""
    scores: Mapping[str, Mapping[Node, float]] = {}
    """Any other numbers by their titles, such as a comparison's errors. Larger is worse."""
    notes: Sequence[str] = ()


def attach(measured: Measurements, description: Description) -> None:
    """Give each tensor and score to one item. Times go by kernels, and are there already."""
    places = _Places(description.nodes)
    told: set[Identity] = set()
    for tap, row in measured.statistics.items():
        if (item := places.of_tap(tap)) is None:
            continue
        if tap.side is Side.BACKWARD_OUTPUT:
            item.gradients.append(row)
        elif tap.side is Side.OUTPUT:
            item.tensors.append(row)
            if description.stage == "operators" and tap.name == tap.entry.name:
                item.outputs[tap.entry.output] = TensorType(row.shape, row.dtype.name)
        elif tap.side is Side.VARIABLE and tap.entry.identity not in told:
            told.add(tap.entry.identity)
            item.tensors.append(row)
    for title, scores in measured.scores.items():
        for node, score in scores.items():
            if (item := places.of_node(node)) is not None:
                item.scores[title] = max(score, item.scores.get(title, score), key=_badness)
    if measured.first_non_finite is not None:
        tap, story = measured.first_non_finite
        item = places.of_tap(tap)
        position = next((at for at, each in enumerate(description.nodes) if each is item), None)
        description.first_non_finite = Finding(position, story)
    description.notes[:0] = measured.notes


def _badness(score: float) -> tuple[bool, float]:
    return score != score, score


class _Places:
    """A node's results belong to the last item that computes a part of it, if any does."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._last = {
            (Entry(node).identity, item.plan.endswith("backward")): item
            for runs in ("once", "sometimes", "always")
            for item in items
            if item.runs == runs
            for node in item.origins
        }

    def of_node(self, node: Node, backward: bool = False) -> Item | None:
        identity = Entry(node).identity
        return self._last.get((identity, backward)) or self._last.get((identity, not backward))

    def of_tap(self, tap: Tap) -> Item | None:
        """A plan has no items for variables, so there they stand with a reader."""
        own = self.of_node(tap.entry.node) if tap.side is Side.VARIABLE else None
        return own or self.of_node(tap.node, tap.side in _BACKWARD)
