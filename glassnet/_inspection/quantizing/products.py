"""The layers of an ONNX graph that multiply by constant weights, each seen as a matrix product."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from glassnet.graph.dtypes import FLOAT32, Tensor


@dataclass(eq=False)
class Product:
    """A Conv without groups, a MatMul or a Gemm, as `rows @ weights + bias`.

    A convolution's rows are its windows, with the channels of each position side by side.
    """

    position: int
    node: onnx.NodeProto
    weights: Tensor
    bias: Tensor
    window: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.node.name or self.node.output[0]

    @property
    def source(self) -> tuple[str, bool]:
        """Its input, and whether that is an image. Products with one source quantize it once."""
        return self.node.input[0], bool(self.window)

    @property
    def stride(self) -> int:
        """How many positions of the input there are for each of the result."""
        return math.prod(_settings(self.node).get("strides", ()))

    def as_stored(self, matrix: Tensor) -> Tensor:
        """A matrix like `weights`, in the form that the operator takes."""
        if not self.window:
            return matrix
        taps = matrix.reshape(*self.window, -1, matrix.shape[1])
        return np.ascontiguousarray(np.moveaxis(taps, (-1, -2), (0, 1)))


def find_products(graph: onnx.GraphProto) -> Iterator[Product]:
    """Those in float32, outside loops and branches."""
    constants = _Constants(graph)
    for position, node in enumerate(graph.node):
        if node.op_type not in ("Conv", "MatMul", "Gemm") or node.domain not in ("", "ai.onnx"):
            continue
        data, weight, *rest = filter(None, node.input)
        weights, bias = constants[weight], constants[rest[0]] if rest else FLOAT32.type(0)
        if weights is None or bias is None or constants[data] is not None:
            continue
        settings, window = _settings(node), weights.shape[2:] if node.op_type == "Conv" else ()
        if window:
            weights = np.moveaxis(weights, (0, 1), (-1, -2)).reshape(-1, len(weights))
        weights = (weights.T if settings.get("transB") else weights) * settings.get("alpha", 1)
        is_plain = settings.get("group", 1) == 1 and not settings.get("transA")
        is_matrix = weights.ndim == 2 and weights.size and weights.dtype == FLOAT32
        if (
            is_plain
            and is_matrix
            and np.shape(bias)[:-1] in ((), (1,))
            and np.isfinite(weights).all()
        ):
            row = np.broadcast_to(np.ravel(bias) * settings.get("beta", 1), weights.shape[1])
            yield Product(position, node, np.ascontiguousarray(weights), row, window)


def _settings(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


class _Constants:
    """Exporters put an Identity or a Transpose before a weight that layers share."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._stored = {each.name: each for each in graph.initializer}
        self._makers = {node.output[0]: node for node in graph.node if node.output}

    def __getitem__(self, name: str) -> Tensor | None:
        orders = []
        while (node := self._makers.get(name)) and node.op_type in ("Identity", "Transpose"):
            orders += [_settings(node).get("perm")] * (node.op_type == "Transpose")
            name = node.input[0]
        is_literal = node and node.op_type == "Constant"
        stored = _settings(node).get("value") if node and is_literal else self._stored.get(name)
        if stored is None:
            return None
        values = numpy_helper.to_array(stored)
        for order in reversed(orders):
            values = values.transpose(order)
        return values
