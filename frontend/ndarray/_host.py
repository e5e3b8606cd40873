"""Plain copies into, out of and between arrays in host memory."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from glassnet.graph.dtypes import FLOAT64, DType, Tensor, convert
from glassnet.graph.errors import MXNetError
from glassnet.graph.limits import MOST_AXES
from glassnet.runtime.storage import Array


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
            values = values.astype(FLOAT64 if dtype.kind == "f" else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"this {type(source).__name__} is not an array of numbers: {error}"
        ) from None
    if values.dtype.kind not in "biuf":
        raise TypeError(f"an NDArray cannot hold values of type {values.dtype}")
    return values


def assign(target: Array, values: Tensor, key: Any = ...) -> None:
    """`target[key] = values`, converted as the Cast operator would."""
    dtype = target.dtype
    if values.dtype == dtype:
        target.write()[key] = values
    elif dtype.kind == "f":
        with np.errstate(over="ignore"):
            target.write()[key] = values
    else:
        target.write()[key] = convert(values, dtype)


def copied(values: Tensor, dtype: DType) -> Array:
    """A new array with `values`."""
    array = Array(values.shape, dtype)
    assign(array, values)
    return array
