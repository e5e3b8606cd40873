"""Allocates and fills the arrays that executors are bound to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._formats.compressed import DENSE
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.context import Context
from glassnet.graph.dtypes import DType, Tensor, exactly, holder, is_real
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.runtime.memory.storage import Array


def blank(name: str, shape: tuple[int, ...], dtype: DType, context: Context) -> NDArray:
    """An array for the tensor `name` that must be written before anyone reads it."""
    try:
        return NDArray._wrap(Array(shape, dtype, device=context._device), context)
    except MXNetError as error:
        raise MXNetError(f"{name}, of shape {shape}: {error}") from None


def clear(array: NDArray) -> NDArray:
    whole(array).fill(0)
    return array


def zeros(
    name: str, shape: tuple[int, ...], dtype: DType, context: Context, stype: str = DENSE
) -> NDArray:
    if stype == DENSE:
        return clear(blank(name, shape, dtype, context))
    try:
        return ndarray.zeros(shape, context, dtype, stype)
    except MXNetError as error:
        raise ArgumentError(f"{name}: {error}") from None


def whole(array: NDArray) -> Array:
    """The elements where plans can read and write them, for as long as `array` lives."""
    return array._array if array.stype == DENSE else array._to_write()


def require_array(name: str, value: Any, shape: tuple[int, ...] | None = None) -> None:
    """Refuse a value for `name` that is no array, or that does not have `shape`."""
    if not isinstance(value, (NDArray, np.ndarray)):
        raise ArgumentError(f"{name} must be given an array, not {type(value).__name__}")
    if shape is not None and value.shape != shape:
        raise ArgumentError(f"{name} has shape {shape}, but is given one of shape {value.shape}")


def assign(
    target: NDArray, value: Any, how: Callable[[Array, Array], None] = Array.copy_from
) -> None:
    """Copy an NDArray or a NumPy array of the same shape into `target`.

    `how` serves for equal types, and may put off the copy until one of the two is written.
    """
    if type(value) is not NDArray or type(target) is not NDArray:
        target[...] = value
    elif (value._array.shape, value._array.dtype) != (target._array.shape, target._array.dtype):
        value.copyto(target)
    elif value._array is not target._array:
        how(target._to_write(), value._array)


def like(name: str, value: Any, model: NDArray) -> NDArray:
    """`value`, which must have the shape of `model`, as a dense array of its dtype and device."""
    require_array(name, value, model.shape)
    dtype, device = np.dtype(model.dtype), model._context._device
    if type(value) is NDArray and (value._array.dtype, value._array.device) == (dtype, device):
        return value
    converted = blank(name, model.shape, dtype, model.context)
    assign(converted, value)
    return converted


class Gradient:
    """Where an argument's gradient goes. Unless an array is given, one is made on first use."""

    def __init__(
        self, name: str, request: str, argument: NDArray, array: NDArray | None, stype: str = DENSE
    ) -> None:
        self.request, self.stype = request, stype if array is None else array.stype
        self._like = name, argument.shape, np.dtype(argument.dtype), argument.context
        if array is not None:
            self.array = array

    @cached_property
    def array(self) -> NDArray:
        return zeros(*self._like, self.stype)

    def receive(self, found: NDArray) -> None:
        """Write or add a gradient that a plan could not put where it belongs."""
        if self.request == "add":
            self.array += found.tostype(self.stype)
        else:
            found.copyto(self.array)


def dtypes_for(
    network: Network, fixed: Mapping[str, DType], values: Mapping[str, Tensor]
) -> dict[str, DType]:
    """For each value the dtype that the network asks for, and where it asks for none, its own.

    Weights choose before data does, and real numbers before integers.
    """
    weights = network.variables_only_behind(Role.WEIGHT)
    known, found = dict(fixed), None
    for name in sorted(values, key=lambda n: (n not in weights, not is_real(values[n].dtype))):
        if found is None:
            found = infer_dtypes(network, known, complete=False)
        if (dtype := found.get(Entry(network.variables[name]))) is None:
            try:
                dtype, found = holder(values[name].dtype), None
            except MXNetError as error:
                raise ArgumentError(f"{name}: {error}") from None
        known[name] = dtype
    return {name: known[name] for name in values}


def as_arrays(network: Network, given: Mapping[str, Any], context: Context) -> dict[str, NDArray]:
    """`given`, with a copy on `context` in place of each NumPy array."""
    arrays = dict(given)
    if values := {name: each for name, each in given.items() if isinstance(each, np.ndarray)}:
        fixed = {name: np.dtype(each.dtype) for name, each in given.items() if name not in values}
        for name, dtype in dtypes_for(network, fixed, values).items():
            arrays[name] = ndarray.array(exactly(name, values[name], dtype), context, dtype)
    return arrays
