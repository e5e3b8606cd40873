"""Sampled softmax's candidates, for arrays and symbols alike."""

from __future__ import annotations

import math
from typing import Any

from glassnet._support.errors import ArgumentError


def candidates(
    F: Any, true_classes: Any, num_sampled: int, range_max: int, **placement: Any
) -> tuple[Any, Any, Any]:
    """Class c is drawn with the chance log((c + 2) / (c + 1)) / log(range_max + 1)."""
    if range_max < 1:
        raise ArgumentError(f"range_max must be positive, not {range_max}")
    span = math.log(range_max + 1)
    exponents = F.random.uniform(0, span, shape=(num_sampled,), dtype="float64", **placement)
    sampled = F.clip(F.floor(F.expm1(exponents)), 0, range_max - 1)

    def expected_count(classes: Any) -> Any:
        return F.log1p(1 / (classes.astype("float64") + 1)) * (num_sampled / span)

    return sampled.astype("int64"), expected_count(true_classes), expected_count(sampled)
