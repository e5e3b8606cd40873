"""Brings shapes and numbers from Python and NumPy into arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT64, DType, Tensor, convert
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
            values = values.astype(FLOAT64 if dtype.kind == "f" else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"this {type(source).__name__} is not an array of numbers: {error}"
        ) from None
    if values.dtype.kind not in "biuf":
        raise TypeError(f"an NDArray cannot hold values of type {values.dtype}")
    return values


def assign(target: Array, values: Tensor, key: tuple[Any, ...] = (...,)) -> None:
    """`target[key] = values`, converted as the Cast operator would."""
    dtype = target.dtype
    if target.device is not HOST:
        _assign_on_gpu(target, copied(values, dtype, target.device), key)
    elif values.dtype == dtype:
        target.change(lambda view: view.__setitem__(key, values))
    else:
        converted = values if dtype.kind == "f" else convert(values, dtype)
        with np.errstate(over="ignore"):
            target.change(lambda view: view.__setitem__(key, converted))


def assign_array(target: Array, source: Array, key: tuple[Any, ...] = (...,)) -> None:
    """`assign` from an array on any device."""
    if target.device is HOST:
        assign(target, source.read(), key)
    else:
        _assign_on_gpu(target, source, key)


def _assign_on_gpu(target: Array, source: Array, key: tuple[Any, ...]) -> None:
    from glassnet.runtime.gpu import elements

    if len(key) == 1 and (source.shape, source.dtype) == (target.shape, target.dtype):
        target.copy_from(source)
    else:
        target.storage.make_writable()
        elements.assign(target, key, source)


def copied(values: Tensor, dtype: DType, device: Device = HOST) -> Array:
    """A new array with `values`."""
    if values.dtype == dtype:
        return Array.from_numpy(values, device)
    array = Array(values.shape, dtype)
    assign(array, values)
    return array.on(device)
