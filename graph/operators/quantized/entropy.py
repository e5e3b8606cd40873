"""Where to cut a distribution off, so that quantizing it loses the least information.

The method is from Migacz, "8-bit Inference with TensorRT", 2017.
"""

from __future__ import annotations

import functools

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, FLOAT64, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import operator

_NEARLY_NONE = 1e-4
"""The count that stands in for none where a logarithm is taken."""


def _running(values: Tensor) -> Tensor:
    return np.concatenate([[0], np.cumsum(values)])


def _weighted_log(weights: Tensor, values: Tensor) -> Tensor:
    return np.asarray(weights * np.log(np.maximum(values, _NEARLY_NONE)))


def best_threshold(histogram: Tensor, edges: Tensor, levels: int) -> tuple[float, float]:
    """The edge of least Kullback-Leibler divergence, and that divergence.

    A candidate keeps the bins within some distance of the middle one, and heaps the others on its
    two ends. It is compared with the kept bins, pooled into `levels`, each of which spreads evenly
    over its bins that are not empty. As in MXNet, the first kept bin counts as cut off.
    All sums come from running totals, so a candidate costs its levels and not its bins.
    """
    counts = histogram.astype(FLOAT64).ravel()
    middle = len(counts) // 2
    radii = np.arange(levels // 2, middle + 1)
    starts, stops = middle - radii, middle + radii + 1
    cuts = starts[:, None] + np.arange(levels + 1) * ((stops - starts) // levels)[:, None]
    cuts[:, 0], cuts[:, -1] = starts + 1, stops

    total, information = _running(counts), _running(_weighted_log(counts, counts))
    pooled = np.diff(total[cuts])
    heights = pooled / np.maximum(np.diff(_running(counts > 0)[cuts]), 1)
    below, above, last = total[starts + 1], total[-1] - total[stops], counts[stops - 1]
    own = information[stops - 1] - information[starts + 1]
    own += _weighted_log(below, below) + _weighted_log(last + above, last + above)
    cross = _weighted_log(pooled, heights).sum(1)
    cross += _weighted_log(below, heights[:, 0]) + _weighted_log(above, heights[:, -1])
    mass = pooled.sum(1) + (below > 0) * heights[:, 0]
    mass += ((last == 0) & (above > 0)) * heights[:, -1]
    with np.errstate(all="ignore"):
        divergences = np.where(
            mass > 0, (own - cross) / total[-1] + np.log(mass / total[-1]), np.inf
        )
    best = np.argmin(divergences) if np.isfinite(divergences).any() else -1
    return float(edges.ravel()[stops[best]]), float(divergences[best])


@operator(
    "_contrib_calibrate_entropy",
    outputs=("threshold", "divergence"),
    output_types=lambda: [FLOAT32, FLOAT32],
)
def calibrate_entropy(
    hist: Value, hist_edges: Value, *, num_quantized_bins: int = 255
) -> list[Value]:
    """The best threshold for a histogram that is centred on zero, and what it loses."""
    if num_quantized_bins < 3 or num_quantized_bins % 2 == 0:
        raise MXNetError(f"num_quantized_bins must be odd and at least 3, not {num_quantized_bins}")
    sizes.require_equal(hist_edges.size, hist.size + 1, "hist_edges has {} elements, not {}")
    sizes.require_equal(hist.size, hist.size // 2 * 2 + 1, "hist has {} bins; {} would be odd")
    sizes.require_at_least(hist.size, num_quantized_bins, "hist has {} bins, fewer than {}")
    search = functools.partial(best_threshold, levels=num_quantized_bins)
    return p.host_call(search, [hist, hist_edges], [Type((1,), FLOAT32)] * 2)
