"""Operators that fold, scan or sort along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators.control import scanned
from glassnet._onnx.importing.registry import Converter, converts
from glassnet._onnx.importing.sizes import Sizes, product
from glassnet._onnx.importing.tensors import Tensor, emit, from_elements
from glassnet.graph.dtypes import BOOL, FLOAT64, INT64, UINT8, is_real
from glassnet.graph.primitives import normalize_axes, normalize_axis

Fold = Callable[[Tensor, Sequence[int]], Tensor]


def _plain(op: str) -> Fold:
    return lambda x, axes: f.reduce(op, x.astype(UINT8) if x.dtype == BOOL else x, axes)


def _sum_of_squares(x: Tensor, axes: Sequence[int]) -> Tensor:
    return f.reduce("sum", emit("square", f.widen(x)), axes)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    x = f.widen(x) if is_real(x.dtype) else x.astype(FLOAT64)
    largest = f.reduce("max", x, axes)
    shift = f.where(emit("abs", largest) < math.inf, largest, 0)
    return emit("log", f.reduce("sum", emit("exp", x - shift), axes)) + shift


_FOLDS: dict[str, Fold] = {
    "ReduceSum": _plain("sum"),
    "ReduceMean": _plain("mean"),
    "ReduceProd": _plain("prod"),
    "ReduceMax": _plain("max"),
    "ReduceMin": _plain("min"),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda x, axes: f.reduce("sum", emit("abs", x), axes),
    "ReduceL2": lambda x, axes: emit("sqrt", _sum_of_squares(x, axes)),
    "ReduceLogSum": lambda x, axes: emit("log", f.reduce("sum", f.widen(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduction(fold: Fold) -> Converter:
    def convert(
        x: Tensor,
        given_axes: Tensor | None = None,
        *,
        axes: Sequence[int] = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        if given_axes is not None and given_axes.shape != (0,):
            axes = given_axes.numbers("axes")
        folded = normalize_axes(axes or (() if noop_with_empty_axes else None), x.ndim)
        result = fold(x, folded).astype(x.dtype)
        return result if keepdims else f.squeeze(result, *folded)

    return convert


def position_of(extreme: str, x: Tensor, axis: int, last: bool = False) -> Tensor:
    """Where the `max` or `min` lies along `axis`, which is kept. NaN counts as one."""
    found = x.equals(f.reduce(extreme, x, [axis])) | emit("logical_not", x.equals(x))
    candidates = f.where(found, f.positions(x, axis), -1 if last else f.END)
    return f.reduce("max" if last else "min", candidates, [axis])


def _position(extreme: str) -> Converter:
    def convert(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        result = position_of(extreme, x, axis, bool(select_last_index))
        return result if keepdims else f.squeeze(result, axis)

    return convert


def _along_rows(function: Callable[[Tensor, int], Tensor]) -> Converter:
    """Before opset 13, a row is all the axes from `axis` on."""

    def convert(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
        axis = normalize_axis((1 if opset < 13 else -1) if axis is None else axis, x.ndim)
        if opset >= 13 or axis == x.ndim - 1:
            return function(x, axis)
        rows = f.reshape(x, [*x.axes[:axis], product(x.axes[axis:])])
        return emit("reshape_like", function(rows, axis), x)

    return convert


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """MXNet's rounds a probability near one to a logarithm of zero, so the one is kept apart."""
    wide = f.widen(x)
    shifted = wide - f.reduce("max", wide, [axis])
    ones = emit("_equal_scalar", shifted, scalar=0)
    rest, ties = (f.reduce("sum", each, [axis]) for each in (emit("exp", shifted) - ones, ones))
    return (shifted - emit("log1p", rest + (ties - 1))).astype(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return position_of("max", x, axis).equals(f.positions(x, axis)).astype(x.dtype)


for _name, _fold in _FOLDS.items():
    converts(_name)(_reduction(_fold))
converts("ArgMax")(_position("max"))
converts("ArgMin")(_position("min"))
converts("Softmax")(_along_rows(lambda x, axis: emit("softmax", x, axis=axis)))
converts("LogSoftmax")(_along_rows(_log_softmax))
converts("Hardmax")(_along_rows(_hardmax))


def _products(x: Tensor, axis: int) -> Tensor:
    factors = f.move_axis(f.widen(x), axis, 0)
    ones = f.expand(from_elements(1, factors.dtype), factors.axes[1:])
    _, products = scanned(lambda so_far, factor: [so_far * factor] * 2, [ones], [factors])
    return f.move_axis(products, 0, axis).astype(x.dtype)


def _running(accumulate: Callable[[Tensor, int], Tensor], neutral: int) -> Converter:
    def convert(x: Tensor, along: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = normalize_axis(along.number("axis"), x.ndim)

        def in_order(data: Tensor) -> Tensor:
            return emit("reverse", data, axis=(axis,)) if reverse else data

        totals = accumulate(in_order(x), axis)
        if exclusive:
            before = Sizes(int(each == axis) for each in range(x.ndim))
            first = from_elements(neutral, x.dtype)
            shifted = emit("_onnx_pad", totals, first, before=before, after=Sizes([0] * x.ndim))
            totals = f.part(shifted, axis, 0, -1)
        return in_order(totals)

    return convert


converts("CumSum")(_running(lambda x, axis: emit("_np_cumsum", x, axis=axis), 0))
converts("CumProd")(_running(_products, 1))


@converts("TopK")
def top(x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """Where any order would do, the result is sorted too."""
    axis, count = normalize_axis(axis, x.ndim), f.size_in(k, "k")
    if isinstance(count, int) and count > 0:
        options = {"axis": axis, "k": count, "is_ascend": not largest}
        indices = emit("topk", x, ret_typ="indices", dtype=INT64, **options)
    else:
        order = emit("argsort", x, axis=axis, is_ascend=not largest, dtype=INT64)
        indices = emit("_onnx_gather", order, f.iota(count), axis=axis)
    return [emit("_onnx_gather_elements", x, indices, axis=axis), indices]
