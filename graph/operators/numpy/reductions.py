"""NumPy's reductions: one over all axes has no axes left, and `axis=()` folds nothing."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import BOOL, FLOAT64, INT64, UINT8, DType, Tensor, is_real, widened
from glassnet.graph.ir import Type, Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.numpy.promotion import (
    arithmetic,
    countable,
    fractional,
    promoted,
    real_type,
    real_types,
)
from glassnet.graph.operators.registry import Index, OptionalScalar, operator
from glassnet.graph.operators.tensor.unary import real
from glassnet.graph.primitives.compound import pass_through
from glassnet.graph.primitives.reductions import Fold


def _count(data: Value, axis: Ints | None) -> dims.Dim:
    return dims.product(data.shape[each] for each in p.normalize_axes(axis, data.ndim))


def _accumulated(data: Value, dtype: DType | None) -> Value:
    """`data` in the type that a total of `dtype` is kept in: never a narrower real one."""
    if dtype is None:
        return data.astype(countable(data.dtype))
    return arithmetic(
        data.astype(promoted(data.dtype, widened(dtype)) if is_real(dtype) else dtype)
    )


def _total_type(given: Sequence[DType | None], dtype: DType | None) -> list[DType | None]:
    return [dtype if dtype is not None or given[0] is None else countable(given[0])]


def _mean_type(given: Sequence[DType | None], dtype: DType | None) -> list[DType | None]:
    return real_type(given) if dtype is None else [dtype]


def _fold(fold: Fold, data: Value, axis: Ints | None, keep: bool, initial: Value | None) -> Value:
    folded = p.reduce(fold, data, axis, keep)
    return folded if initial is None else p.apply(fold, folded, initial.astype(data.dtype))


def _register_total(name: str, fold: Fold) -> None:
    def total(
        a: Index,
        *,
        axis: Ints | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: OptionalScalar = None,
    ) -> Value:
        return _fold(fold, _accumulated(a, dtype), axis, keepdims, initial)

    total.__doc__ = f"NumPy's `{name}`. Integers keep their dtype, unless `dtype` is given."
    operator(f"_np_{name}", output_types=_total_type)(total)


def _register_extreme(name: str, fold: Fold, truth: str) -> None:
    def extreme(
        a: Value,
        *,
        axis: Ints | None = None,
        keepdims: bool = False,
        initial: OptionalScalar = None,
    ) -> Value:
        if initial is None:
            sizes.require_at_least(_count(a, axis), 1, f"{{}} elements have no {fold}")
        return _fold(fold, arithmetic(a), axis, keepdims, initial)

    def position(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        lines = arithmetic(data.reshape(data.size) if axis is None or not data.ndim else data)
        along = p.normalize_axis(axis or 0, lines.ndim)
        length = lines.shape[along]
        sizes.require_at_least(length, 1, f"{{}} elements have no {fold}")
        found = p.equal(lines, p.reduce(fold, lines, along, True)) | p.not_equal(lines, lines)
        first = p.where(found, p.along(p.iota(length), along, lines.ndim), length).min(along, True)
        if keepdims and axis is None:
            return first.reshape(*[1] * data.ndim)
        return first if keepdims and data.ndim else p.squeeze(first, along)

    def verdict(data: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
        return p.reduce(fold, data.astype(BOOL).astype(UINT8), axis, keepdims) > 0

    extreme.__doc__ = f"The {fold} over `axis`."
    position.__doc__ = f"The position of the first {fold} along `axis`, or in the flattened array."
    verdict.__doc__ = f"Whether {truth} of the elements over `axis` are other than zero."
    operator(f"_np_{name}")(extreme)
    operator(f"_npi_arg{name}", output_types=lambda: [INT64])(position)
    operator(f"_np_{truth}", output_types=lambda: [BOOL])(verdict)


_register_total("sum", "add")
_register_total("prod", "multiply")
_register_extreme("max", "maximum", "any")
_register_extreme("min", "minimum", "all")


@operator("_npi_mean", output_types=_mean_type, ignored=["initial"])
def mean(
    a: Index, *, axis: Ints | None = None, dtype: DType | None = None, keepdims: bool = False
) -> Value:
    """The mean over `axis`."""
    if dtype is None or is_real(dtype):
        return _accumulated(real(a), dtype).mean(axis, keepdims)
    whole = real(_accumulated(a, dtype).sum(axis, keepdims)) / _count(a, axis)
    # In `dtype`, each element's share of the gradient would round to zero.
    return p.with_gradient(whole, [real(a).mean(axis, keepdims).astype(whole.dtype)], pass_through)


def _register_spread(name: str, is_root: bool) -> None:
    def spread(
        a: Index,
        *,
        axis: Ints | None = None,
        dtype: DType | None = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Value:
        data = _accumulated(real(a), None if dtype is None else fractional(dtype))
        deviation = data - data.mean(axis, keepdims=True)
        freedom = dims.maximum(_count(a, axis) - ddof, 0)
        variance = (deviation * deviation).sum(axis, keepdims) / freedom
        return p.sqrt(variance) if is_root else variance

    spread.__doc__ = f"NumPy's `{name}`. The divisor is the number of elements less `ddof`."
    operator(f"_npi_{name}", output_types=_mean_type)(spread)


_register_spread("var", is_root=False)
_register_spread("std", is_root=True)


@operator(
    "_npi_average",
    optional={"weights": lambda weighted: weighted},
    outputs=lambda returned: ["output0", "output1"][: 1 + returned],
    output_types=lambda given, returned: real_types(given, 1 + returned),
)
def average(
    a: Index,
    weights: Index | None,
    *,
    axis: Ints | None = None,
    returned: bool = False,
    weighted: bool = True,
) -> list[Value]:
    """The weighted mean over `axis`, and if they are to be `returned`, the weights' sums."""
    a = real(a)
    weights = p.full(a.shape, 1, a.dtype) if weights is None else weights.astype(a.dtype)
    if weights.ndim == 1 != a.ndim and axis is not None and len(axis) == 1:
        along = p.normalize_axis(axis[0], a.ndim)
        sizes.require_equal(a.shape[along], weights.size, "{} elements cannot have {} weights")
        weights = p.broadcast_to(p.along(weights, along, a.ndim), a.shape)
    sizes.require_same_shape(a.shape, weights.shape, "weights should have shape {}, but have {}")
    total = weights.sum(axis)
    return [(a * weights).sum(axis) / total, total][: 1 + returned]


