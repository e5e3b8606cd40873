"""The nodes of MXNet's MKLDNN back end: a product and the layers after it, in float or in bytes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT8, UINT8
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import channel_axis
from glassnet.graph.operators.quantized.forms import WITH_RANGE
from glassnet.graph.operators.quantized.fusions import Fusion, chain_in
from glassnet.graph.operators.quantized.layers import layer_sums, result_of
from glassnet.graph.operators.quantized.ranges import Quantized, Range
from glassnet.graph.operators.quantized.sums import Output, Stage, Sums, wide
from glassnet.graph.operators.registry import Call, Operator, each_number, operator

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network, Node

_NORM, _ADD = "BatchNorm", "elemwise_add"
_ACTIVATIONS = ("Activation", "LeakyReLU", "clip", "abs", "exp", "sqrt", "square")
_NEVER_NEGATIVE = ("relu", "sigmoid", "softrelu", "clip", "abs", "exp", "sqrt", "square")


def _kind(layer: Node) -> str:
    return str(layer.instance.attributes.get("act_type", layer.instance.operator.name))


def _keywords(layer: Node, call: Call) -> dict[str, Any]:
    """What the layer's function takes. These nodes only infer, whatever the mode."""
    instance = layer.instance
    keywords = dict(instance.attributes)
    for name, value in instance.scalars.items():
        keywords[name] = each_number(value, lambda number: p.scalar(number, FLOAT64))
    if instance.operator.signature.takes_call:
        keywords["call"] = call
    return keywords | {"use_global_stats": True} if _kind(layer) == _NORM else keywords


def _applied(layer: Node, inputs: Sequence[Value], call: Call) -> Value:
    operator = layer.instance.operator
    absent = [None] * (len(operator.signature.inputs) - len(inputs))
    return result_of(operator, *inputs, *absent, **_keywords(layer, call))


def _in_float(inputs: Sequence[Value], fusion: Fusion, call: Call) -> list[Value]:
    results: list[Value] = []
    for layer in fusion.layers:
        read = [inputs[position] for position in fusion.positions_read_by(layer)]
        results = [_applied(layer, [*results, *read], call)]
    return results


def _activated(layer: Node, call: Call, steps: Value, scale: Value) -> Value:
    match _kind(layer):
        case "relu" | "leaky" | "abs":  # these commute with a scale
            return _applied(layer, [steps], call)
        case "clip":
            own = layer.instance.attributes
            return p.clip(steps, scale * own["a_min"], scale * own["a_max"])
    return _applied(layer, [steps / scale], call) * scale


def _added(residual: Quantized, steps: Value, scale: Value) -> Value:
    return p.fma(residual.integers.astype(FLOAT32), scale / residual.scale, steps)


def _folded(
    weight: Value, bias: Value | None, norm: Mapping[str, Any], parameters: Sequence[Value]
) -> tuple[Value, Value]:
    """The weight and the bias that do the work of a BatchNorm too."""
    gamma, beta, mean, variance = parameters
    deviation = p.sqrt(variance.astype(FLOAT64) + norm["eps"])
    factor = ((1 if norm["fix_gamma"] else gamma.astype(FLOAT64)) / deviation).astype(FLOAT32)
    offset = -mean if bias is None else bias - mean
    return weight * p.along(factor, 0, weight.ndim), beta + factor * offset


def _in_bytes(weight: Value, by_filter: bool) -> Quantized:
    limit = abs(weight).max(range(1, weight.ndim), keepdims=True)
    return Quantized.of(weight, Range.around_zero(limit if by_filter else limit.max()), INT8)


def _layer_in_bytes(inputs: Sequence[Value], fusion: Fusion, call: Call) -> list[Value]:
    """A convolution or a dense layer. Float weights are quantized here, and so only once."""
    assert fusion.output is not None
    first, *rest = fusion.layers
    bias = inputs[2] if len(first.inputs) > 2 else None
    if 1 in fusion.bounds:
        weight = fusion.quantized(inputs, 1)
        bias = None if bias is None else fusion.quantized(inputs, 2).reals
    else:
        reals = inputs[1]
        while rest and _kind(rest[0]) == _NORM:
            parameters = [inputs[position] for position in fusion.positions_read_by(rest[0])]
            reals, bias = _folded(reals, bias, rest.pop(0).instance.attributes, parameters)
        weight = _in_bytes(reals, by_filter=fusion.output != Output())  # int32 has one range
    stages: list[Stage] = []
    addends = []
    for layer in rest:
        if _kind(layer) == _ADD:
            residual = fusion.quantized(inputs, *fusion.positions_read_by(layer))
            stages.append(functools.partial(_added, residual))
            addends.append(residual.range)
        else:
            stages.append(functools.partial(_activated, layer, call))
    data, keywords = fusion.quantized(inputs, 0), _keywords(first, call)
    sums = layer_sums(first.instance.operator, data, weight, bias, **keywords)
    return sums.results(fusion.output, stages, addends)


