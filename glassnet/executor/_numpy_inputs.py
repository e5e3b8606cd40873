"""Decides the dtypes of NumPy arrays that are given for a network's variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.context import Context
from glassnet.graph.dtypes import DType, Tensor, convert
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.ndarray._adoption import holder


def dtypes_for(
    network: Network, fixed: Mapping[str, DType], values: Mapping[str, Tensor]
) -> dict[str, DType]:
    """For each value the dtype that the network asks for, and where it asks for none, its own.

    Weights choose before data does, and real numbers before integers.
    """
    weights = network.variables_only_behind(Role.WEIGHT)
    known, found = dict(fixed), None
    for name in sorted(values, key=lambda n: (n not in weights, values[n].dtype.kind != "f")):
        if found is None:
            found = infer_dtypes(network, known, complete=False)
        if (dtype := found.get(Entry(network.variables[name]))) is None:
            try:
                dtype, found = holder(values[name].dtype), None
            except MXNetError as error:
                raise ArgumentError(f"{name}: {error}") from None
        known[name] = dtype
    return {name: known[name] for name in values}


def require_representable(name: str, values: Tensor, dtype: DType) -> None:
    """Real numbers may be rounded on their way to `dtype`, but integers must arrive exactly."""
    if values.dtype == dtype:
        return
    if values.dtype.kind not in "biuf":
        raise ArgumentError(f"{name} is given values of type {values.dtype}, not real numbers")
    if dtype.kind != "f" and not np.array_equal(convert(values, dtype), values):
        raise ArgumentError(f"{name} has dtype {dtype}, which cannot hold the given values")


def as_arrays(network: Network, given: Mapping[str, Any], context: Context) -> dict[str, NDArray]:
    """`given`, with a copy on `context` in place of each NumPy array."""
    arrays = dict(given)
    if values := {name: each for name, each in given.items() if isinstance(each, np.ndarray)}:
        fixed = {name: np.dtype(each.dtype) for name, each in given.items() if name not in values}
        for name, dtype in dtypes_for(network, fixed, values).items():
            require_representable(name, values[name], dtype)
            arrays[name] = ndarray.array(values[name], context, dtype)
    return arrays
