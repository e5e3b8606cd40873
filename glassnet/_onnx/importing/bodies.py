"""Cuts the nodes of a loop's or a branch's body out of the graph, as a subgraph of one node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from glassnet.graph.dtypes import DType
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.operators.attributes import format_attribute

from .registry import unsupported
from .tensors import Emitted, KnownShape, Tensor, emit

Body: TypeAlias = Callable[..., Sequence[Tensor]]
"""Converts nodes on the tensors that it is given. It may use outer ones too."""
Type: TypeAlias = tuple[KnownShape, DType]


class Cut(NamedTuple):
    network: Network
    reads: tuple[int, ...]
    """The input of the enclosing node that each of its variables stands for."""
    results: Sequence[Tensor]


class Enclosure:
    """A node with subgraphs. Its `inputs` grow by the outer tensors that those turn out to use."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = [each.entry for each in inputs]
        self._captured: dict[Entry, int] = {}
        self._cuts: list[Cut] = []

    def add(self, body: Body, types: Sequence[Type] = ()) -> Cut:
        """A subgraph, whose arguments have these `types` and stand for the first inputs."""
        start = Emitted("", {}).serial
        arguments = [Tensor(Entry(Node(VARIABLE, "argument")), *type) for type in types]
        results = [emit("_copy", _opaque(each)) for each in body(*arguments)]
        positions = {each.entry: position for position, each in enumerate(arguments)}
        variables: dict[int, Node] = {}
        copies: dict[Node, Node] = {}

        def is_inner(node: Node) -> bool:
            return isinstance(node, Emitted) and node.serial > start

        def copied(entry: Entry) -> Entry:
            if is_inner(entry.node):
                return Entry(copies[entry.node], entry.output)
            position = positions[entry] if entry in positions else self._capture(entry)
            made = Node(VARIABLE, f"input{position}", is_local=True)
            return Entry(variables.setdefault(position, made))

        for node in _behind([each.entry.node for each in results], is_inner):
            name, inputs = node.name or node.op.strip("_"), tuple(map(copied, node.inputs))
            copies[node] = Node(node.op, name, node.attrs, inputs, subgraphs=node.subgraphs)
        network = Network(copied(each.entry) for each in results)
        for sized, _ in network.counted.values():
            raise unsupported(f"a size from data inside a loop or a branch, as in {sized.name},")
        position_of = {node: position for position, node in variables.items()}
        reads = tuple(position_of[node] for node in network.variables.values())
        self._cuts.append(Cut(network, reads, results))
        return self._cuts[-1]

    def _capture(self, entry: Entry) -> int:
        if entry not in self._captured:
            self._captured[entry] = len(self._inputs)
            self._inputs.append(entry)
        return self._captured[entry]

    def emit(self, op: str, types: Sequence[Type], **attributes: Any) -> list[Tensor]:
        node = Emitted(op, {k: format_attribute(v) for k, v in attributes.items()}, self._inputs)
        node.subgraphs = tuple(cut.network for cut in self._cuts)
        return [Tensor(entry, *type) for entry, type in zip(node.outputs, types, strict=True)]


def _opaque(tensor: Tensor) -> Tensor:
    """So that what is computed from it gets a node of its own."""
    if not isinstance(tensor, Tensor):
        raise unsupported("a sequence that data chooses, or that a loop collects,")
    return Tensor(tensor.entry, tensor.shape, tensor.dtype)


def _behind(heads: Sequence[Node], is_inner: Callable[[Node], bool]) -> list[Emitted]:
    """The inner nodes that `heads` depend on, oldest first."""
    found, waiting = set[Emitted](), list(heads)
    while waiting:
        if isinstance(node := waiting.pop(), Emitted) and is_inner(node) and node not in found:
            found.add(node)
            waiting += (entry.node for entry in node.inputs)
    return sorted(found, key=lambda node: node.serial)
