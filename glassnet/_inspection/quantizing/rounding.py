"""Chooses the scales and the integers of quantized products.

An activation has one scale, so a few large channels would leave the others no steps. Each channel
is therefore divided by a factor that its weights take over. That does not help where the weights
are large too, so a matrix product may keep a few such *outliers* in float.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from glassnet._inspection.quantizing.calibration import Activity
from glassnet._inspection.quantizing.products import Product
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT8, Tensor

_STEPS, _LARGEST = 255, 127
_LARGEST_PAIR = 128
"""Without VNNI, runtimes add the products of two neighbouring weights in 16 bits, and saturate."""
_POWERS = (0, 0.25, 0.5, 0.75, 1)
_HEADROOM = 1.3
"""A fixed range is this much wider than the samples need. To clip costs far more than to round."""
_OUTLIERS, _WORTH_OUTLIERS = 8, 1.5
"""How many channels may stay in float, and by what factor that must lessen the noise."""
_DAMPING, _BLOCK = 0.1, 64


class Quantizer(NamedTuple):
    """Turns `(x - centre) * factor` into uint8. Both have a number for each channel."""

    centre: Tensor
    factor: Tensor
    """It is 0 for the outliers."""
    bounds: tuple[float, float] | None = None
    """An image's range is fixed. Any other is that of the tensor at hand."""

    @property
    def outliers(self) -> Tensor:
        return np.flatnonzero(self.factor == 0)

    def simulate(self, x: Tensor) -> Tensor:
        """The real numbers that its integers stand for, and between them the outliers."""
        along = (-1, *[1] * (x.ndim - 2)) if self.bounds else (-1,)
        even = (x - self.centre.reshape(along)) * self.factor.reshape(along)
        scale, zero = steps_for(*(self.bounds or (even.min(initial=0), even.max(initial=0))))
        rounded: Tensor = np.clip(np.rint(even / scale), -zero, _STEPS - zero) * scale
        rounded[..., self.outliers] = x[..., self.outliers]
        return rounded


def steps_for(low: float, high: float) -> tuple[float, int]:
    """The scale and the zero point for a range around 0."""
    scale = float(FLOAT32.type((high - low) / _STEPS)) or 1.0
    return scale, round(-low / scale)


class Quantized(NamedTuple):
    """A product as `quantizer(x) @ (integers * scales) + bias`, beside that of the outliers."""

    quantizer: Quantizer
    integers: Tensor
    scales: Tensor
    bias: Tensor

    def simulated_weights(self, product: Product) -> Tensor:
        weights: Tensor = self.integers * self.scales
        weights[self.quantizer.outliers] = product.weights[self.quantizer.outliers]
        return weights


def quantize(readers: Mapping[Product, Activity]) -> dict[Product, Quantized]:
    """Products that have one source."""
    quantizer = _Channels(readers).best_quantizer()
    return {product: _product(product, seen.rows, quantizer) for product, seen in readers.items()}


