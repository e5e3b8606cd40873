"""Weights and inputs that depend only on their names, so that every engine gets the same."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np


def _generator(name: str) -> np.random.RandomState:
    # Unlike `default_rng`, this stream is the same in every version of NumPy.
    return np.random.RandomState(zlib.crc32(name.encode()))


def uniform(name: str, shape: Sequence[int], low: float = -1, high: float = 1) -> np.ndarray:
    return _generator(name).uniform(low, high, shape).astype(np.float32)


def weight(name: str, shape: Sequence[int], gamma_gain: float = 1) -> np.ndarray:
    """Values under which activations neither explode nor fade into slow denormal numbers."""
    if name.endswith(("var", "gamma")):
        return uniform(name, shape, 0.7, 1.3) * (gamma_gain if name.endswith("gamma") else 1)
    limit = math.sqrt(3 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
    return uniform(name, shape, -limit, limit)
