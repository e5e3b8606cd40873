"""Operators that ONNX has a node of its own for, which runtimes run faster than their traces.

A layer is a rule. Its parameters name what it wants: the operator's inputs, its attributes, and
`output`, the type of its first output. It returns the first outputs, or None to keep the trace.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from glassnet._onnx.exporting import recurrent
from glassnet._onnx.exporting.draft import call, call_on
from glassnet._onnx.exporting.expansions.products import far_padding, window_attributes
from glassnet.graph import ir
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, widened
from glassnet.graph.ir import Type, Value
from glassnet.graph.network.lowering import Lowered
from glassnet.graph.network.nodes import Entry, Node
from glassnet.graph.operators import registry
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.geometry import Layout, channel_axis
from glassnet.graph.operators.nn.pooling import Convention, pooling_windows

Layer: TypeAlias = Callable[..., "Value | Sequence[Value] | None"]

_LAYERS: dict[str, Layer] = {"RNN": recurrent.rnn}


def with_layers(lowered: Lowered) -> dict[Entry, Value]:
    """The value of each operator's outputs, in a marked graph, once the layers are replaced."""
    copies = {value: value for value in lowered.graph.inputs}

    def copied(values: Sequence[Value]) -> list[Value]:
        for value in ir.ancestors(values, known=copies):
            copies[value] = value.with_operands(tuple(copies[each] for each in value.operands))
        return [copies[value] for value in values]

    found: dict[Entry, Value] = {}
    for node, inputs, outputs in lowered.boundaries:
        slots = zip(node.instance.inputs, inputs)
        given = {slot.name: copied([value])[0] for slot, value in slots if value is not None}
        with ir.attributed_to(node):
            for output, result in zip(outputs, _layer_results(node, given, outputs[0].type)):
                copies[output] = result.astype(output.dtype).reshape(*output.shape)
        found.update(zip(node.outputs, copied(outputs)))
    return found


def _layer_results(node: Node, given: dict[str, Value], output: Type) -> Sequence[Value]:
    """Layers compute in float32, the one type for which every runtime has them."""
    instance = node.instance
    layer = _LAYERS.get(instance.operator.name)
    if layer is None or widened(output.dtype) != FLOAT32:
        return ()
    wide = {name: value.astype(widened(value.dtype)) for name, value in given.items()}
    if next(iter(wide.values())).dtype != FLOAT32:
        return ()
    absent = dict.fromkeys(registry.wants(layer))
    facts = {**absent, **instance.attributes, **wide, "output": Type(output.shape, FLOAT32)}
    results = registry.ask(layer, facts)
    return [results] if isinstance(results, Value) else results or ()


def _layer(*operators: str) -> Callable[[Layer], Layer]:
    def register(layer: Layer) -> Layer:
        _LAYERS.update(dict.fromkeys(operators, layer))
        return layer

    return register


@_layer("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm")
def _batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    eps: float,
    fix_gamma: bool,
    axis: int | None,
) -> Value | None:
    if axis is not None and p.normalize_axis(axis, data.ndim) != 1:
        return None
    scale = p.full(beta.shape, 1, FLOAT32) if fix_gamma else gamma
    return call_on("BatchNormalization", data, scale, beta, moving_mean, moving_var, epsilon=eps)


@_layer("LayerNorm")
def _layer_norm(data: Value, gamma: Value, beta: Value, axis: int, eps: float) -> Value | None:
    if p.normalize_axis(axis, data.ndim) != data.ndim - 1:
        return None
    return call_on("LayerNormalization", data, gamma, beta, epsilon=eps)


@_layer("InstanceNorm")
def _instance_norm(data: Value, gamma: Value, beta: Value, eps: float) -> Value:
    return call_on("InstanceNormalization", data, gamma, beta, epsilon=eps)


@_layer("LRN")
def _lrn(data: Value, alpha: float, beta: float, knorm: float, nsize: int) -> Value | None:
    if data.ndim != 4 or min(alpha, beta) <= 0:  # ONNX Runtime refuses the others
        return None
    return call_on("LRN", data, alpha=alpha, beta=beta, bias=knorm, size=nsize)


