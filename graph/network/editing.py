"""Lists and copies operator graphs, including those with nodes that glassnet cannot run."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Sequence
from typing import TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph.network.nodes import PARTITION, VARIABLE, Entry, Network, Node, reachable

Replacer: TypeAlias = Callable[[Node, Sequence[Entry]], Sequence[Entry] | None]
"""Given a node and its copied inputs, the entries that stand in for its outputs, if any."""


def is_understood(node: Node) -> bool:
    """Whether `node` is a known operator with attributes and inputs that make sense."""
    try:
        return node.is_known and node.instance is not None
    except MXNetError:
        return False


def entry_name(entry: Entry) -> str:
    """The name of `entry`, even if its node is not understood."""
    inner = entry.node.subgraphs if entry.node.op == PARTITION else ()
    if inner and entry.output < len(inner[0].heads):
        return entry_name(inner[0].heads[entry.output])
    if entry.node.is_variable or is_understood(entry.node):
        return entry.name
    return f"{entry.node.name}_output{entry.output or ''}"


def output_counts(network: Network) -> dict[Node, int]:
    """Each node, in order, with its number of outputs. Of variables with one name, the first.

    A node that is not understood has as many outputs as the graph uses.
    """
    counts = {
        node: len(node.instance.outputs) if is_understood(node) else 1
        for node in network.nodes
        if not node.is_variable or network.variables[node.name] is node
    }
    for entries in (network.heads, *(node.inputs for node in network.nodes)):
        for node, output in entries:
            if output:
                counts[node] = max(counts[node], output + 1)
    return counts


def rebuild(heads: Sequence[Entry], replace: Replacer = lambda node, inputs: None) -> list[Entry]:
    """A copy of the graph behind `heads` that shares no node with it."""
    copies: dict[Node, Node] = {}
    replaced: dict[Node, Sequence[Entry]] = {}

    def translate(entry: Entry) -> Entry:
        node, output = entry
        return replaced[node][output] if node in replaced else Entry(copies[node], output)

    for node in reachable(heads):
        inputs = tuple(map(translate, node.inputs))
        copies[node] = copied(node, inputs)
        if (entries := replace(node, inputs)) is not None:
            replaced[node] = entries
    return list(map(translate, heads))


def copied(node: Node, inputs: tuple[Entry, ...]) -> Node:
    """`node` with other inputs, and with attributes and subgraphs of its own."""
    subgraphs = tuple(Network(rebuild(subgraph.heads)) for subgraph in node.subgraphs)
    return dataclasses.replace(node, attrs=dict(node.attrs), inputs=inputs, subgraphs=subgraphs)


def as_subgraph(heads: Sequence[Entry]) -> Network:
    """Make the graph behind `heads` a subgraph. Its variables all get different names."""
    names: set[str] = set()
    for position, node in enumerate(reachable(heads)):
        if node.is_variable:
            while node.name in names:
                node.name += f"-{position}"
            names.add(node.name)
            node.is_local = True
    return Network(heads)


def automatic_input(node: Node, slot: str) -> Entry:
    """The variable that MXNet makes for an input of `node` that was not given."""
    name = f"{node.name}_{slot}" if node.name else slot
    return Entry(Node(VARIABLE, name, dict(node.attrs), source=node.source))


def suggest_initializers(node: Node) -> None:
    """Tell the variables that `node` reads how its operator would have them initialised."""
    initializers = node.instance.operator.initializers
    for slot, (source, _) in zip(node.instance.inputs, node.inputs) if initializers else ():
        if source.is_variable and slot.name in initializers:
            source.attrs.setdefault("__init__", initializers[slot.name])


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 0
    while candidate in taken:
        candidate, number = f"{name}{number}", number + 1
    return candidate
