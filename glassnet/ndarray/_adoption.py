"""NumPy arrays that are given in the place of NDArrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.context import _Spec
from glassnet.graph.dtypes import BY_CODE, INT32, INT64, DType

from ._creation import array
from ._host import as_shape

_WIDER = {"int16": INT32, "uint16": INT32, "uint32": INT64}


def holder(dtype: DType) -> DType:
    """The supported dtype that holds every value of `dtype`."""
    wanted = _WIDER.get(dtype.name, dtype.newbyteorder("="))
    if wanted not in BY_CODE:
        raise MXNetError(f"an NDArray cannot hold values of type {dtype}")
    return BY_CODE[BY_CODE.index(wanted)]


def adopted(value: Any, ctx: _Spec = "cpu") -> Any:
    """A NumPy array as an NDArray with exactly its values. Anything else stays as it is."""
    if not isinstance(value, np.ndarray):
        return value
    as_shape(value.shape)
    return array(value, ctx, holder(value.dtype))
