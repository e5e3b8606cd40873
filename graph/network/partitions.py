"""Parts of a graph that stand in it as one node, in the form of MXNet's `_CachedOp`.

Such a node's inputs are the values of its subgraph's variables, in their order. It only groups
nodes: whatever infers or runs a graph sees the nodes themselves.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import PARTITION, Entry, Network, Node


def inlined(network: Network) -> Network:
    """`network` with each partition replaced by its nodes. One that has none is not copied."""
    if all(node.op != PARTITION for node in network.nodes):
        return network
    used = editing.output_counts(network)

    def contents(node: Node, inputs: Sequence[Entry]) -> Sequence[Entry] | None:
        if node.op != PARTITION:
            return None
        if len(node.subgraphs) != 1:
            raise MXNetError(f"{node}: it has {len(node.subgraphs)} subgraphs, but takes 1")
        (body,) = node.subgraphs
        if len(inputs) != len(body.variables) or used[node] > len(body.heads):
            raise MXNetError(
                f"{node}: its subgraph has {len(body.variables)} inputs and {len(body.heads)} "
                f"outputs, but the graph uses {len(inputs)} and {used[node]}"
            )
        given = dict(zip(body.variables, inputs))
        return editing.rebuild(
            inlined(body).heads, lambda inner, _: [given[inner.name]] if inner.is_variable else None
        )

    return Network(editing.rebuild(network.heads, contents))


def divide(network: Network, selected: Collection[Node]) -> list[list[Node]]:
    """All nodes in groups, each after those that it reads. One not `selected` is alone in its own.

    Each node has a level, which never falls along an edge and rises where an edge leaves the
    selection. A group is connected and on one level, so no path that leaves it can come back.
    """
    import networkx as nx

    edges = [(entry.node, node) for node in network.nodes for entry in node.inputs]
    positions = {node: position for position, node in enumerate(network.nodes)}

    def rise(source: Node, user: Node) -> int:
        return source in selected and user not in selected

    def grouped(levels: Mapping[Node, int]) -> list[list[Node]]:
        joined = nx.empty_graph(network.nodes)
        joined.add_edges_from(
            (a, b) for a, b in edges if a in selected and b in selected and levels[a] == levels[b]
        )
        groups = [sorted(g, key=positions.__getitem__) for g in nx.connected_components(joined)]
        number = {node: index for index, group in enumerate(groups) for node in group}
        between = nx.empty_graph(len(groups), nx.DiGraph)
        between.add_edges_from((number[a], number[b]) for a, b in edges if number[a] != number[b])
        return [groups[index] for index in nx.topological_sort(between)]

    levels: dict[Node, int] = {}
    users: dict[Node, list[Node]] = {node: [] for node in network.nodes}
    for node in network.nodes:
        levels[node] = max((levels[e.node] + rise(e.node, node) for e in node.inputs), default=0)
    for source, user in edges:
        users[source].append(user)
    # A side branch that is ready early waits for as long as it can, and so joins its user.
    for group in reversed(grouped(levels)):
        inside = set(group)
        bounds = [levels[u] - rise(n, u) for n in group for u in users[n] if u not in inside]
        levels.update(dict.fromkeys(group, min(bounds, default=levels[group[0]])))
    return grouped(levels)


def enclosed(name: str, heads: Iterable[Entry], inputs: Mapping[str, Entry]) -> Node:
    """The partition of a copy of the graph behind `heads`, whose variables read `inputs`."""
    body = editing.as_subgraph(editing.rebuild(_with_one_node_per_variable(Network(heads))))
    return Node(PARTITION, name, {}, tuple(inputs[each] for each in body.variables), "", (body,))


def _with_one_node_per_variable(network: Network) -> list[Entry]:
    return editing.rebuild(
        network.heads,
        lambda node, _: [Entry(network.variables[node.name])] if node.is_variable else None,
    )
