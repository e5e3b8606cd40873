"""Operators that fold axes: sums, extremes and their positions, norms and running sums."""

from __future__ import annotations

import functools
from collections.abc import Callable

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL, FLOAT64, INT64, DType, is_real, widened
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import operator
from glassnet.graph.primitives.reductions import Fold


def at_least_1d(data: Value) -> Value:
    """MXNet gives a single number the shape `(1,)`."""
    return data if data.ndim else data.reshape(1)


def _axes(data: Value, axis: Ints | None, exclude: bool = False) -> Ints:
    """The axes to fold. To name none is to name all, whatever `exclude` says."""
    named = p.normalize_axes(axis or None, data.ndim)
    return tuple(a for a in range(data.ndim) if a not in named) if axis and exclude else named


def _finish(folded: Value, axes: Ints, keepdims: bool) -> Value:
    """Axes are dropped last, so that all that comes before fuses with the reduction."""
    return folded if keepdims else at_least_1d(p.squeeze(folded, axes))


def _numeric(data: Value) -> Value:
    return data.astype(INT64) if data.dtype == BOOL else data


def _without_nan(data: Value, replacement: int) -> Value:
    return p.where(p.equal(data, data), data, replacement)


def _fold(fold: Fold, data: Value, axes: Ints) -> Value:
    return p.reduce(fold, data, axes, keepdims=True)


_REDUCTIONS: dict[str, tuple[Callable[[Value, Ints], Value], str]] = {
    "sum sum_axis": (functools.partial(_fold, "add"), "sum"),
    "prod": (functools.partial(_fold, "multiply"), "product"),
    "max max_axis": (functools.partial(_fold, "maximum"), "maximum"),
    "min min_axis": (functools.partial(_fold, "minimum"), "minimum"),
    "mean": (lambda x, axes: x.mean(axes, keepdims=True), "mean"),
    "_square_sum": (lambda x, axes: _fold("add", x * x, axes), "sum of squares"),
    "nansum": (lambda x, axes: _fold("add", _without_nan(x, 0), axes), "sum, skipping NaN,"),
    "nanprod": (
        lambda x, axes: _fold("multiply", _without_nan(x, 1), axes),
        "product, skipping NaN,",
    ),
}


def _register(names: str, fold: Callable[[Value, Ints], Value], meaning: str) -> None:
    def function(
        data: Value, *, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Value:
        axes = _axes(data, axis, exclude)
        return _finish(fold(_numeric(data), axes), axes, keepdims)

    function.__doc__ = f"The {meaning} over `axis`, or with `exclude` over the other axes."
    operator(*names.split(), numbered_inputs=True)(function)


for _names, (_formula, _meaning) in _REDUCTIONS.items():
    _register(_names, _formula, _meaning)


@operator(
    "norm",
    numbered_inputs=True,
    output_types=lambda common, out_dtype: [common if out_dtype is None else out_dtype],
)
def norm(
    data: Value,
    *,
    ord: int = 2,
    axis: Ints | None = None,
    out_dtype: DType | None = None,
    keepdims: bool = False,
) -> Value:
    """The sum of magnitudes (`ord=1`) or the Euclidean length (`ord=2`) over `axis`."""
    if ord not in (1, 2):
        raise MXNetError(f"ord must be 1 or 2, not {ord}")
    # In float64 no float32 square overflows, but a sum of large integers would round.
    is_whole = ord == 1 and not is_real(data.dtype)
    axes, wide = _axes(data, axis), data.astype(INT64 if is_whole else FLOAT64)
    total = _fold("add", abs(wide) if ord == 1 else wide * wide, axes)
    result = total if ord == 1 else p.sqrt(total)
    return _finish(result.astype(data.dtype if out_dtype is None else out_dtype), axes, keepdims)


@operator("moments", outputs=("output0", "output1"))
def moments(data: Value, *, axes: Ints | None = None, keepdims: bool = False) -> list[Value]:
    """The mean and the biased variance over `axes`."""
    folded = _axes(data, axes)
    mean = data.mean(folded, keepdims=True)
    deviation = data - mean
    variance = (deviation * deviation).mean(folded, keepdims=True)
    return [_finish(mean, folded, keepdims), _finish(variance, folded, keepdims)]


def position_of(extreme: Fold, data: Value, axis: int | None, keepdims: bool) -> Value:
    """The first position of the extreme. NaN counts as one, as it does for `max` and `min`."""
    if axis is None:
        position = position_of(extreme, data.reshape(data.size), 0, keepdims)
        return position.reshape(*[1] * data.ndim) if keepdims else position
    axes = p.normalize_axes(axis, data.ndim)
    length, values = data.shape[axis], _numeric(data)
    sizes.require_at_least(length, 1, f"an axis of size {{}} has no {extreme}")
    found = p.equal(values, _fold(extreme, values, axes)) | p.not_equal(values, values)
    candidates = p.where(found, p.along(p.iota(length), axis, data.ndim), length)
    return _finish(_fold("minimum", candidates, axes).astype(data.dtype), axes, keepdims)


@operator("argmax", numbered_inputs=True)
def argmax(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position of the first maximum along `axis`, or in the flattened array."""
    return position_of("maximum", data, axis, keepdims)


@operator("argmin", numbered_inputs=True)
def argmin(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position of the first minimum along `axis`, or in the flattened array."""
    return position_of("minimum", data, axis, keepdims)


@operator("argmax_channel", numbered_inputs=True)
def argmax_channel(data: Value) -> Value:
    """The position of the first maximum along axis 1."""
    return position_of("maximum", data, 1, keepdims=False)


def _cumsum_type(common: DType | None, dtype: DType | None) -> list[DType | None]:
    return [dtype if dtype is not None else INT64 if common == BOOL else common]


@operator("_np_cumsum", "cumsum", output_types=_cumsum_type)
def cumsum(a: Value, *, axis: int | None = None, dtype: DType | None = None) -> Value:
    """The running sum along `axis`, or of the flattened array."""
    if axis is None:
        a, axis = a.reshape(a.size), 0
    return p.cumulative_sum(_numeric(a if dtype is None else a.astype(widened(dtype))), axis)
