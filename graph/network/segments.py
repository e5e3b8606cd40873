"""Cuts a network where a size depends on the data, so that each part knows all of its sizes."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator, Mapping, Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.routes import Control, Count, Leg, Route
from glassnet.graph.operators.control.wiring import Wiring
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
        """The first of the nodes may be one that has already run, step by step."""
        super().__init__(())
        self.announced = [node for node in nodes[:1] if node.is_stepwise]
        own = dict.fromkeys(nodes[len(self.announced) :])
        results = [entry for node in self.announced for entry in node.outputs]
        read = dict.fromkeys([*(x for node in nodes for x in node.inputs), *results, *heads])
        variables = dict.fromkeys(entry.node for entry in read if entry.node.is_variable)
        self.heads, self.nodes, self.positions = tuple(heads), [*variables, *own], whole.positions
        self.carried = {names[x]: x for x in read if x in names and x.node not in own}


class Chart:
    """The route through a network that is given some `inputs`, and the segments that it numbers."""

    def __init__(
        self, network: Network, inputs: Sequence[str], parameters: Collection[str]
    ) -> None:
        self.segments: list[Network] = []
        self.route = self._route(network, inputs, frozenset(parameters), is_outermost=True)

    def _route(
        self, network: Network, inputs: Sequence[str], fixed: frozenset[str], is_outermost: bool
    ) -> Route:
        segments = _split(network, set(inputs))
        carried = {entry: name for each in segments for name, entry in each.carried.items()}

        def names(entries: Sequence[Entry]) -> list[str]:
            return [carried.get(entry, entry.node.name) for entry in entries]

        stages: list[Leg | Control] = []
        for segment in segments:
            for node in segment.announced:
                stages.append(self._control(node, names(node.inputs), names(node.outputs), fixed))
            counts = [
                _count(name, node, *names([mask])) for name, (node, mask) in segment.counted.items()
            ]
            variables = (name for name in inputs if name in segment.variables)
            reads, writes = [*variables, *segment.carried, *segment.counted], names(segment.heads)
            if segment.nodes or segment.heads or segment.announced:
                weights = fixed.intersection(reads)
                stages.append(Leg(self._add(segment), counts, reads, writes, weights, is_outermost))
        return Route(list(inputs), stages)

    def _control(
        self, node: Node, reads: list[str], writes: list[str], fixed: frozenset[str]
    ) -> Control:
        wiring = node.instance.definition
        assert isinstance(wiring, Wiring)
        if any(body.runs_user_code for body in wiring.bodies):
            raise MXNetError(f"{node}: its sizes depend on data, so it cannot hold a Custom node")
        stepped, bodies = {*wiring.sequences, *wiring.states}, []
        for body, positions in zip(wiring.bodies, wiring.reads):
            named = zip(body.variables, positions)
            weights = frozenset(n for n, at in named if at not in stepped and reads[at] in fixed)
            bodies.append(self._route(body, list(body.variables), weights, is_outermost=False))
        arguments = tuple(Entry(Node(VARIABLE, str(at))) for at in range(len(reads)))
        alone = Node(node.op, node.name, node.attrs, arguments, node.source, node.subgraphs)
        return Control(
            str(node), self._add(Network(alone.outputs)), reads, writes, bodies, wiring.reads,
            wiring.sequences, wiring.states, wiring.collected, wiring.steps, wiring.is_ragged,
        )  # fmt: skip

    def _add(self, segment: Network) -> int:
        self.segments.append(segment)
        return len(self.segments) - 1


def _count(name: str, node: Node, source: str) -> Count:
    is_value = any(Role.MEASURED in role for role in node.roles())
    return Count(name, str(node), source, is_value, is_value and node.instance.attributes["strict"])


def _split(network: Network, given: Container[str]) -> list[Segment]:
    """The last one has the network's outputs. The others' are what later ones read."""
    turn_of = _turns(network, reachable_operators(network, given))
    last = max(turn_of.values(), default=0)
    uses = [(entry, turn) for node, turn in turn_of.items() for entry in node.inputs]
    uses += ((head, last) for head in network.heads)
    crossing = dict.fromkeys(entry for entry, turn in uses if turn_of.get(entry.node, last) < turn)
    nodes: list[list[Node]] = [[] for _ in range(last + 1)]
    heads: list[list[Entry]] = [*([] for _ in range(last)), list(network.heads)]
    for node, turn in turn_of.items():
        nodes[turn].insert(0 if node.is_stepwise else len(nodes[turn]), node)
    for entry in (each for each in crossing if not each.node.is_stepwise):
        heads[turn_of[entry.node]].append(entry)
    crossing |= dict.fromkeys(entry for node in network.stepwise for entry in node.outputs)
    names = {entry: f"\0carried {number}" for number, entry in enumerate(crossing)}
    return [Segment(*each, network, names) for each in zip(nodes, heads)]


def reachable_operators(network: Network, given: Container[str]) -> Iterator[Node]:
    """The operators, but for those that only prepare a label that was left out."""
    variables = (node for node in network.nodes if node.is_variable)
    labels = network.variables_only_behind(Role.LABEL)
    absent = {node for node in variables if node.name in labels and node.name not in given}
    for node in (each for each in network.nodes if not each.is_variable):
        inputs = zip(node.inputs, node.roles())
        if absent and any(x.node in absent and Role.LABEL not in role for x, role in inputs):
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
        turn += node.is_stepwise or (node in masks and turn_of.get(masks[node].node) == turn)
        turn_of[node] = turn
        is_tied = node in masks or node in decisive or node.is_stepwise
        if not is_tied and all(entry.node in fixed for entry in node.inputs):
            fixed.add(node)
    first_use = {head.node: turn for head in network.heads}
    for node in reversed(turn_of):
        if node in fixed:
            turn_of[node] = first_use.get(node, turn_of[node])
        for source, _ in node.inputs:
            first_use[source] = min(first_use.get(source, turn), turn_of[node] - node.is_stepwise)
    return turn_of
