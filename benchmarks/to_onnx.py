"""Writes the benchmarks' networks as ONNX. It knows their layers, and is no general exporter."""

from __future__ import annotations

from typing import Any

import numpy as np
from layers import Layer, Model, lstm_weights

OPSET, IR_VERSION = 20, 9
_RENAMED = {
    "elemwise_add": "Add",
    "elemwise_mul": "Mul",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "softmax": "Softmax",
    "Flatten": "Flatten",
    "LayerNorm": "LayerNormalization",
}
_ACTIVATIONS = {"relu": "Relu", "gelu": "Gelu"}


def write(model: Model) -> None:
    import onnx
    from onnx import helper, numpy_helper

    graph = _Graph(model)
    data, last = model.shapes["data"], model.layers[-1].name
    result = model.shapes[last]
    if model.workload.kind == "rebind":
        data, result = ("batch", data[1], "height", "width"), ("batch", *result[1:])
    used = {name for _, inputs, _, _ in graph.nodes for name in inputs}
    body = helper.make_graph(
        [helper.make_node(op, inputs, [name], **rest) for op, inputs, name, rest in graph.nodes],
        model.workload.network,
        [helper.make_tensor_value_info("data", onnx.TensorProto.FLOAT, data)],
        [helper.make_tensor_value_info(graph.results[last], onnx.TensorProto.FLOAT, result)],
        [numpy_helper.from_array(v, name) for name, v in graph.constants.items() if name in used],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION), model.onnx)


class _Graph:
    def __init__(self, model: Model) -> None:
        self._shapes, self.constants = model.shapes, model.weights()
        self.nodes: list[tuple[str, tuple[str, ...], str, dict[str, Any]]] = []
        self.results: dict[str, str] = {}
        for layer in model.layers:
            inputs = [self.results.get(name, name) for name in layer.inputs]
            self.results[layer.name] = self._translate(layer, inputs)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append((operator, inputs, name, attributes))
        return name

    def _constant(self, value: Any, dtype: type = np.float32) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def _translate(self, layer: Layer, inputs: list[str]) -> str:
        node, constant = self._node, self._constant
        window = {
            "kernel_shape": layer.pair("kernel", 1),
            "strides": layer.pair("stride", 1),
            "pads": layer.pair("pad", 0) * 2,
        }
        match layer.operator, layer.attributes:
            case operator, _ if operator in _RENAMED:
                return node(_RENAMED[operator], *inputs)
            case "Activation" | "LeakyReLU", {"act_type": kind}:
                return node(_ACTIVATIONS[kind], *inputs)
            case "Convolution", attributes:
                return node("Conv", *inputs, group=attributes.get("num_group", 1), **window)
            case "BatchNorm", {"eps": epsilon, "fix_gamma": False}:
                return node("BatchNormalization", *inputs, epsilon=epsilon)
            case "Pooling", {"global_pool": True, "pool_type": "avg"}:
                return node("GlobalAveragePool", *inputs)
            case "Pooling", {"pool_type": "avg"}:
                return node("AveragePool", *inputs, count_include_pad=1, **window)
            case "Pooling", attributes:
                rounds_up = attributes.get("pooling_convention") == "full"
                return node("MaxPool", *inputs, ceil_mode=int(rounds_up), **window)
            case "FullyConnected", {"flatten": False}:
                data, weight, bias = inputs
                return node("Add", node("MatMul", data, constant(self.constants[weight].T)), bias)
            case "FullyConnected", _:
                is_matrix = len(self._shapes[layer.inputs[0]]) == 2
                data = inputs[0] if is_matrix else node("Flatten", inputs[0])
                return node("Gemm", data, *inputs[1:], transB=1)
            case "batch_dot", {"transpose_b": True}:
                return node("MatMul", inputs[0], node("Transpose", inputs[1], perm=(0, 2, 1)))
            case "batch_dot", _:
                return node("MatMul", *inputs)
            case "Reshape", _:
                return node("Reshape", *inputs, constant(self._shapes[layer.name], np.int64))
            case "transpose", {"axes": axes}:
                return node("Transpose", *inputs, perm=axes)
            case "Concat", {"dim": axis}:
                return node("Concat", *inputs, axis=axis)
            case "clip", {"a_min": low, "a_max": high}:
                return node("Clip", *inputs, constant(low), constant(high))
            case "_mul_scalar", {"scalar": factor}:
                return node("Mul", *inputs, constant(factor))
            case "_plus_scalar", {"scalar": term}:
                return node("Add", *inputs, constant(term))
            case "square", _:
                return node("Mul", *inputs, *inputs)
            case "mean", {"axis": axis}:
                return node("ReduceMean", *inputs, constant([axis], np.int64), keepdims=0)
            case "_zeros", _:
                return constant(np.zeros(self._shapes[layer.name]))
            case "RNN", {"mode": "lstm"}:
                return self._lstm(layer, *inputs[:2])
        raise NotImplementedError(f"{layer.name}: no ONNX form of {layer.operator}")

    def _lstm(self, layer: Layer, data: str, parameters: str) -> str:
        """From zero states, which are ONNX's default."""
        width = layer.attributes["state_size"]
        for level in lstm_weights(layer, self.constants[parameters]):
            # MXNet's gates are input, forget, cell, output; ONNX's input, output, forget, cell.
            *matrices, first_bias, second_bias = (
                each.reshape(4, -1)[[0, 3, 1, 2]].reshape(1, *each.shape) for each in level
            )
            weights = map(self._constant, [*matrices, np.hstack([first_bias, second_bias])])
            outputs = self._node("LSTM", data, *weights, hidden_size=width)
            data = self._node("Squeeze", outputs, self._constant([1], np.int64))
        return data
