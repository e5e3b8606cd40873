"""Measures the ranges of a float network's tensors, as a monitor of its runs on sample data."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.context import Context
from glassnet.executor._programs import Observer
from glassnet.graph.dtypes import FLOAT64, Tensor
from glassnet.graph.network.sources import Watch
from glassnet.io import DataBatch, DataDesc
from glassnet.module import Module
from glassnet.ndarray import NDArray
from glassnet.symbol._passes import Model

Ranges = dict[str, tuple[float, float]]

_BINS = 8001


class Histogram(NamedTuple):
    """An odd number of equal bins from `-limit` to `limit`, and the extremes among the values."""

    counts: Tensor
    edges: Tensor
    lowest: float
    highest: float
    limit: float


def combine_histogram(
    old_hist: Sequence[Any], arr: Tensor, new_min: float, new_max: float, new_th: float
) -> Histogram:
    """A histogram with the values of `arr` too, whose largest magnitude is `new_th`.

    It grows by whole bins, and merges them in threes where they would become too many.
    """
    counts, _, lowest, highest, limit = old_hist
    width = 2 * (float(limit) or float(new_th) or 1) / len(counts)  # zeros fit any width
    while 2 * new_th / width > max(2 * _BINS, len(old_hist[0])):
        counts, width = np.pad(counts, len(counts) % 3).reshape(-1, 3).sum(1), 3 * width
    wanted = max(math.ceil(2 * new_th / width - 1e-6), len(counts))
    counts = np.pad(counts, (wanted - len(counts) + 1) // 2)
    reach = len(counts) * width / 2
    inside = np.clip(arr.astype(FLOAT64), -reach, reach)
    added, edges = np.histogram(inside, len(counts), (-reach, reach))
    extremes = min(lowest, new_min), max(highest, new_max)
    return Histogram(counts + added, edges, *extremes, reach if any(extremes) else 0)


class _Collector:
    """Its `collect` is a monitor's callback, which heeds the tensors in `include_layer`."""

    def __init__(self, include_layer: Collection[str] | None, logger: Any) -> None:
        self.include_layer, self.logger = include_layer, logger

    def wants(self, name: str) -> bool:
        return self.include_layer is None or name in self.include_layer

    def collect(self, name: str, arr: NDArray) -> None:
        if self.wants(name) and arr.size:
            values = arr.asnumpy()
            lowest, highest = float(values.min()), float(values.max())
            if not math.isfinite(highest - lowest):
                raise ArgumentError(f"cannot calibrate: {name} has values that are not finite")
            if self.logger:
                self.logger.debug("%s lies between %g and %g", name, lowest, highest)
            self._add(name, values, lowest, highest)

    def _add(self, name: str, values: Tensor, lowest: float, highest: float) -> None:
        raise NotImplementedError


class _LayerOutputMinMaxCollector(_Collector):
    """Keeps each tensor's extremes, which are the same for every `quantized_dtype`."""

    def __init__(
        self, quantized_dtype: str, include_layer: Collection[str] | None = None, logger: Any = None
    ) -> None:
        super().__init__(include_layer, logger)
        self.quantized_dtype = quantized_dtype
        self.min_max_dict: Ranges = {}

    def _add(self, name: str, values: Tensor, lowest: float, highest: float) -> None:
        low, high = self.min_max_dict.get(name, (lowest, highest))
        self.min_max_dict[name] = min(low, lowest), max(high, highest)


class _LayerHistogramCollector(_Collector):
    def __init__(
        self,
        num_bins: int = _BINS,
        include_layer: Collection[str] | None = None,
        logger: Any = None,
    ) -> None:
        super().__init__(include_layer, logger)
        self.num_bins = num_bins
        self.hist_dict: dict[str, Histogram] = {}

    def _add(self, name: str, values: Tensor, lowest: float, highest: float) -> None:
        empty = np.zeros(self.num_bins, np.int64), None, lowest, highest, 0
        self.hist_dict[name] = combine_histogram(
            self.hist_dict.get(name, empty), values, lowest, highest, max(-lowest, highest)
        )


def _get_optimal_threshold(
    hist_data: Sequence[Any], quantized_dtype: str, num_quantized_bins: int = 255
) -> tuple[float, float, float, float]:
    """A histogram's extremes, the threshold that loses the least information, and that loss."""
    from glassnet.graph.operators.quantized.entropy import best_threshold

    counts, edges, lowest, highest, limit = hist_data
    if limit == 0:
        return lowest, highest, 0, 0
    is_unsigned = lowest >= 0 and quantized_dtype != "int8"
    levels = 2 * num_quantized_bins + 1 if is_unsigned else num_quantized_bins
    return lowest, highest, *best_threshold(np.asarray(counts), np.asarray(edges), levels)


def _get_optimal_thresholds(
    hist_dict: Mapping[str, Sequence[Any]],
    quantized_dtype: str,
    num_quantized_bins: int = 255,
    logger: Any = None,
) -> Ranges:
    ranges: Ranges = {}
    for name, histogram in hist_dict.items():
        lowest, _, limit, loss = _get_optimal_threshold(
            histogram, quantized_dtype, num_quantized_bins
        )
        ranges[name] = 0.0 if lowest >= 0 else -limit, limit
        if logger:
            logger.debug("%s is cut off at %g, with a divergence of %g", name, limit, loss)
    return ranges


def observe(
    model: Model,
    data_names: Sequence[str],
    batches: Iterable[Sequence[NDArray]],
    collector: Any,
    most_examples: int | None,
    ctx: Context,
    label_names: Sequence[str] = (),
) -> int:
    """Run `model` on `batches`, with `collector` as its monitor. Gives the number of examples."""
    symbol, args, aux = model
    module, examples = Module(symbol, data_names, label_names, context=ctx), 0
    wants = collector.wants if isinstance(collector, _Collector) else lambda name: True
    observer = Observer(lambda tap, array: collector.collect(tap.name, array), Watch(wants, True))
    for arrays in batches:
        if not module.binded:
            forms = [DataDesc(name, x.shape, x.dtype) for name, x in zip(data_names, arrays)]
            module.bind(forms, for_training=False)
            module.set_params(args, aux, allow_extra=True)
            assert module._exec_group is not None
            module._exec_group.execs[0]._shared.observer = observer
        module.forward(DataBatch(list(arrays)), is_train=False)
        examples += len(arrays[0])
        if most_examples is not None and examples >= most_examples:
            break
    if not examples:
        raise ArgumentError("calib_data has no batch left; an iterator may need reset()")
    return examples
