"""How far one tensor is from another."""

from __future__ import annotations

import math

import numpy as np

from glassnet.graph.dtypes import FLOAT64, Tensor


def relative_error(reference: Tensor, other: Tensor, scale: Tensor | None = None) -> float:
    """The L2 norm of the difference over that of `scale`, which by default is the reference.

    Equal infinities agree, and so do NaNs. Unequal ones, and other sizes, are infinitely far.
    """
    if reference.size != other.size:
        return math.inf
    left, right = (each.astype(FLOAT64).ravel() for each in (reference, other))
    with np.errstate(all="ignore"):
        gaps = left - right
        if not math.isfinite(noise := _norm(gaps)):
            noise = _norm(gaps[(left != right) & ~(np.isnan(left) & np.isnan(right))])
        if noise == 0 or not math.isfinite(noise):
            return 0.0 if noise == 0 else math.inf
    signal = finite_norm(left if scale is None else scale)
    return noise / signal if signal else 1.0


def finite_norm(values: Tensor) -> float:
    """The L2 norm of the elements that are finite."""
    wide = values.astype(FLOAT64, copy=False).ravel()
    return norm if math.isfinite(norm := _norm(wide)) else _norm(wide[np.isfinite(wide)])


def _norm(vector: Tensor) -> float:
    return float(np.linalg.norm(vector))


def decibels(error: float) -> float:
    """The signal-to-noise ratio that a relative error amounts to."""
    return -20 * math.log10(error) if error else math.inf
