"""What a monitor receives in place of a tensor when it asks for a summary."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.graph.dtypes import DType


class Statistics(NamedTuple):
    """A tensor in a few numbers.

    `min`, `max`, `mean` and `std` are those of the finite elements, and NaN if there are none.
    """

    name: str
    shape: tuple[int, ...]
    dtype: DType
    min: float
    max: float
    mean: float
    std: float
    zeros: int
    nans: int
    infs: int
