"""The dtypes of results. They are NumPy's, but that float32 takes the place of its float64."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glassnet.graph.dtypes import BOOL, FLOAT32, INT64, UINT8, DType, holder, is_real
from glassnet.graph.ir import Value


def promoted(*dtypes: DType) -> DType:
    """The dtype in which arrays meet. Integers of any width give way to any real type."""
    deciding = set(filter(is_real, dtypes)) or set(dtypes)
    if len(deciding) == 1:
        return deciding.pop()
    return holder(np.result_type(*map(holder, deciding)))


def fractional(dtype: DType) -> DType:
    return dtype if is_real(dtype) else FLOAT32


def countable(dtype: DType) -> DType:
    return INT64 if dtype == BOOL else dtype


def arithmetic(data: Value) -> Value:
    """Truth values as numbers. Cast back, their sum is `or` and their product is `and`."""
    return data.astype(UINT8) if data.dtype == BOOL else data


def real_types(given: Sequence[DType | None], count: int = 1) -> list[DType | None]:
    """The dtypes of results that have fractions, whatever the first input has."""
    return [None if given[0] is None else fractional(given[0])] * count


def real_type(given: Sequence[DType | None]) -> list[DType | None]:
    return real_types(given)