def _percentiles(axis: Ints, method: str, data: Tensor, q: Tensor) -> list[Tensor]:
    if not np.all((q >= 0) & (q <= 100)):
        raise MXNetError("percentiles lie from 0 to 100, and quantiles from 0 to 1")
    return [np.percentile(data, q, axis, method=method)]  # type: ignore[call-overload]


@operator(
    "_npi_percentile", optional={"q": lambda q_scalar: q_scalar is None}, output_types=real_type
)
def percentile(
    a: Index,
    q: Index | None,
    *,
    axis: Ints | None = None,
    interpolation: Literal["higher", "linear", "lower", "midpoint", "nearest"] = "linear",
    keepdims: bool = False,
    q_scalar: OptionalScalar = None,
) -> Value:
    """The percentiles `q` over `axis`. The axes of `q` come first."""
    wanted, folded = q_scalar if q is None else q, p.normalize_axes(axis, a.ndim)
    assert wanted is not None
    sizes.require_at_least(_count(a, axis), 1, "{} elements have no percentiles")
    left = [
        1 if n in folded else size for n, size in enumerate(a.shape) if keepdims or n not in folded
    ]
    shape: Shape = (*wanted.shape, *left)
    routine = functools.partial(_percentiles, folded, interpolation)
    return p.host_call(routine, [real(a), wanted.astype(FLOAT64)], [Type(shape, FLOAT64)])[0]


def _differences(data: Value, axis: int) -> Value:
    length = data.shape[p.normalize_axis(axis, data.ndim)]
    if sizes.is_known(length) and not sizes.at_least(length, 1):
        return data
    later, earlier = (p.narrow(data, axis, start, length - 1) for start in (1, 0))
    return p.not_equal(later, earlier) if data.dtype == BOOL else later - earlier


@operator("_npi_diff")
def diff(a: Value, *, n: int = 1, axis: int = -1) -> Value:
    """The differences between neighbours along `axis`, taken `n` times."""
    if n < 0:
        raise MXNetError(f"n cannot be negative, but is {n}")
    require_unrolled("differences", n)
    return functools.reduce(_differences, [axis] * n, a)


@operator(
    "_npi_ediff1d",
    optional={
        "input2": lambda to_begin_arr_given, to_end_arr_given: (
            to_begin_arr_given or to_end_arr_given
        ),
        "input3": lambda to_begin_arr_given, to_end_arr_given: (
            to_begin_arr_given and to_end_arr_given
        ),
    },
)
def ediff1d(
    input1: Value,
    input2: Value | None,
    input3: Value | None,
    *,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: OptionalScalar = None,
    to_end_scalar: OptionalScalar = None,
) -> Value:
    """The differences within the flattened array, between an optional beginning and end."""
    arrays = iter([input2, input3])
    begin = next(arrays) if to_begin_arr_given else to_begin_scalar
    end = next(arrays) if to_end_arr_given else to_end_scalar
    parts = begin, _differences(input1.reshape(input1.size), 0), end
    return p.concatenate(
        [x.astype(input1.dtype).reshape(x.size) for x in parts if x is not None], 0
    )