def _attention_in_bytes(inputs: Sequence[Value], fusion: Fusion, call: Call) -> list[Value]:
    assert fusion.output is not None
    (layer,) = fusion.layers
    given = [fusion.quantized(inputs, position) for position in fusion.bounds]
    values = _applied(layer, list(map(wide, given)), call)
    time, _, features = inputs[0].shape
    depth = time if len(given) == 2 else features // (3 * layer.instance.attributes["heads"])
    return Sums(values, depth, (given[0], given[-1])).results(fusion.output)


def _fused_operator(name: str, in_bytes: Any, summary: str) -> Operator:
    def function(
        *inputs: Value,
        quantized: bool = False,
        min_calib_range: float | None = None,
        max_calib_range: float | None = None,
        enable_float_output: bool = False,
        channel_wise_quantize: bool | None = None,
        definition: Fusion,
        call: Call,
    ) -> list[Value]:
        return list((in_bytes if quantized else _in_float)(inputs, definition, call))

    function.__doc__ = summary
    return operator(name)(function)


def _output(
    layers: Sequence[Node], lowest: float | None, highest: float | None, is_float: bool
) -> Output:
    last = layers[-1]
    is_unsigned = _kind(last) in _NEVER_NEGATIVE and last.instance.attributes.get("a_min", 0) >= 0
    return Output.of(lowest, highest, is_float, UINT8 if is_unsigned else INT8)


def _variable_slots(layer: Node) -> list[str]:
    slots = zip(layer.instance.inputs, layer.inputs)
    return [slot.name for slot, (source, _) in slots if source.is_variable]


fused_conv = _fused_operator(
    "_sg_mkldnn_conv",
    _layer_in_bytes,
    "A convolution, and perhaps a BatchNorm, a sum and an activation, as its subgraph has them.",
)
fused_dense = _fused_operator(
    "_sg_mkldnn_fully_connected",
    _layer_in_bytes,
    "A dense layer, and perhaps an activation, as its subgraph has them.",
)
fused_scores = _fused_operator(
    "_sg_mkldnn_selfatt_qk", _attention_in_bytes, "The scores of self-attention."
)
fused_values = _fused_operator(
    "_sg_mkldnn_selfatt_valatt", _attention_in_bytes, "The values that self-attention mixes."
)


@fused_conv.defined_by
def _(
    subgraphs: Sequence[Network],
    quantized: bool,
    min_calib_range: float | None,
    max_calib_range: float | None,
    enable_float_output: bool,
) -> Fusion:
    layers = chain_in(subgraphs, "Convolution", (_NORM, _ADD, *_ACTIVATIONS))
    spelling = {"moving_mean": "mean", "moving_var": "var", "rhs": "sum"}
    names = [spelling.get(slot, slot) for layer in layers for slot in _variable_slots(layer)]
    if not quantized:
        return Fusion(subgraphs[0], layers, names, {}, None, ["output"])
    own = layers[0].instance.attributes
    for place, layer in enumerate(layers):
        axis = layer.instance.attributes.get("axis", 0) - channel_axis(own["layout"])
        if _kind(layer) == _NORM and (place != 1 or axis % (len(own["kernel"]) + 2)):
            raise MXNetError(f"{layer} cannot be folded into the weights, which is unsupported")
    bounds = {i: (f"{x}_min", f"{x}_max") for i, x in enumerate(names) if x in ("data", "sum")}
    output = _output(layers, min_calib_range, max_calib_range, enable_float_output)
    outputs = ["output", "output_min", "output_max"][: len(output.dtypes)]
    return Fusion(subgraphs[0], layers, names, bounds, output, outputs)


@fused_dense.defined_by
def _(
    subgraphs: Sequence[Network],
    quantized: bool,
    min_calib_range: float | None,
    max_calib_range: float | None,
    enable_float_output: bool,
    channel_wise_quantize: bool | None,
) -> Fusion:
    layers = chain_in(subgraphs, "FullyConnected", _ACTIVATIONS)
    names = list(subgraphs[0].variables)
    if not quantized:
        return Fusion(subgraphs[0], layers, names, {}, None, ["output"])
    slots = _variable_slots(layers[0])[: 1 if channel_wise_quantize else None]
    bounds = {position: (f"min_{slot}", f"max_{slot}") for position, slot in enumerate(slots)}
    output = _output(layers, min_calib_range, max_calib_range, enable_float_output)
    return Fusion(subgraphs[0], layers, names, bounds, output, WITH_RANGE[: len(output.dtypes)])


def _attention(
    layer: str,
    subgraphs: Sequence[Network],
    quantized: bool,
    min_calib_range: float | None,
    max_calib_range: float | None,
    enable_float_output: bool,
) -> Fusion:
    layers = chain_in(subgraphs, f"_contrib_interleaved_matmul_selfatt_{layer}", ())
    names = _variable_slots(layers[0])
    if not quantized:
        return Fusion(subgraphs[0], layers, names, {}, None, ["output"])
    short = ("qkv", "attention")[: len(names)]
    bounds = {position: (f"min_{name}", f"max_{name}") for position, name in enumerate(short)}
    output = Output.of(min_calib_range, max_calib_range, enable_float_output)
    return Fusion(subgraphs[0], layers, names, bounds, output, WITH_RANGE[: len(output.dtypes)])


fused_scores.defined_by(functools.partial(_attention, "qk"))
fused_values.defined_by(functools.partial(_attention, "valatt"))
