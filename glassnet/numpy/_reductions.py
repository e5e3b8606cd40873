"""Sums, extremes and statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet import ndarray as nd
from glassnet.graph.dtypes import FLOAT64
from glassnet.ndarray import NDArray

from ._calling import NUMBERS, Tensor, apply, listed, refuse, tensors
from ._shaping import ravel

__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "average", "bincount", "cumsum",
    "diff", "ediff1d", "histogram", "max", "mean", "min", "percentile", "prod", "product",
    "quantile", "sometrue", "std", "sum", "trace", "var",
]  # fmt: skip


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Tensor:
    """The sum over `axis`. Integers keep their dtype, and truth values are counted in int64."""
    return apply("_np_sum", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Tensor:
    """The product over `axis`."""
    return apply("_np_prod", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Tensor:
    """The mean over `axis`. That of integers is float32."""
    return apply("_npi_mean", a, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance over `axis`. The divisor is the number of elements less `ddof`."""
    return apply("_npi_var", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The square root of `var`."""
    return apply("_npi_std", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def _folded(operator: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Tensor:
    if isinstance(out, bool):  # MXNet has these two the other way round
        out, keepdims = keepdims or None, out
    return apply(operator, a, axis=axis, keepdims=keepdims, out=out)


def max(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The maximum over `axis`."""
    return _folded("_np_max", a, axis, out, keepdims)


def min(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The minimum over `axis`."""
    return _folded("_np_min", a, axis, out, keepdims)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """Whether any element over `axis` is other than zero."""
    return _folded("_np_any", a, axis, out, keepdims)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """Whether all elements over `axis` are other than zero."""
    return _folded("_np_all", a, axis, out, keepdims)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first maximum along `axis`, or in the flattened array."""
    return apply("_npi_argmax", a, axis=axis, keepdims=keepdims, out=out)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first minimum along `axis`, or in the flattened array."""
    return apply("_npi_argmin", a, axis=axis, keepdims=keepdims, out=out)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """The running sum along `axis`, or of the flattened array."""
    return apply("_np_cumsum", a, axis=axis, dtype=dtype, out=out)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, out: Any = None) -> Tensor:
    """The sum of diagonal `offset` of two axes."""
    return apply("_np_trace", a, offset=offset, axis1=axis1, axis2=axis2, out=out)


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, out: Any = None
) -> Any:
    """The weighted mean over `axis`; if `returned`, a pair of that and the weights' sums."""
    inputs = [a] if weights is None else [a, weights]
    options = {"axis": axis, "returned": returned, "weighted": weights is not None}
    if not returned:
        return apply("_npi_average", *inputs, **options, out=out)
    refuse("average with returned=True", out=out)
    return tuple(listed(apply("_npi_average", *inputs, **options)))


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The percentiles `q` over `axis`. `a` is never overwritten."""
    options = {"axis": axis, "interpolation": interpolation, "keepdims": keepdims, "out": out}
    if isinstance(q, NUMBERS):
        return apply("_npi_percentile", a, q_scalar=float(q), **options)
    return apply("_npi_percentile", a, _precise(q), **options)


def _precise(q: Any) -> Any:
    return np.asarray(q, FLOAT64) if isinstance(q, (list, tuple)) else q.astype(FLOAT64)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """`percentile`, for `q` from 0 to 1."""
    q = q if isinstance(q, NUMBERS) else _precise(q)
    return percentile(a, q * 100, axis, out, overwrite_input, interpolation, keepdims)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences between neighbours along `axis`, taken `n` times."""
    refuse("diff", prepend=prepend, append=append)
    return apply("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences within the flattened array, between an optional beginning and end."""
    inputs, options = [ary], dict[str, Any]()
    for name, value in (("to_begin", to_begin), ("to_end", to_end)):
        is_array = not (value is None or isinstance(value, NUMBERS))
        options |= {f"{name}_arr_given": is_array, f"{name}_scalar": None if is_array else value}
        inputs += [value] * is_array
    return apply("_npi_ediff1d", *inputs, **options)


def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    normed: Any = None,
    weights: Any = None,
    density: Any = None,
) -> Any:
    """The counts and the edges of `bins`: their edges, or how many equal ones divide `range`."""
    refuse("histogram", normed=normed or None, weights=weights, density=density or None)
    if not isinstance(bins, NUMBERS):
        return apply("_histogram", ravel(a), bins)
    (a,) = tensors(a)
    if isinstance(a, NDArray):
        return nd.histogram(ravel(a), int(bins), range)
    return apply("_histogram", ravel(a), bin_cnt=bins, range=range)


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ... occurs in the vector `x`, or the sum of its `weights`."""
    if minlength < 0:
        raise ValueError(f"minlength cannot be negative, but is {minlength}")
    x, *given = tensors(x, *([] if weights is None else [weights]))
    extent = apply("_onnx_extent", apply("_np_count_bins", x, minlength=minlength))
    return apply("_np_bincount_like", x, extent, *given, has_weights=bool(given))


amax, amin, product, sometrue, alltrue = max, min, prod, any, all
