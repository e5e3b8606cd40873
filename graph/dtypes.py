"""Element types, and the numbers by which MXNet's files name them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from glassnet._support.errors import ArgumentError, MXNetError

DType: TypeAlias = np.dtype[Any]
Tensor: TypeAlias = npt.NDArray[Any]
ArrayType: TypeAlias = tuple[tuple[int, ...], DType]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
UINT8: DType = np.dtype("uint8")
INT16: DType = np.dtype("int16")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

DENSE, ROW_SPARSE, CSR = "default", "row_sparse", "csr"
"""The formats in which an array's elements are stored."""

NAMES = (
    "float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool",
    "int16", "uint16", "uint32", "uint64", "bfloat16",
)  # fmt: skip
"""The supported dtypes, in the order of their numbers."""
_NUMPYS = {np.dtype(name): code for code, name in enumerate(NAMES[:-1])}


def named(name: str) -> DType:
    """NumPy knows bfloat16 once `ml_dtypes` is imported, which can take most of a second."""
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401
    return np.dtype(name)


def code_of(dtype: DType) -> int:
    return NAMES.index(dtype.name)


def is_supported(dtype: DType) -> bool:
    return dtype in _NUMPYS or is_bfloat16(dtype)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.type.__name__ == "bfloat16"


def is_half(dtype: DType) -> bool:
    """Whether it is only a storage format, on which arithmetic is done in float32."""
    return dtype.itemsize == 2 and is_real(dtype)


def is_real(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def kind_of(dtype: DType) -> str:
    """NumPy's letter, by which bfloat16 would be no number."""
    return "f" if is_real(dtype) else dtype.kind


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_signed(dtype: DType) -> bool:
    """Whether it holds integers, negative ones too."""
    return dtype.kind == "i"


def is_numeric(dtype: DType) -> bool:
    """Whether it holds real numbers, integers or truth values."""
    return kind_of(dtype) in "fiub"


def as_dtype(spelling: Any) -> DType:
    """The supported dtype that a name, a NumPy type or a Python type stands for."""
    try:
        dtype: DType = named(spelling) if isinstance(spelling, str) else np.dtype(spelling)
    except (TypeError, ValueError, SyntaxError):
        raise MXNetError(f"{spelling!r} is not a dtype") from None
    if not is_supported(dtype):
        raise MXNetError(f"dtype {dtype} is not supported; use one of {', '.join(NAMES)}")
    return dtype


def widened(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done."""
    return FLOAT32 if is_half(dtype) else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of `dtype`."""
    if is_real(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def convert(array: Tensor, dtype: DType) -> Tensor:
    """Cast with a result for every value: floats saturate to 64 bits (NaN is 0), integers wrap."""
    if is_real(array.dtype) and is_integer(dtype):
        wide = np.nan_to_num(array.astype(FLOAT64), nan=0.0)
        array = np.asarray(np.clip(wide, -INT64_LIMIT, INT64_LIMIT)).astype(INT64)
        if dtype == UINT64:
            excess = np.asarray(np.clip(wide - 2.0**63, 0, INT64_LIMIT)).astype(INT64)
            array = np.where(wide >= 2.0**63, excess | np.iinfo(INT64).min, array)
    try:
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    except OverflowError:  # a Python integer, such as a product of sizes
        raise MXNetError(f"{array} does not fit in 64 bits") from None


def exactly(name: str, values: Tensor, dtype: DType) -> Tensor:
    """Real numbers may be rounded on their way to `dtype`, but integers must arrive as they are."""
    if values.dtype == dtype:
        return values
    if not is_numeric(values.dtype):
        raise ArgumentError(f"{name} is given values of type {values.dtype}, not real numbers")
    converted = convert(values, dtype)
    if not (is_real(dtype) or np.array_equal(converted, values)):
        raise ArgumentError(f"{name} has dtype {dtype}, which cannot hold the given values")
    return converted


# The largest magnitude that float32, float64 and int64 all hold exactly.
INT64_LIMIT = float(2**63 - 2**39)


_WIDER = {"int16": INT32, "uint16": INT32, "uint32": INT64, "bfloat16": FLOAT32}


def holder(dtype: DType) -> DType:
    """A supported dtype that holds every value of `dtype`, if possible one of MXNet's."""
    wanted = _WIDER.get(dtype.name, dtype.newbyteorder("="))
    if not is_supported(wanted):
        raise MXNetError(f"an NDArray cannot hold values of type {dtype}")
    return named(wanted.name)
