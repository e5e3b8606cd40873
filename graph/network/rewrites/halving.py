"""Lets a network take the weights of its products in bfloat16."""

from __future__ import annotations

from collections.abc import Container, Sequence

from glassnet.graph.dtypes import NAMES
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network, Node

_PRODUCTS = frozenset({"Convolution", "FullyConnected", "dot", "_onnx_convolution"})
_BFLOAT16 = str(NAMES.index("bfloat16"))


def right_factors(network: Network) -> frozenset[str]:
    """The variables that are only read as the right factors of products, perhaps transposed."""
    read_otherwise = {head.node for head in network.heads}
    for node in reversed(network.nodes):
        for position, (source, _) in enumerate(node.inputs):
            is_passed_on = node.op == "transpose" and node not in read_otherwise
            if not (is_passed_on or (node.op in _PRODUCTS and position == 1)):
                read_otherwise.add(source)
    others = {node.name for node in read_otherwise if node.is_variable}
    return frozenset(network.variables.keys() - others)


def widening(network: Network, names: Container[str]) -> Network:
    """The same network, but that these variables are bfloat16, and are cast to float32."""

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        if not (node.is_variable and node.name in names):
            return None
        narrow = editing.copied(node, ())
        narrow.attrs["__dtype__"] = _BFLOAT16
        cast = Node("Cast", f"{node.name}/widened", {"dtype": "float32"}, (Entry(narrow),))
        return [Entry(cast)]

    return Network(editing.rebuild(network.heads, replace))
