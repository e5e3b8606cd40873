"""Replaces float layers by quantized ones, with conversions where the two kinds meet.

Names and forms are MXNet's, so that it runs the result, and lists of layers to exclude carry over.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.network import editing
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.rewrites.fusing import CONV, DENSE, has_channels_first, operator_of
from glassnet.graph.operators.quantized.ranges import Calibration
from glassnet.graph.operators.registry import Role

QUANTIZE, REQUANTIZE = "_contrib_quantize_v2", "_contrib_requantize"
DEQUANTIZE, NORM = "_contrib_dequantize", "_contrib_quantized_batch_norm"
STORED_SUFFIXES = ("_quantize", "_quantize_min", "_quantize_max")
"""Of the three parameters that stand for a quantized one."""

_PREFIX = "quantized_"
_PRODUCTS = {
    CONV: CONV,
    DENSE: DENSE,
    "Convolution": "_contrib_quantized_conv",
    "FullyConnected": "_contrib_quantized_fully_connected",
}
_COUNTERPARTS = _PRODUCTS | {
    "Activation": "_contrib_quantized_act",
    "BatchNorm": NORM,
    "Concat": "_contrib_quantized_concat",
    "Embedding": "_contrib_quantized_embedding",
    "Flatten": "_contrib_quantized_flatten",
    "Pooling": "_contrib_quantized_pooling",
    "elemwise_add": "_contrib_quantized_elemwise_add",
}


class Choices(NamedTuple):
    excluded_nodes: Collection[str] = ()
    excluded_operators: Collection[str] = ()
    stored: Collection[str] = ()
    """The variables that are parameters, and so can be stored as integers."""
    out_type: str = "int8"
    only_between_products: bool = False
    by_channel: bool = False
    will_be_calibrated: bool = True


def quantize(network: Network, choices: Choices) -> list[Entry]:
    """The new heads, not yet calibrated."""
    chosen = _chosen(network, choices)
    triples: dict[Entry, Sequence[Entry]] = {}
    """For each tensor in the copy, its integers and bounds, once they exist."""

    def in_integers(entry: Entry, is_weight: bool) -> Sequence[Entry]:
        if entry not in triples:
            if is_weight and entry.node.is_variable and entry.node.name in choices.stored:
                triples[entry] = [Entry(Node(VARIABLE, entry.name + x)) for x in STORED_SUFFIXES]
            else:
                name, kind = editing.entry_name(entry), "int8" if is_weight else choices.out_type
                triples[entry] = _node(QUANTIZE, f"{name}_quantize", [entry], out_type=kind)
        return triples[entry]

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        if node not in chosen:
            return None
        kind, given, bounds = operator_of(node), list(inputs), list[Entry]()
        for position in _quantized_inputs(node, choices.by_channel):
            is_weight = Role.WEIGHT in node.roles()[position]
            given[position], *pair = in_integers(inputs[position], is_weight)
            bounds += pair
        layer = editing.copied(node, (*given, *bounds))
        layer.op, layer.name = _COUNTERPARTS[kind], _PREFIX + node.name
        if kind in (CONV, DENSE):
            layer.attrs["quantized"] = "true"
        if kind == DENSE and choices.by_channel:
            layer.attrs["channel_wise_quantize"] = "true"
        results = layer.outputs
        if kind in _PRODUCTS or kind == "elemwise_add":
            name = f"requantize_{node.name}"
            results = _node(REQUANTIZE, name, results, out_type=choices.out_type)
        (reals,) = _node(DEQUANTIZE, f"{node.name}_dequantize", results)
        triples[reals] = results
        return [reals]

    return editing.rebuild(network.heads, replace)


def _node(op: str, name: str, inputs: Sequence[Entry], **attrs: str) -> list[Entry]:
    return Node(op, name, attrs, tuple(inputs), inputs[0].node.source).outputs


def _quantized_inputs(node: Node, by_channel: bool) -> Sequence[int]:
    kind, positions = operator_of(node), range(len(node.inputs))
    if kind in (CONV, "BatchNorm") or (kind == DENSE and by_channel):
        return [each for each in positions if Role.WEIGHT not in node.roles()[each]]
    return positions[1:] if kind == "Embedding" else positions


def _has_counterpart(node: Node, will_be_calibrated: bool) -> bool:
    kind = operator_of(node)
    own = node.instance.attributes if kind else {}
    match kind:
        case "Convolution":
            return has_channels_first(node) and own["num_group"] == 1
        case "Pooling":
            return has_channels_first(node) and own["pool_type"] in ("avg", "max")
        case "Activation":
            return bool(own["act_type"] == "relu")
        case "BatchNorm":
            return bool(will_be_calibrated and own["axis"] == 1 and not own["output_mean_var"])
        case "Concat":
            return bool(own["dim"] > 0)
    return kind in _COUNTERPARTS and not own.get("quantized")


def _chosen(network: Network, choices: Choices) -> set[Node]:
    def is_excluded(node: Node) -> bool:
        parts = [node, *(each for inner in node.subgraphs for each in inner.nodes)]
        return any(
            part.name in choices.excluded_nodes
            or {part.op, operator_of(part)} & set(choices.excluded_operators)
            for part in parts
            if not part.is_variable
        )

    dtypes = infer_dtypes(network, {}, complete=True)
    able = [
        node
        for node in network.nodes
        if _has_counterpart(node, choices.will_be_calibrated)
        and dtypes.get(Entry(node)) == FLOAT32
        and not is_excluded(node)
    ]
    if not choices.only_between_products:
        return set(able)
    after = {node for node in able if operator_of(node) in _PRODUCTS}
    before = set(after)
    for node in able:
        if any(source in after for source, _ in node.inputs):
            after.add(node)
    for node in reversed(able):
        if node in before:
            before.update(source for source, _ in node.inputs)
    return after & before


def measured_tensor(node: Node) -> str | None:
    """What a monitor of the float network calls the tensor whose range `node` needs, if any."""
    if node.op == QUANTIZE:
        return editing.entry_name(node.inputs[0])
    if node.op in (REQUANTIZE, NORM):
        layer = node if node.op == NORM else node.inputs[0].node
        return f"{layer.name.removeprefix(_PREFIX)}_output"
    return None


def calibrate(network: Network, ranges: Mapping[str, Calibration]) -> list[Entry]:
    """A copy in which the conversions have these ranges of the float network's tensors."""
    heads = editing.rebuild(network.heads)
    for node in Network(heads).nodes:
        if (name := measured_tensor(node)) is not None and name in ranges:
            low, high = ranges[name]
            if not -float("inf") < low - high < float("inf"):
                raise ArgumentError(f"{node}: {name} has the range {low} to {high}; is it finite?")
            node.attrs.update(min_calib_range=repr(low), max_calib_range=repr(high))
    return heads
