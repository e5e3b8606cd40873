"""Element types, and the numbers by which MXNet's files name them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from glassnet._support.errors import MXNetError

DType: TypeAlias = np.dtype[Any]
Tensor: TypeAlias = npt.NDArray[Any]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
UINT8: DType = np.dtype("uint8")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

BY_CODE = (FLOAT32, FLOAT64, FLOAT16, UINT8, INT32, INT8, INT64, BOOL)


def as_dtype(spelling: Any) -> DType:
    """The supported dtype that a name, a NumPy type or a Python type stands for."""
    try:
        dtype: DType = np.dtype(spelling)
    except (TypeError, ValueError, SyntaxError):
        raise MXNetError(f"{spelling!r} is not a dtype") from None
    if dtype not in BY_CODE:
        supported = ", ".join(known.name for known in BY_CODE)
        raise MXNetError(f"dtype {dtype} is not supported; use one of {supported}")
    return dtype


def widened(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done: float16 is only a storage format."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of `dtype`."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    if dtype == BOOL:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def convert(array: Tensor, dtype: DType) -> Tensor:
    """Cast with a result for every value: floats saturate to int64 (NaN is 0), integers wrap."""
    if array.dtype.kind == "f" and dtype.kind in "iu":
        wide = np.nan_to_num(array.astype(FLOAT64), nan=0.0)
        array = np.asarray(np.clip(wide, -INT64_LIMIT, INT64_LIMIT)).astype(INT64)
    try:
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    except OverflowError:  # a Python integer, such as a product of sizes
        raise MXNetError(f"{array} does not fit in 64 bits") from None


# The largest magnitude that float32, float64 and int64 all hold exactly.
INT64_LIMIT = float(2**63 - 2**39)


_WIDER = {"int16": INT32, "uint16": INT32, "uint32": INT64}


def holder(dtype: DType) -> DType:
    """The supported dtype that holds every value of `dtype`."""
    wanted = _WIDER.get(dtype.name, dtype.newbyteorder("="))
    if wanted not in BY_CODE:
        raise MXNetError(f"an NDArray cannot hold values of type {dtype}")
    return BY_CODE[BY_CODE.index(wanted)]
