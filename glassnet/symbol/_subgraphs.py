"""Cuts what a Python function has built out of the graph around it, to be a node's subgraph."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.attribute import AttrScope
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node, reachable
from glassnet.name import NameManager

_OWNER = "__subgraph_name__"
_numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


class Subgraph(NamedTuple):
    network: Network
    reads: list[Entry]
    """For each of its variables, the stand-in or the outer entry that it replaces."""


@contextlib.contextmanager
def recording(name: str) -> Iterator[str]:
    """Mark the nodes that are made in the block with a new name, which is given."""
    owner = f"{name}{next(_numbers[name])}"
    with AttrScope(**{_OWNER: owner}):
        yield owner


def stand_ins(entries: Sequence[Entry]) -> list[Entry]:
    """What a body gets in place of a loop's inputs."""
    return [Entry(Node(VARIABLE, f"{entry.node.name}-0")) for entry in entries]


def cut(heads: Sequence[Entry], owner: str, given: Sequence[Entry] = ()) -> Subgraph:
    """A copy of the operators behind `heads` that are marked `owner` or depend on `given`."""
    varying = {entry.node for entry in given}
    copies: dict[Node, Node] = {}
    variables: dict[Entry, Node] = {}

    def inside(entry: Entry) -> Entry:
        if entry.node in copies:
            return Entry(copies[entry.node], entry.output)
        if entry not in variables:
            variables[entry] = Node(VARIABLE, editing.entry_name(entry))
        return Entry(variables[entry])

    for node in reachable(heads):
        is_own = node.attrs.get(_OWNER) == owner or any(e.node in varying for e in node.inputs)
        if is_own and not node.is_variable:
            varying.add(node)
            copies[node] = editing.copied(node, tuple(map(inside, node.inputs)))

    outputs: list[Entry] = []
    for head in map(inside, heads):
        # MXNet can only run a subgraph in which each output has an array of its own.
        if head.node.is_variable or head in outputs:
            name = NameManager.current.get(None, "identity")
            outputs.append(Entry(Node("_copy", name, {_OWNER: owner}, (head,))))
        else:
            outputs.append(head)
    network = editing.as_subgraph(outputs)
    replaced = {variable: entry for entry, variable in variables.items()}
    return Subgraph(network, [replaced[variable] for variable in network.variables.values()])


def shared_inputs(subgraphs: Sequence[Subgraph]) -> tuple[list[Entry], list[list[int]]]:
    """All that the subgraphs read, and for each of them the positions of its own share."""
    positions: dict[Entry, int] = {}
    shares = [
        [positions.setdefault(entry, len(positions)) for entry in subgraph.reads]
        for subgraph in subgraphs
    ]
    return list(positions), shares
