"""Brings shapes and numbers from Python and NumPy into arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT64, DType, Tensor, is_numeric, is_real
from glassnet.graph.limits import MOST_AXES
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array


def as_shape(shape: Any) -> tuple[int, ...]:
    """A shape from a size, or from a sequence of sizes."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise MXNetError(f"a shape is an integer or a tuple of integers, not {shape!r}") from None
    if len(sizes) > MOST_AXES:
        raise MXNetError(f"an array has at most {MOST_AXES} axes, not {len(sizes)}")
    return sizes


def as_numbers(source: Any, dtype: DType) -> Tensor:
    """`source` as a NumPy array of real numbers, on its way to becoming `dtype`."""
    try:
        values = np.asarray(source)
        if values.dtype.kind == "O" and any(item is None for item in values.flat):
            raise TypeError("None is not a number")
        if values.dtype.kind in "OSU":
            values = values.astype(FLOAT64 if is_real(dtype) else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"this {type(source).__name__} is not an array of numbers: {error}"
        ) from None
    if not is_numeric(values.dtype):
        raise TypeError(f"an NDArray cannot hold values of type {values.dtype}")
    return values


def copied(values: Tensor, dtype: DType, device: Device = HOST) -> Array:
    """A new array with `values`."""
    if values.dtype == dtype:
        return Array.from_numpy(values, device)
    return Array(values.shape, dtype).assign(values).on(device)
