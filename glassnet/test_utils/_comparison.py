"""Whether arrays agree, to within what their dtypes can hold."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glassnet.graph.dtypes import DType, Tensor
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err", "compare_ndarray_tuple", "default_atols", "default_numeric_eps",
    "default_rtols", "effective_dtype", "get_atol", "get_etol", "get_rtol", "get_tolerance",
    "get_tols", "same", "same_array", "same_symbol_structure",
]  # fmt: skip

Tolerance = float | Mapping[Any, float] | None
"""A number, one for each dtype, or None for the default."""

_FLOATS = tuple(map(np.dtype, ("float16", "float32", "float64")))
_EXACT = tuple(map(np.dtype, ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64")))


def as_numpy(array: Any) -> Tensor:
    return array.asnumpy() if isinstance(array, NDArray) else np.asarray(array)


def default_rtols() -> dict[DType, float]:
    return dict(zip(_FLOATS, (1e-2, 1e-4, 1e-5))) | dict.fromkeys(_EXACT, 0)


def default_atols() -> dict[DType, float]:
    return dict(zip(_FLOATS, (1e-1, 1e-3, 1e-20))) | dict.fromkeys(_EXACT, 0)


def default_numeric_eps() -> dict[DType, float]:
    """The widths of finite differences."""
    return dict(zip(_FLOATS, (2.0**-6, 2.0**-9, 2.0**-14)))


def effective_dtype(dat: Any) -> DType:
    """The dtype whose precision an array was computed with, which is always its own."""
    return np.dtype(dat.dtype) if hasattr(dat, "dtype") else np.asarray(dat).dtype


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Mapping[Any, float]) -> float:
    """`tol` if it is a number. Otherwise its entry, or else the default one, for `dat`'s dtype."""
    if tol is not None and not isinstance(tol, Mapping):
        return tol
    by_dtype = {np.dtype(key): value for key, value in {**default_tol, **(tol or {})}.items()}
    return by_dtype.get(effective_dtype(dat), 0)


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and the absolute tolerance of the coarser array."""
    return (
        max(get_tolerance(each, rtol, default_rtols()) for each in (x, y)),
        max(get_tolerance(each, atol, default_atols()) for each in (x, y)),
    )


def get_rtol(rtol: float | None = None, dtype: Any = _FLOATS[-1]) -> float:
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: Any = _FLOATS[-1]) -> float:
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
    """Whether the shapes and all values are equal."""
    return bool(np.array_equal(as_numpy(a), as_numpy(b)))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether writing to one array writes all of the other."""
    first, second = array1._array, array2._array
    storages = first.storage, second.storage
    may_alias = storages[0] is storages[1] or any(each.is_borrowed for each in storages)
    return may_alias and (first.address, first.shape) == (second.address, second.shape)


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order."""
    first, second = (
        [node["op"] for node in json.loads(symbol.tojson())["nodes"]] for symbol in (sym1, sym2)
    )
    return first == second


def almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` everywhere. Shapes that do not fit fail the test."""
    a, b = _aligned(a, b, ("a", "b"), use_broadcast)
    return bool(np.allclose(a, b, *get_tols(a, b, rtol, atol), equal_nan))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Fail unless `almost_equal`. The message lists the worst `mismatches[0]` elements."""
    a, b = _aligned(a, b, names, use_broadcast)
    assert_almost_equal_with_err(a, b, rtol, atol, 0, names, equal_nan, mismatches)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """`assert_almost_equal`, where the share `etol` of the elements may differ."""
    a, b = _aligned(a, b, names, broadcast=True)
    rtol, atol = get_tols(a, b, rtol, atol)
    wrong = ~np.isclose(a, b, rtol, atol, equal_nan)
    if (count := np.count_nonzero(wrong)) <= get_etol(etol) * a.size:
        return
    with np.errstate(invalid="ignore"):
        distances = abs(a[wrong].astype(float) - b[wrong])
    worst = np.argwhere(wrong)[np.argsort(distances)[::-1][: mismatches[0]]]
    lines = [
        f"{names[0]} and {names[1]} differ in {count} of {a.size} elements ({rtol=:g}, {atol=:g})",
        *(f"  at {at}: {a[at]} and {b[at]}" for at in map(tuple, worst.tolist())),
    ]
    raise AssertionError("\n".join(lines))


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Tolerance = None, atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
) -> None:  # fmt: skip
    """`assert_almost_equal` wherever neither array has a NaN."""
    a, b = (each.copy() for each in _aligned(a, b, names, broadcast=True))
    skipped = np.isnan(a) | np.isnan(b)
    a[skipped] = b[skipped] = 0
    assert_almost_equal(a, b, rtol, atol, names)


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` throughout nested tuples, such as optimizers' states."""
    if isinstance(t1, (tuple, list)) and isinstance(t2, (tuple, list)):
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def _aligned(a: Any, b: Any, names: Sequence[str], broadcast: bool) -> Sequence[Tensor]:
    a, b = as_numpy(a), as_numpy(b)
    if broadcast or a.shape == b.shape:
        with contextlib.suppress(ValueError):
            return np.broadcast_arrays(a, b)
    raise AssertionError(f"{names[0]} has shape {a.shape}, but {names[1]} has {b.shape}")
