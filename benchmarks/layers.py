"""A network as plain data, for the engines that cannot read a symbol."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from workloads import Workload

Shape = tuple[int, ...]


class Layer(NamedTuple):
    operator: str
    name: str
    inputs: list[str]
    attributes: dict[str, Any]

    def pair(self, attribute: str, default: int) -> tuple[int, int]:
        return self.attributes.get(attribute, (default, default))


class Model(NamedTuple):
    """A workload's network, and where its files are."""

    workload: Workload
    layers: list[Layer]
    shapes: dict[str, Shape]
    """Of every variable and of every layer's result."""
    prefix: Path
    """Of the checkpoint, and of the same weights in NumPy's format."""
    onnx: Path

    def weights(self) -> dict[str, np.ndarray]:
        return dict(np.load(self.prefix.with_suffix(".npz")))

    @property
    def weight_bytes(self) -> int:
        others = {"data", *(layer.name for layer in self.layers)}
        return 4 * sum(math.prod(self.shapes[name]) for name in self.shapes.keys() - others)

    @property
    def least_bytes(self) -> int:
        """What no engine can avoid touching: the weights, the input and the output."""
        ends = self.shapes["data"], self.shapes[self.layers[-1].name]
        return self.weight_bytes + 4 * sum(map(math.prod, ends))

    @property
    def flops(self) -> int:
        """Of the matrix products and convolutions, counted as their definitions have them."""
        total = 0
        for layer in self.layers:
            products = 1
            if self.workload.kind == "train":  # two gradients more, but none of the input itself
                products = 2 if layer.inputs[:1] == ["data"] and layer.operator != "RNN" else 3
            total += 2 * products * self._multiplications(layer)
        return total

    def _multiplications(self, layer: Layer) -> int:
        results = math.prod(self.shapes[layer.name])
        match layer.operator, [self.shapes[name] for name in layer.inputs]:
            case "Convolution" | "FullyConnected", [_, weight, *_]:
                return results * math.prod(weight[1:])
            case "batch_dot", [left, _]:
                return results * left[-1]
            case "RNN", [data, *_]:
                return results * layer.attributes["num_layers"] * 2 * 4 * data[-1]
        return 0


def lstm_weights(layer: Layer, flat: np.ndarray) -> list[list[np.ndarray]]:
    """For each level of an LSTM as wide as its input: two matrices, then their two biases."""
    levels, width = layer.attributes["num_layers"], layer.attributes["state_size"]
    matrices, biases = np.split(flat, [levels * 2 * 4 * width * width])
    pairs = zip(matrices.reshape(levels, 2, 4 * width, width), biases.reshape(levels, 2, 4 * width))
    return [[*two_matrices, *two_biases] for two_matrices, two_biases in pairs]
