"""The functions that NumPy itself computes, on copies of the arrays, as it does for MXNet."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import is_numeric
from glassnet.ndarray import NDArray, _tape

from ._calling import array, is_symbolic

FUNCTIONS = [
    "allclose", "apply_along_axis", "apply_over_axes", "argpartition", "argwhere", "array_equal",
    "array_equiv", "choose", "compress", "corrcoef", "correlate", "count_nonzero", "cov",
    "digitize", "divmod", "extract", "flatnonzero", "float_power", "frexp", "heaviside",
    "histogram2d", "histogram_bin_edges", "histogramdd", "i0", "in1d", "interp", "intersect1d",
    "isclose", "isin", "ix_", "lexsort", "min_scalar_type", "modf", "msort", "nanargmax",
    "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmedian", "nanmin", "nanpercentile",
    "nanprod", "nanquantile", "ndim", "packbits", "partition", "piecewise", "poly", "polyadd",
    "polydiv", "polyfit", "polyint", "polymul", "polysub", "positive", "promote_types", "ptp",
    "real", "result_type", "rollaxis", "roots", "searchsorted", "select", "setdiff1d", "setxor1d",
    "signbit", "size", "spacing", "take_along_axis", "trapz", "tril_indices_from", "trim_zeros",
    "triu_indices_from", "union1d", "unpackbits", "unwrap", "vander",
]  # fmt: skip
LINALG = ["cond", "lstsq", "matrix_power", "matrix_rank", "multi_dot", "qr"]

_WITHOUT_GRADIENT = {"allclose", "array_equal", "array_equiv", "ndim", "result_type", "size"}


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Arrays in the result come back as those of `mx.np`, on the context of the first one given."""
    name, given = getattr(function, "__name__", "this function"), list[NDArray]()

    def copied(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(copied, value))
        if is_symbolic(value):
            raise MXNetError(f"{name} is computed by NumPy, and so is not supported in a graph")
        if isinstance(value, NDArray):
            given.append(value)
            value = value.asnumpy()
            value.flags.writeable = False  # or a write to the copy would be lost
        return value

    def adopted(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(adopted, value))
        if type(value) is np.ndarray and is_numeric(value.dtype):
            return array(value, ctx=given[0].context if given else None)
        return value

    args, kwargs = copied(args), {key: copied(value) for key, value in kwargs.items()}
    if _tape.mode.recording and name not in _WITHOUT_GRADIENT and any(map(_tape.is_tracked, given)):
        raise MXNetError(f"{name} is computed by NumPy, so autograd cannot record it; detach()")
    result = function(*args, **kwargs)
    return result if kwargs.get("out") is not None else adopted(result)


def functions(module: ModuleType, names: list[str]) -> dict[str, Callable[..., Any]]:
    """Those of `names` that this version of NumPy has."""

    def function(name: str) -> Callable[..., Any]:
        def on_host(*args: Any, **kwargs: Any) -> Any:
            return call(getattr(module, name), *args, **kwargs)

        on_host.__name__ = on_host.__qualname__ = name
        on_host.__doc__ = f"`{module.__name__}.{name}`, computed by NumPy on the host."
        return on_host

    return {name: function(name) for name in names if name in vars(module)}
