"""Finds all the nodes that cannot be exported, and says in one error what ONNX lacks for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from glassnet._onnx.exporting.translation import FUNCTIONS
from glassnet._support.errors import MXNetError, listing
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.nodes import Network, Node
from glassnet.graph.primitives.compound import HostCall
from glassnet.graph.primitives.contraction import Convolution, TransposedConvolution
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.sequential import FindMaxima, Suppress

# Why a host call has no translation, by a part of the name of the module that defines it.
_REASONS = {
    "linalg": "it needs a matrix factorisation or solver, and ONNX has none",
    "custom": "ONNX cannot call Python",
    "sampling": "ONNX draws only uniform, normal and multinomial numbers",
    "ordering": "ONNX has no histogram",
    "detection": "ONNX has no such greedy choice",
    "masking": "its size depends on the data, which the exporter does not support",
}
_OTHERWISE = "it is computed by NumPy, and the exporter has no ONNX form of it"


def require_known_operators(network: Network) -> None:
    unknown = (node for node in network.nested_nodes if not (node.is_variable or node.is_known))
    _refuse((node, "glassnet does not have this operator") for node in unknown)


def require_translatable(graph: Graph) -> None:
    """Refuse what the expansions have left of host calls, and of functions that ONNX lacks."""
    values = _nested_values(graph)
    _refuse((v.origin, reason) for v in values if v.origin and (reason := _reason(v, v.origin)))


def _nested_values(graph: Graph) -> Iterator[Value]:
    for value in graph.values:
        yield value
        match value.primitive:
            case Scan(body):
                yield from _nested_values(body)
            case Branch(then, otherwise):
                yield from _nested_values(then)
                yield from _nested_values(otherwise)


def _reason(value: Value, node: Node) -> str | None:
    match value.primitive:
        case Map(function) if function not in FUNCTIONS:
            return f"ONNX has no {function} function"
        case Convolution() | TransposedConvolution():
            return f"ONNX has no convolution in {value.dtype}"
        case Suppress():
            return "ONNX only suppresses float32 boxes"
        case FindMaxima():
            return "ONNX cannot find the maxima of regions in this dtype"
        case HostCall():
            parts = node.instance.operator.function.__module__.split(".")
            return next((_REASONS[part] for part in parts if part in _REASONS), _OTHERWISE)
    return None


def _refuse(found: Iterable[tuple[Node, str]]) -> None:
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, reason in dict.fromkeys(found):
        names[node.op, reason].append(node.name)
    if names:
        lines = (f"  {op} ({listing(nodes)}): {reason}" for (op, reason), nodes in names.items())
        advice = "get_internals() gives the parts of the graph above them"
        raise MXNetError("\n".join(["these operators cannot be exported to ONNX:", *lines, advice]))
