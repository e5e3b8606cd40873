"""Copies of a model with other nodes in the place of some products."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from glassnet._inspection.quantizing.products import Product
from glassnet._inspection.quantizing.rounding import Quantized, Quantizer, steps_for
from glassnet._onnx.importing.graphs import names_read
from glassnet._onnx.importing.reading import nested_nodes
from glassnet.graph.dtypes import Tensor
from glassnet.graph.network.editing import unused_name


class Sockets(NamedTuple):
    """The names of a product's own input, weights and bias in a probe."""

    data: str
    weights: str
    bias: str


def probe(
    model: onnx.ModelProto, products: Iterable[Product]
) -> tuple[onnx.ModelProto, dict[Product, Sockets]]:
    """The same function, in which no product shares a tensor, so that each can be changed alone."""
    sockets = {}

    def write(editor: _Editor, product: Product) -> None:
        data = editor.node("Mul", product.node.input[0], editor.constant("one", np.float32(1)))
        weights = editor.constant("weights", product.as_stored(product.weights))
        sockets[product] = Sockets(data, weights, bias := editor.constant("bias", product.bias))
        if product.window:
            editor.principal("Conv", data, weights, bias)
        else:
            editor.node("Add", editor.principal("MatMul", data, weights), bias)

    return _Editor(model).replaced(products, write), sockets


def quantized(model: onnx.ModelProto, layers: Mapping[Product, Quantized]) -> onnx.ModelProto:
    """Convolutions stand between QDQ nodes, and matrix products are dynamic ones of integers."""
    inputs: dict[object, list[str]] = {}

    def write(editor: _Editor, product: Product) -> None:
        quantizer, integers, scales, bias = layers[product]
        if product.source not in inputs:
            inputs[product.source] = _quantized_input(editor, product, quantizer)
        weights = editor.constant("weights", product.as_stored(integers))
        steps = editor.constant("scales", scales)
        if product.window:
            zeros = editor.constant("zeros", np.zeros(len(scales), np.int8))
            real = editor.node("DequantizeLinear", weights, steps, zeros, axis=0)
            editor.principal("Conv", *inputs[product.source], real, editor.constant("bias", bias))
            return
        data, scale, zero, *outliers = inputs[product.source]
        sums = editor.principal("MatMulInteger", data, weights, zero)
        real = editor.node("Cast", sums, to=onnx.TensorProto.FLOAT)
        result = editor.node("Mul", real, editor.node("Mul", scale, steps))
        result = editor.node("Add", result, editor.constant("bias", bias))
        if outliers:
            exact = editor.constant("outlier_weights", product.weights[quantizer.outliers])
            editor.node("Add", result, editor.node("MatMul", *outliers, exact))

    return _Editor(model).replaced(layers, write)


def _quantized_input(editor: _Editor, product: Product, quantizer: Quantizer) -> list[str]:
    data, along = product.node.input[0], (-1, *[1] * len(product.window))
    if quantizer.centre.any():
        data = editor.node("Sub", data, editor.constant("centre", quantizer.centre.reshape(along)))
    if (quantizer.factor != 1).any():
        data = editor.node("Mul", data, editor.constant("factor", quantizer.factor.reshape(along)))
    if quantizer.bounds is None:
        results = editor.nodes("DynamicQuantizeLinear", [data], outputs=3)
        if quantizer.outliers.size:
            channels = editor.constant("outliers", quantizer.outliers.astype(np.int64))
            results.append(editor.node("Gather", product.node.input[0], channels, axis=-1))
        return results
    scale, zero = steps_for(*quantizer.bounds)
    steps = editor.constant("scale", np.float32(scale)), editor.constant("zero", np.uint8(zero))
    return [editor.node("DequantizeLinear", editor.node("QuantizeLinear", data, *steps), *steps)]


class _Editor:
    """New nodes are named after their product, and the last of them gives its tensor."""

    _product: Product

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        graph, nodes = model.graph, list(nested_nodes(model.graph.node))
        self._taken = names_read(graph).union(*([x.name, *x.output] for x in nodes))
        self._taken.update(each.name for each in (*graph.initializer, *graph.input))
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def replaced(
        self, products: Iterable[Product], write: Callable[[_Editor, Product], None]
    ) -> onnx.ModelProto:
        at = {each.position: each for each in products}
        for position, node in enumerate(self._model.graph.node):
            if position in at:
                self._product = at[position]
                write(self, self._product)
                self._nodes[-1].output[0] = node.output[0]
            else:
                self._nodes.append(node)
        copy = onnx.ModelProto()
        copy.CopyFrom(self._model)
        copy.ir_version = max(copy.ir_version, 4)  # from which on an initializer is no input
        _refill(copy.graph.node, self._nodes)
        copy.graph.initializer.extend(self._constants)
        _drop_unused(copy.graph)
        return copy

    def _name(self, role: str) -> str:
        self._taken.add(name := unused_name(f"{self._product.name}_{role}", self._taken))
        return name

    def constant(self, role: str, values: Tensor | np.generic) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), self._name(role)))
        return self._constants[-1].name

    def nodes(
        self, operator: str, inputs: Iterable[str], outputs: int, **attributes: Any
    ) -> list[str]:
        name = self._name(operator)
        results = [self._name(f"{operator}_output_{n}") for n in range(outputs)]
        self._nodes.append(helper.make_node(operator, list(inputs), results, name, **attributes))
        self._nodes[-1].metadata_props.extend(self._product.node.metadata_props)
        return results

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(operator, inputs, 1, **attributes)[0]

    def principal(self, operator: str, *inputs: str) -> str:
        """The node that keeps the product's name, and a convolution's attributes."""
        result, original = self.node(operator, *inputs), self._product.node
        self._nodes[-1].name = original.name
        self._nodes[-1].attribute.extend(original.attribute if operator == "Conv" else ())
        return result


def _drop_unused(graph: onnx.GraphProto) -> None:
    """The float weights, and the nodes that only led to them."""
    while not all(map((read := names_read(graph)).intersection, (x.output for x in graph.node))):
        _refill(graph.node, [each for each in graph.node if read.intersection(each.output)])
    unused = {each.name for each in graph.initializer} - read
    for field in (graph.initializer, graph.input, graph.value_info):
        for index in reversed([n for n, each in enumerate(field) if each.name in unused]):
            del field[index]


def _refill(field: Any, items: Iterable[Any]) -> None:
    kept = list(items)
    del field[:]
    field.extend(kept)