@_layer("Activation")
def _activation(data: Value, act_type: str) -> Value | None:
    op_type = {"softrelu": "Softplus", "softsign": "Softsign"}.get(act_type)
    return None if op_type is None else call_on(op_type, data)


@_layer("LeakyReLU")
def _leaky_relu(data: Value, gamma: Value, act_type: str, slope: float) -> Value | None:
    match act_type:
        case "leaky" | "elu":
            return call_on("Elu" if act_type == "elu" else "LeakyRelu", data, alpha=slope)
        case "gelu" | "selu":
            return call_on(act_type.title(), data)
        case "prelu":
            return call_on("PRelu", data, gamma.reshape(*gamma.shape, *[1] * (data.ndim - 2)))
    return None


@_layer("clip")
def _clip(data: Value, a_min: float, a_max: float) -> Value | None:
    bounds = p.scalar(a_min, FLOAT32), p.scalar(a_max, FLOAT32)
    return call_on("Clip", data, *bounds) if a_min <= a_max else None


@_layer("hard_sigmoid")
def _hard_sigmoid(data: Value, alpha: float, beta: float) -> Value:
    return call_on("HardSigmoid", data, alpha=float(alpha), beta=float(beta))


@_layer("Pooling")
def _pooling(
    data: Value,
    output: Type,
    pool_type: str,
    global_pool: bool,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    pooling_convention: Convention,
    count_include_pad: bool | None,
    layout: Layout | None,
) -> Value | None:
    if channel_axis(layout) != 1 or data.ndim > 5:
        return None
    if global_pool:
        op_type = {"avg": "GlobalAveragePool", "max": "GlobalMaxPool"}.get(pool_type)
        return None if op_type is None else call(op_type, output, data)
    if pool_type != "avg":
        return None
    windows = pooling_windows(data.shape, kernel, stride, pad, pooling_convention)
    paddings = (far_padding(w, length, is_pool=True) for w, length in zip(windows, data.shape[2:]))
    after, before = [each for each in paddings if each is not None], [w.before for w in windows]
    counts_padding = count_include_pad is not False and any(before)
    if len(after) < len(windows) or (counts_padding and after != before):
        return None  # ONNX would count a window's overhang too
    form = window_attributes(windows, after)
    return call("AveragePool", output, data, count_include_pad=int(counts_padding), **form)


@_layer("_contrib_AdaptiveAvgPooling2D")
def _adaptive_pooling(data: Value, output: Type) -> Value | None:
    return call("GlobalAveragePool", output, data) if output.shape[2:] == (1, 1) else None


@_layer("ROIPooling")
def _roi_pooling(data: Value, rois: Value, output: Type, spatial_scale: float) -> Value | None:
    """A region of no image gives zeros, where ONNX's fails."""
    if spatial_scale <= 0:
        return None
    image = p.narrow(rois, 1, 0, 1)
    exists = (image >= 0) & (image < data.shape[0])
    regions = p.concatenate([p.where(exists, image, 0), p.narrow(rois, 1, 1, 4)], 1)
    form = {"pooled_shape": output.shape[2:], "spatial_scale": spatial_scale}
    return p.where(p.along(exists, 0, 4), call("MaxRoiPool", output, data, regions, **form), 0)


@_layer("Pad")
def _pad(data: Value, output: Type, mode: str, pad_width: Ints, constant_value: float) -> Value:
    widths = (*pad_width[::2], *pad_width[1::2])
    fill = [p.scalar(constant_value, FLOAT32)] * (mode == "constant")
    return call("Pad", output, data, widths, *fill, mode=mode)


@_layer("UpSampling")
def _upsampling(arg0: Value | None, arg1: Value | None, output: Type, scale: int) -> Value | None:
    if arg0 is None or arg1 is not None:
        return None
    scales = p.constant([1, 1, scale, scale], FLOAT32)
    form: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return call("Resize", output, arg0, None, scales, mode="nearest", **form)


@_layer("_contrib_BilinearResize2D")
def _bilinear_resize(data: Value, output: Type, align_corners: bool) -> Value:
    corners = "align_corners" if align_corners else "pytorch_half_pixel"
    form = {"mode": "linear", "coordinate_transformation_mode": corners}
    return call("Resize", output, data, None, None, output.shape, **form)
