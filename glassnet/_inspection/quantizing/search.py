"""Finds how much of a model can be quantized within a budget.

The first half of the samples calibrates, and tells how much harm each layer does alone. The other
half only judges how many layers may go, in the order of their harm for the work that they save.
"""

from __future__ import annotations

import collections
import functools
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
import onnx
from onnx import version_converter

from glassnet._inspection.comparing.distances import finite_norm, relative_error
from glassnet._inspection.quantizing import calibration, rounding, writing
from glassnet._inspection.quantizing.products import Product, find_products
from glassnet._inspection.quantizing.rounding import Quantized
from glassnet._models.predictor import Predictor, load
from glassnet._onnx.importing.notes import module_of
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import Tensor, is_real
from glassnet.onnx._exporting import save

T = TypeVar("T")
Sample: TypeAlias = Mapping[str, Tensor]

FEWEST_SAMPLES = 4
_PROBED = 4
"""On how many samples a layer is tried alone."""
_RESERVE = 1.5
"""Inputs of a kind that the samples lack have a larger error."""
_OPSET = 13
"""The first with a scale for each channel."""


class Progress(Protocol):
    def __call__(self, task: str, items: Collection[T]) -> Iterable[T]: ...


class Errors(tuple[float, ...]):
    """Of each sample, relative to the size of the outputs in all of them."""

    @property
    def pooled(self) -> float:
        return math.hypot(*self) / math.sqrt(len(self))

    @property
    def feared(self) -> float:
        """What other inputs should stay under. Among many samples, a few may be worse."""
        if (worst := max(self)) == math.inf:
            return worst
        return max(min(worst, float(np.mean(self) + 3 * np.std(self))), _RESERVE * self.pooled)


class Left(NamedTuple):
    """A layer that stays in float."""

    name: str
    module: str
    harm: float
    """The error that quantizing it alone causes."""


class Outcome(NamedTuple):
    model: onnx.ModelProto
    loaded: Predictor
    errors: Errors
    """On the samples that were held out."""
    quantized: int
    share: float
    """Of the products' multiplications, that which is done in integers."""
    left: Sequence[Left]


def within_budget(
    model: onnx.ModelProto,
    samples: Sequence[Sample],
    budget: float,
    folder: str,
    progress: Progress,
) -> Outcome:
    """`folder` is for files that are only needed meanwhile."""
    if len(samples) < FEWEST_SAMPLES:
        raise MXNetError(f"it takes {FEWEST_SAMPLES} samples or more, but there are {len(samples)}")
    calibrating, held_out = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    model = _upgraded(model)
    probe = _Probe(model, calibrating, folder, progress)
    tried = calibrating[:: math.ceil(len(calibrating) / _PROBED)]
    judge = _Judge(probe.running(()), tried)
    harm = {
        each: judge.errors(probe.running([each])).pooled
        for each in progress("trying each layer", probe.layers)
    }
    order = sorted(harm, key=lambda each: harm[each] ** 2 / probe.work[each])

    judge = _Judge(probe.running(()), held_out)
    most = _most_within(
        budget, len(order), lambda n: judge.errors(probe.running(order[:n])), progress
    )
    for count in range(most, 0, -1):  # the real nodes round a little differently
        result = writing.quantized(model, {each: probe.layers[each] for each in order[:count]})
        loaded = _loaded(result, folder)
        if (errors := judge.errors(loaded)).feared <= budget:
            share = sum(map(probe.work.__getitem__, order[:count])) / sum(probe.work.values())
            left = sorted(
                (Left(x.name, module_of(x.node), harm[x]) for x in order[count:]),
                key=lambda x: -x.harm,
            )
            return Outcome(result, loaded, errors, count, share, left)
    error = judge.errors(probe.running(order[:1])).feared
    raise MXNetError(
        f"an error of {budget:g} cannot be met: to quantize only {order[0].name}, "
        f"which does least harm for its size, may already cost {error:.2g}"
    )


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    (opset,) = {each.version for each in model.opset_import if each.domain in ("", "ai.onnx")}
    try:
        return model if opset >= _OPSET else version_converter.convert_version(model, _OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise MXNetError(f"it needs opset {_OPSET}, and cannot be upgraded: {error}") from None


def _loaded(model: onnx.ModelProto, folder: str) -> Predictor:
    save(model, path := os.path.join(folder, "model.onnx"))
    return load(path)


class _Probe:
    """Runs the model as if any of its products were quantized, and compiles only once for that."""

    def __init__(
        self, model: onnx.ModelProto, samples: Sequence[Sample], folder: str, progress: Progress
    ) -> None:
        apart, self._sockets = writing.probe(model, find_products(model.graph))
        self._model = _loaded(apart, folder)
        inputs = {sockets.data: product for product, sockets in self._sockets.items()}
        seen = calibration.observe(
            self._model, inputs, progress("calibrating", samples), len(samples)
        )
        if not seen:
            raise MXNetError("it has no Conv, MatMul or Gemm with constant float32 weights")
        self.work = {product: activity.work for product, activity in seen.items()}
        readers = collections.defaultdict(list)
        for product in seen:
            readers[product.source].append(product)
        self.layers: dict[Product, Quantized] = {}
        for group in progress("rounding weights", readers.values()):
            self.layers |= rounding.quantize({each: seen.pop(each) for each in group})
        self._chosen: set[Product] = set()

    def running(self, chosen: Collection[Product]) -> Callable[[Sample], object]:
        """The model with these products quantized, until this is called again."""
        for product in self._chosen.symmetric_difference(chosen):
            weights, bias = product.weights, product.bias
            if product in chosen:
                layer = self.layers[product]
                weights, bias = layer.simulated_weights(product), layer.bias
            sockets = self._sockets[product]
            self._model.params[sockets.weights][:] = product.as_stored(weights)
            self._model.params[sockets.bias][:] = bias
        self._chosen = set(chosen)
        replace = {
            self._sockets[product].data: layer.quantizer.simulate
            if product in chosen
            else np.asarray
            for product, layer in self.layers.items()
        }
        return functools.partial(self._model, replace=replace)


class _Judge:
    """Knows the right outputs for some samples."""

    def __init__(self, original: Callable[[Sample], object], samples: Sequence[Sample]) -> None:
        self._samples, self._expected = samples, [_outputs(original(each)) for each in samples]
        self._norms = np.array([list(map(finite_norm, each)) for each in self._expected])

    def errors(self, model: Callable[[Sample], object]) -> Errors:
        """A sample counts with its worst output."""
        relative = [
            list(map(relative_error, expected, _outputs(model(sample))))
            for sample, expected in zip(self._samples, self._expected)
        ]
        usual = np.sqrt(np.square(self._norms).mean(0))
        weights = np.divide(self._norms, usual, np.ones_like(self._norms), where=self._norms > 0)
        return Errors((relative * weights).max(1).tolist())


def _outputs(results: object) -> list[Tensor]:
    """Integers only count if there are no others."""
    every = results if isinstance(results, list) else [np.asarray(results)]
    return [each for each in every if is_real(each.dtype)] or every


def _most_within(
    budget: float, most: int, errors: Callable[[int], Errors], progress: Progress
) -> int:
    """By bisection, after a try of all."""
    low, high = 0, most
    for turn in progress("judging", range(most.bit_length() + 1)):
        if low < high:
            middle = (low + high + 1) // 2 if turn else most
            low, high = (middle, high) if errors(middle).feared <= budget else (low, middle - 1)
    return low
