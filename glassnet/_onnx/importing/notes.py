"""Notes in the nodes that an import makes what the file says of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glassnet._onnx.messages import NodeProto
from glassnet.graph.network import provenance
from glassnet.graph.network.monitoring import Steps
from glassnet.graph.network.nodes import Node

from . import folding
from .tensors import Tensor

_SCOPES = "pkg.torch.onnx.name_scopes"
"""A Python list of the paths of the modules around a node, and then a name for the node."""
_LAST_BUT_ONE = re.compile(r".*'([^']*)', '[^']*'\]")
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
_DOMAINS = ("", "ai.onnx", "com.microsoft")
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")


def note_layer(node: NodeProto, name: str, results: Mapping[str, Tensor]) -> None:
    """`results` are under their tensors' names. What has no layer yet was made for this one."""
    facts = {provenance.LAYER: name, provenance.KIND: str(node.op_type)}
    if module := module_of(node):
        facts[provenance.MODULE] = module
    waiting = [each.entry.node for each in results.values()]
    while waiting:
        made = waiting.pop()
        if not made.is_variable and provenance.LAYER not in made.attrs:
            made.attrs.update(facts)
            waiting += (entry.node for entry in made.inputs)
    for tensor, result in results.items():
        if result.contents is not None and not result.sources:
            result.entry.node.attrs[provenance.FOLDED] = "True"
        provenance.add_to_table(result.entry.node, provenance.TENSORS, tensor, result.entry.output)


def note_copy(copy: Node) -> None:
    """A node that only renames an output belongs to the layer that computes it."""
    known = copy.inputs[0].node.attrs
    keys = provenance.LAYER, provenance.KIND, provenance.MODULE
    copy.attrs.update((key, known[key]) for key in keys if key in known)


def module_of(node: NodeProto) -> str:
    for each in getattr(node, "metadata_props", ()):  # older versions of ONNX have none
        if each.key == _SCOPES and (found := _LAST_BUT_ONE.fullmatch(str(each.value))):
            return found[1].replace(_NO_MODULE, "")
    return ""


def note_steps(nodes: Sequence[NodeProto], tensors: Mapping[str, Any], prefix: str) -> None:
    """Tell the quantized tensors among those of `nodes` which real numbers they stand for."""

    def operand(name: str) -> float | str:
        if not name:
            return 0
        known = tensors[name].contents
        is_fixed = known is not None and folding.is_numeric(known) and not tensors[name].sources
        if is_fixed and known.size == 1:
            return float(known.item())
        return name if tensors[name].entry.node.name == name else f"{prefix}{name}"

    for name, scale, zero, axis in _quantized(nodes):
        node, output = tensors[name].entry
        steps = Steps(operand(scale), operand(zero), axis)
        provenance.add_to_table(node, provenance.QUANTIZED, str(output), steps)


def _quantized(nodes: Sequence[NodeProto]) -> Iterator[tuple[str, str, str, int]]:
    """The names of a tensor, its scale and its zero point, and their axis."""
    nodes = [node for node in nodes if node.domain in _DOMAINS]  # a function may have any name
    makers = {name: node for node in nodes for name in node.output}
    for node in nodes:
        given, made = [*node.input, ""], [*node.output, "", ""]
        match node.op_type:
            case "QuantizeLinear" | "DequantizeLinear":
                settings = {each.name: each.i for each in node.attribute}
                if not settings.get("block_size"):
                    name = made[0] if node.op_type == "QuantizeLinear" else given[0]
                    yield name, given[1], given[2], settings.get("axis", 1)
            case "DynamicQuantizeLinear" if all(made[:3]):
                yield made[0], made[1], made[2], 0
            case "QLinearConv" | "QLinearMatMul":
                rows, columns = (1, 0) if node.op_type == "QLinearConv" else (-2, -1)
                yield given[0], given[1], given[2], rows
                yield given[3], given[4], given[5], columns
                yield made[0], given[6], given[7], rows
            case "Mul":
                yield from _rescaled(node, makers)
                yield from _rescaled(node, makers, side=1)


def _rescaled(
    node: NodeProto, makers: Mapping[str, NodeProto], side: int = 0
) -> Iterator[tuple[str, str, str, int]]:
    """Where `node` is `Cast(product(x, w)) * (x_scale * w_scale)`, as dynamic quantizers write."""
    cast, scale = makers.get(node.input[side]), node.input[1 - side]
    product = makers.get(cast.input[0]) if cast and cast.op_type == "Cast" else None
    if not (cast and product and product.op_type in _INTEGER_PRODUCTS):
        return
    yield from ((each.output[0], scale, "", -1) for each in (product, cast))
    quantizer, scales = makers.get(product.input[0]), makers.get(scale)
    if quantizer and scales and scales.op_type == "Mul":
        others = [name for name in scales.input if name not in quantizer.output]
        if len(others) == 1:
            zero = [*product.input, "", ""][3]
            yield product.input[1], others[0], zero, 0 if product.op_type == "ConvInteger" else -1
