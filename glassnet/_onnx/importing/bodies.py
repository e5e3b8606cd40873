"""Cuts the nodes of a loop's or a branch's body out of the graph, as a subgraph of one node."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.operators.attributes import format_attribute

from .registry import unsupported
from .tensors import Emitted, KnownShape, Tensor, emit, variable

Body: TypeAlias = Callable[..., Sequence[Tensor]]
"""Converts nodes on the tensors that it is given. It may use outer ones too."""
Type: TypeAlias = tuple[KnownShape, DType]

_ANY_SIZE = 2**6 * 3**2 * 5 * 7
"""Large enough for a window, and divisible into heads or patches."""


class Cut(NamedTuple):
    network: Network
    reads: tuple[int, ...]
    """The input of the enclosing node that each of its variables stands for."""
    results: Sequence[Tensor]


class Enclosure:
    """A node with subgraphs. Its `inputs` grow by the outer tensors that those turn out to use."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = list(inputs)
        self._shapes: dict[int, KnownShape] = {}
        self._captured: dict[Entry, int] = {}
        self._cuts: list[Cut] = []

    def add(self, body: Body, types: Sequence[Type] = ()) -> Cut:
        """A subgraph, whose arguments have these `types` and stand for the first inputs."""
        start = Emitted("", {}).serial
        arguments = [variable("argument", *type) for type in types]
        results = [emit("_copy", _opaque(each)) for each in body(*arguments)]
        positions = {each.entry: position for position, each in enumerate(arguments)}
        self._shapes.update((position, each.shape) for position, each in enumerate(arguments))
        variables: dict[int, Node] = {}
        copies: dict[Node, Node] = {}

        def is_inner(node: Node) -> bool:
            return isinstance(node, Emitted) and node.serial > start

        def copied(tensor: Tensor) -> Entry:
            if is_inner((entry := tensor.entry).node):
                return Entry(copies[entry.node], entry.output)
            position = positions[entry] if entry in positions else self._capture(tensor)
            made = Node(VARIABLE, f"input{position}", is_local=True)
            return Entry(variables.setdefault(position, made))

        for node in _behind([each.entry.node for each in results], is_inner):
            name, inputs = node.name or node.op.strip("_"), tuple(map(copied, node.operands))
            copies[node] = Node(node.op, name, node.attrs, inputs, subgraphs=node.subgraphs)
        network = Network(map(copied, results))
        position_of = {node: position for position, node in variables.items()}
        reads = tuple(position_of[node] for node in network.variables.values())
        self._cuts.append(Cut(network, reads, results))
        return self._cuts[-1]

    def have_equal_sizes(self, *sides: Sequence[Entry | int]) -> bool:
        """Whether subgraphs' outputs, or their arguments by position, are sure to pair up.

        Open sizes are first all taken as one, because operands that broadcast mostly are equal.
        """
        if any(cut.network.has_sizes_from_data for cut in self._cuts):
            return False
        for hint in _ANY_SIZE, None:
            with sizes.Assumptions().active(), contextlib.suppress(MXNetError):
                found = self._symbolic_shapes(hint)
                left, right = ([found[each] for each in side] for side in sides)
                return left == right and None not in left
        return False

    def _symbolic_shapes(self, hint: int | None) -> dict[Entry | int, Shape | None]:
        assumptions = sizes.current()

        def open_size() -> Dim:
            return dims.symbol("?") if hint is None else assumptions.size("?", hint)

        given = {
            position: tuple(open_size() if size is None else size for size in shape)
            for position, shape in self._shapes.items()
        }
        found: dict[Entry | int, Shape | None] = dict(given.items())
        for network, reads, _ in self._cuts:
            inference = ShapeInference(network, {f"input{at}": given[at] for at in reads})
            found.update((head, inference[head]) for head in network.heads)
        return {key: s and tuple(map(assumptions.resolve, s)) for key, s in found.items()}

    def _capture(self, tensor: Tensor) -> int:
        if (entry := tensor.entry) not in self._captured:
            self._shapes[len(self._inputs)] = tensor.shape
            self._captured[entry] = len(self._inputs)
            self._inputs.append(tensor)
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