class _Channels:
    """What decides the noise of rounding an input and the weights of its readers."""

    def __init__(self, readers: Mapping[Product, Activity]) -> None:
        first, seen = next(iter(readers.items()))
        self._is_image, self._lows, self._highs = (
            bool(first.window),
            np.stack(seen.lows),
            np.stack(seen.highs),
        )
        if self._is_image:
            self._lows = self._lows.min(0, keepdims=True) * _HEADROOM
            self._highs = self._highs.max(0, keepdims=True) * _HEADROOM
        count = self._lows.shape[1]
        rows = seen.rows.reshape(-1, count)
        weights = [each.weights.reshape(-1, count, each.weights.shape[1]) for each in readers]
        self._variances = rows.var(0, FLOAT64)
        self._peaks = np.hstack([abs(each).max(0) for each in weights])
        """The largest weight from each channel to each result."""
        self._taps = np.concatenate([np.full(each.shape[2], len(each)) for each in weights])
        self._gains = sum(np.square(each, dtype=FLOAT64).sum((0, 2)) for each in weights)
        self._gains *= (rows != 0).mean(0) if self._is_image else 1  # zeros are exact

    def best_quantizer(self) -> Quantizer:
        best = min(self._candidates(outliers=0), key=self._noise)
        if self._is_image:
            (low,), (high,) = self._ends(best)
            return best._replace(bounds=(float(low), float(high)))
        if len(best.factor) < 8 * _OUTLIERS:
            return best
        mixed = min(self._candidates(_OUTLIERS), key=self._noise)
        return mixed if self._noise(mixed) * _WORTH_OUTLIERS < self._noise(best) else best

    def _candidates(self, outliers: int) -> Iterator[Quantizer]:
        """Images are not centred, as their padding would not follow."""
        middle, peaks = (self._lows.mean(0) + self._highs.mean(0)) / 2, self._peaks.max(1)
        for centre in [np.zeros_like(middle)] + [middle] * (not self._is_image):
            spans = np.maximum(self._highs - centre, centre - self._lows).max(0)
            is_kept = np.ones(len(spans), FLOAT32)
            is_kept[np.argsort(-spans * peaks)[:outliers]] = 0
            for power, counterpoise in itertools.product(_POWERS, (0, 0.5)):
                factor = _steadied(peaks) ** counterpoise / _steadied(spans) ** power
                yield Quantizer(centre * is_kept, factor.astype(FLOAT32) * is_kept)

    def _ends(self, quantizer: Quantizer) -> tuple[Tensor, Tensor]:
        low, high = ((x - quantizer.centre) * quantizer.factor for x in (self._lows, self._highs))
        return low.min(1, initial=0), high.max(1, initial=0)

    def _noise(self, quantizer: Quantizer) -> float:
        """In proportion to the variance that both roundings add to the results."""
        (low, high), inverse = self._ends(quantizer), _inverse(quantizer.factor)
        of_inputs = np.square((high - low) / _STEPS, dtype=FLOAT64).mean() * (
            self._gains @ inverse**2
        )
        steps = (self._peaks * inverse[:, None]).max(0) / _LARGEST
        return float(of_inputs + (self._taps @ steps**2) * (self._variances @ quantizer.factor**2))


def _steadied(sizes: Tensor) -> Tensor:
    """Relative to a typical one. A channel that was quiet in the samples may not stay so."""
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 1
    return np.asarray((sizes / typical + 1) / 2)


def _inverse(factor: Tensor) -> Tensor:
    return np.asarray(np.divide(1, factor, np.zeros_like(factor), where=factor != 0))


def _product(product: Product, rows: Tensor, quantizer: Quantizer) -> Quantized:
    taps = rows.shape[1] // len(quantizer.factor)
    centre, factor = np.tile(quantizer.centre, taps), np.tile(quantizer.factor, taps)
    rows, weights = (rows - centre) * factor, product.weights * _inverse(factor)[:, None]
    pairs = abs(weights[:-1:2] + weights[1::2]).max(0, initial=0)
    scales = np.maximum(abs(weights).max(0) / _LARGEST, pairs / _LARGEST_PAIR)
    scales = np.where(scales > 0, scales, 1).astype(FLOAT32)
    mean = rows.mean(0)
    integers = _rounded(weights / scales, rows - mean)
    bias = product.bias + centre @ product.weights + mean @ (weights - integers * scales)
    return Quantized(quantizer, integers, scales, bias.astype(FLOAT32))


def _rounded(weights: Tensor, rows: Tensor) -> Tensor:
    """Integers whose products with `rows` are near those of `weights`.

    The weights of one input are rounded at a time, and those of later inputs that correlate with
    it make up for the error. This is Babai's nearest plane, which GPTQ brought to networks.
    """
    count = len(weights)
    rows = rows / (abs(rows).max() or 1)
    gram = (rows.T @ rows).astype(FLOAT64)
    gram[np.diag_indices(count)] += _DAMPING * np.trace(gram) / count or 1
    factor = np.linalg.cholesky(gram[::-1, ::-1])[::-1, ::-1]
    # Row `i` says how much of the error of each earlier input falls to input `i`.
    shares = np.ascontiguousarray((factor / factor.diagonal()).T, FLOAT32)
    integers, errors = np.zeros_like(weights), np.zeros_like(weights)
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        aims = weights[block] + shares[block, :start] @ errors[:start]
        for at, aim in enumerate(aims, start):
            nearest = np.rint(aim + shares[at, start:at] @ errors[start:at])
            if at % 2:
                nearest = np.clip(nearest + integers[at - 1], -_LARGEST_PAIR, _LARGEST_PAIR)
                nearest -= integers[at - 1]
            integers[at] = np.clip(nearest, -_LARGEST, _LARGEST)
            errors[at] = weights[at] - integers[at]
    return integers.astype(INT8)
