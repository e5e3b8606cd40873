"""The form of a `_sg_mkldnn_*` node, which holds a chain of float layers as its subgraph.

Its inputs are the subgraph's variables, and then the bounds of those that arrive as integers.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from glassnet._support.errors import MXNetError
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, INT8, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.quantized.forms import SINGLE, require_bytes
from glassnet.graph.operators.quantized.ranges import Quantized
from glassnet.graph.operators.quantized.sums import Output
from glassnet.graph.operators.registry import Role, Slot

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network, Node


def chain_in(subgraphs: Sequence[Network], first: str, others: Collection[str]) -> list[Node]:
    """The layers of the one subgraph. Each reads the one before it, and otherwise variables."""
    if len(subgraphs) != 1 or len(subgraphs[0].heads) != 1:
        raise MXNetError("it takes one subgraph, with one output")
    layers = [node for node in subgraphs[0].nodes if not node.is_variable]
    if not layers or layers[0].instance.operator.name != first:
        raise MXNetError(f"its subgraph must start with {first}")
    for before, layer in itertools.pairwise(layers):
        head, *rest = (entry.node for entry in layer.inputs)
        is_link = head is before and all(each.is_variable for each in rest)
        if not is_link or len(layer.outputs) > 1 or layer.instance.operator.name not in others:
            raise MXNetError(f"{layer} after {before} in its subgraph is unsupported")
    return layers


@dataclass(eq=False)
class Fusion:
    """The definition of such a node."""

    body: Network
    layers: Sequence[Node]
    names: Sequence[str]
    """Of the inputs that the subgraph reads."""
    bounds: dict[int, tuple[str, str]]
    """For each of those that is quantized, by its position, the names of its bounds."""
    output: Output | None
    """None if nothing is quantized."""
    outputs: Sequence[str]

    def __post_init__(self) -> None:
        if len(self.names) != len(self.body.variables):
            raise MXNetError(
                f"its subgraph has {len(self.body.variables)} inputs, but its layers take "
                f"{', '.join(self.names)}"
            )

    @cached_property
    def inputs(self) -> list[Slot]:
        roles = list(self.body.variable_roles.values())
        bounds = [
            Slot(name, SINGLE | roles[position] & Role.WEIGHT)
            for position, pair in self.bounds.items()
            for name in pair
        ]
        return [*map(Slot, self.names, roles), *bounds]

    def quantized(self, inputs: Sequence[Value], position: int) -> Quantized:
        low = len(self.names) + 2 * list(self.bounds).index(position)
        return Quantized.given(inputs[position], inputs[low], inputs[low + 1])

    def positions_read_by(self, layer: Node) -> list[int]:
        order = list(self.body.variables)
        return [order.index(node.name) for node, _ in layer.inputs if node.is_variable]

    @cached_property
    def _twins(self) -> dict[int, int]:
        """The ports that the subgraph has too, each with the subgraph's."""
        own = [*range(len(self.names)), len(self.inputs)]
        return {port: twin for twin, port in enumerate(own, len(self.inputs) + len(self.outputs))}

    @cached_property
    def _bound_ports(self) -> list[int]:
        count = len(self.inputs) + len(self.outputs)
        return [port for port in range(count) if port not in self._twins]

    def shapes(self, known: Sequence[Shape | None]) -> Iterator[tuple[int, Shape]]:
        yield from ((port, (1,)) for port in self._bound_ports)
        for pair in self._twins.items():
            for source, port in (pair, pair[::-1]):
                if (shape := known[source]) is not None:
                    yield port, shape

    def dtypes(self, known: Sequence[DType | None]) -> Iterator[tuple[int, DType]]:
        if self.output is None:
            for pair in self._twins.items():
                for source, port in (pair, pair[::-1]):
                    if (dtype := known[source]) is not None:
                        yield port, dtype
            return
        yield from ((port, FLOAT32) for port in (*self._bound_ports, *self._twins.values()))
        yield len(self.inputs), self.output.dtype
        for position, slot in enumerate(self.inputs[: len(self.names)]):
            if position not in self.bounds:
                yield position, FLOAT32
            elif Role.WEIGHT in slot.role:
                yield position, INT8
            else:
                require_bytes(known[position])
