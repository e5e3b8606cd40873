"""Has quantized layers give their results in the form in which those are read."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.rewrites.fusing import CONV, DENSE, sole_readers
from glassnet.graph.network.rewrites.quantizing import DEQUANTIZE, REQUANTIZE

_BOUNDS = ("min_calib_range", "max_calib_range")
_CONCAT, _POOLING = "_contrib_quantized_concat", "_contrib_quantized_pooling"
_CAN_NARROW = (CONV, DENSE, "_contrib_quantized_elemwise_add")


def absorb_conversions(network: Network) -> list[Entry]:
    """The new heads. A layer takes over a calibrated `requantize`, a dense one `dequantize` too."""
    readers = sole_readers(network)

    def only_source(node: Node) -> Node | None:
        source = node.inputs[0].node
        is_whole = editing.is_understood(source) and list(node.inputs) == source.outputs
        return source if is_whole and readers.get(source) is node else None

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        source = only_source(node) if node.op in (REQUANTIZE, DEQUANTIZE) else None
        if source is None:
            return None
        layer = inputs[0].node
        if node.op == REQUANTIZE:
            if layer.op not in _CAN_NARROW or not _is_calibrated(node):
                return None
            return _changed(layer, layer.attrs | {key: node.attrs[key] for key in _BOUNDS})
        if layer.op == REQUANTIZE and only_source(source):
            layer = layer.inputs[0].node
        if layer.op != DENSE:
            return None
        attrs = {key: text for key, text in layer.attrs.items() if key not in _BOUNDS}
        return _changed(layer, attrs | {"enable_float_output": "true"})

    heads = editing.rebuild(network.heads, replace)
    _align_concatenated(Network(heads))
    return heads


def _is_calibrated(node: Node) -> bool:
    attributes = node.instance.attributes if editing.is_understood(node) else {}
    return all(attributes.get(key) is not None for key in _BOUNDS)


def _changed(layer: Node, attrs: dict[str, str]) -> list[Entry]:
    copy = editing.copied(layer, layer.inputs)
    copy.attrs = attrs
    return copy.outputs


def _align_concatenated(network: Network) -> None:
    """Give one range to the layers that only feed one concatenation, so that none rounds twice."""
    readers, roots = sole_readers(network), dict[Node, Node]()
    feeders: dict[Node, list[Node]] = collections.defaultdict(list)
    for node in reversed(network.nodes):
        root = roots.get(readers[node]) if node in readers else None
        if node.op == _CONCAT or (root and node.op == _POOLING):
            roots[node] = root or node
        elif root and _is_calibrated(node):
            feeders[root].append(node)
    for nodes in feeders.values():
        lows, highs = ([0.0, *(n.instance.attributes[key] for n in nodes)] for key in _BOUNDS)
        for node in nodes:
            node.attrs.update(zip(_BOUNDS, map(repr, (min(lows), max(highs)))))
            del node.instance  # it was parsed from the old ones
