"""Cuts a network where a size depends on the data, so that each part knows all of its sizes."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence

from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators.registry import Role


class Segment(Network):
    """Some nodes of a network, in their order. The others have computed its `carried` inputs."""

    def __init__(
        self,
        nodes: Sequence[Node],
        heads: Sequence[Entry],
        whole: Network,
        names: Mapping[Entry, str],
    ) -> None:
        super().__init__(())
        own = set(nodes)
        read = dict.fromkeys([*(entry for node in nodes for entry in node.inputs), *heads])
        variables = dict.fromkeys(entry.node for entry in read if entry.node.is_variable)
        self.heads, self.nodes, self.positions = tuple(heads), [*variables, *nodes], whole.positions
        self.carried = {names[x]: x for x in read if x in names and x.node not in own}


def split(network: Network, given: Container[str]) -> list[Segment]:
    """The last one has the network's outputs. The others' are what later ones read."""
    turn_of = _turns(network, _reachable(network, given))
    last = max(turn_of.values(), default=0)
    uses = [(entry, turn) for node, turn in turn_of.items() for entry in node.inputs]
    uses += ((head, last) for head in network.heads)
    crossing = dict.fromkeys(entry for entry, turn in uses if turn_of.get(entry.node, last) < turn)
    names = {entry: f"\0carried {number}" for number, entry in enumerate(crossing)}
    nodes: list[list[Node]] = [[] for _ in range(last + 1)]
    heads: list[list[Entry]] = [*([] for _ in range(last)), list(network.heads)]
    for node, turn in turn_of.items():
        nodes[turn].append(node)
    for entry in crossing:
        heads[turn_of[entry.node]].append(entry)
    return [Segment(*each, network, names) for each in zip(nodes, heads)]


def _reachable(network: Network, given: Container[str]) -> Iterator[Node]:
    """The operators, but for those that only prepare a label that was left out."""
    labels = network.variables_only_behind(Role.LABEL)
    variables = (node for node in network.nodes if node.is_variable)
    absent = {node for node in variables if node.name in labels and node.name not in given}
    for node in (each for each in network.nodes if not each.is_variable):
        inputs = zip(node.inputs, node.roles())
        if any(entry.node in absent and Role.LABEL not in role for entry, role in inputs):
            absent.add(node)
        else:
            yield node


def _turns(network: Network, operators: Iterator[Node]) -> dict[Node, int]:
    """The number of each operator's segment. A new one starts at a count of the current one's work.

    What no data reaches stands with its first reader, which may prepare it or tell it its shape.
    """
    masks, weights = dict(network.counted.values()), network.variables_only_behind(Role.WEIGHT)
    fixed = {node for node in network.nodes if node.is_variable and node.name in weights}
    turn_of: dict[Node, int] = {}
    turn, decisive = 0, {mask.node for mask in masks.values()}
    for node in operators:
        turn += node in masks and turn_of.get(masks[node].node) == turn
        turn_of[node] = turn
        is_tied = node in masks or node in decisive
        if not is_tied and all(entry.node in fixed for entry in node.inputs):
            fixed.add(node)
    first_use = {head.node: turn for head in network.heads}
    for node in reversed(turn_of):
        if node in fixed:
            turn_of[node] = first_use.get(node, turn_of[node])
        for source, _ in node.inputs:
            first_use[source] = min(first_use.get(source, turn), turn_of[node])
    return turn_of
