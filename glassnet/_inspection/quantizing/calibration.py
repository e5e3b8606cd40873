"""What a monitor sees of the products' inputs, over some samples."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glassnet._inspection.monitors.targets import watching
from glassnet._inspection.quantizing.products import Product
from glassnet._models.predictor import Predictor
from glassnet._support.errors import MXNetError
from glassnet.executor._programs import Observer
from glassnet.graph.dtypes import Tensor
from glassnet.graph.network import provenance
from glassnet.graph.network.nodes import Tap
from glassnet.graph.network.sources import Watch

_ROWS = 4096
"""About how many rows of each product are kept, from all samples together."""


class Activity:
    """Of one product's input.

    Attributes:
        lows, highs: for each sample, the extremes of each channel.
        work: the product's multiplications in all samples.
    """

    def __init__(self, product: Product, samples: int) -> None:
        self._product, self._share = product, math.ceil(_ROWS / samples)
        self._generator = np.random.default_rng(0)
        self._rows: list[Tensor] = []
        self.lows: list[Tensor] = []
        self.highs: list[Tensor] = []
        self.work = 0

    @property
    def rows(self) -> Tensor:
        return np.concatenate(self._rows)

    def add_input(self, values: Tensor) -> None:
        if not values.size:
            return
        window = self._product.window
        values = np.moveaxis(values, 1, -1) if window else np.atleast_2d(values)
        across = tuple(range(values.ndim - 1))
        self.lows.append(values.min(across))
        self.highs.append(values.max(across))
        if not np.isfinite([self.lows[-1], self.highs[-1]]).all():
            raise MXNetError(f"a sample brings NaN or an infinity to {self._product.name}")
        places = values.shape[:-1]
        count = math.prod(places)
        chosen = self._generator.choice(count, min(count, self._share), replace=False)
        if window:  # strides, dilations and padding are not followed: they matter little here
            margins = [(0, 0), *(((n - 1) // 2, n // 2) for n in window), (0, 0)]
            views = sliding_window_view(np.pad(values, margins), window, across[1:])
            values = np.moveaxis(views, len(places), -1)
        self._rows.append(values[np.unravel_index(chosen, places)].reshape(len(chosen), -1))
        self.work += count * self._product.weights.size // self._product.stride


def observe(
    model: Predictor,
    inputs: Mapping[str, Product],
    samples: Iterable[Mapping[str, Tensor]],
    count: int,
) -> dict[Product, Activity]:
    """`inputs` names the tensor that each product reads. One that never runs is left out."""
    found = {product: Activity(product, count) for product in inputs.values()}

    def hear(tap: Tap, array: Any) -> None:
        found[inputs[provenance.tensors(tap.entry)[0]]].add_input(array._array.read())

    with watching(model, lambda: Observer(hear, Watch(frozenset(inputs).__contains__, False))):
        for sample in samples:
            model(sample)
    return {product: each for product, each in found.items() if each.work}
