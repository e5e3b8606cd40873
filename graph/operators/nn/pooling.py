"""Pooling over sliding windows, whole images or a grid of cells."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import is_real
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.geometry import (
    Layout,
    channel_axis,
    per_axis,
    require_length,
    require_positive,
    require_rank,
    require_spatial,
    sliding_windows,
    window_counts,
)
from glassnet.graph.operators.registry import operator
from glassnet.graph.primitives.reductions import Fold

Convention = Literal["full", "same", "valid"]


@operator("Pooling", ignored=("cudnn_off",))
def pooling(
    data: Value,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "lp", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Convention = "valid",
    stride: Ints = (),
    pad: Ints = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Value:
    """Fold each window, or with `global_pool` each whole channel, into one value.

    The `valid` convention stops at the last window that fits; `full` adds one that overhangs.
    """
    require_rank("data", data.shape, 3, or_more=True)
    channels = channel_axis(layout)
    data = p.move_axis(data, channels, 1)
    windows = (
        [] if global_pool else pooling_windows(data.shape, kernel, stride, pad, pooling_convention)
    )

    def pool(fold: Fold, values: Value) -> Value:
        if global_pool:
            return p.reduce(fold, values, range(2, data.ndim), keepdims=True)
        return p.reduce_windows(fold, values, windows)

    if pooling_convention == "same" and pool_type != "max" and not global_pool:
        raise MXNetError(f"the 'same' convention is unsupported for {pool_type} pooling")
    if pool_type == "max":
        result = pool("maximum", data)
        if global_pool:
            result = p.with_gradient(result, [data], _to_first_maximum)
        overhang = pooling_convention == "full"
        if is_real(data.dtype) and any(_may_be_empty(each, overhang) for each in windows):
            result = p.maximum(result, float(np.finfo(data.dtype).min))
    elif pool_type == "lp":
        result = _norm(functools.partial(pool, "add"), data, p_value)
    elif pool_type == "sum":
        result = pool("add", data)
    elif global_pool:
        result = data.mean(range(2, data.ndim), keepdims=True)
    else:
        padded = tuple(n + 2 * window.before for n, window in zip(data.shape[2:], windows))
        counted = None if count_include_pad is False else padded  # an overhang never counts
        result = pool("add", data) / window_counts(data, windows, counted)
    return p.move_axis(result, 1, channels)


def pooling_windows(
    shape: Shape, kernel: Ints, stride: Ints, pad: Ints, convention: Convention
) -> list[p.Window]:
    require_spatial(shape, kernel)
    if convention == "same":
        if len(kernel) != 1 or any(pad):
            raise MXNetError("the 'same' convention is unsupported with padding or beyond 1-D")
        (step,) = per_axis("stride", stride, kernel, 1)
        return [p.Window(dims.ceil_div(shape[2], step), kernel[0], step)]
    windows = sliding_windows(shape[2:], kernel, stride, pad)
    if convention == "valid":
        return windows
    return [
        each._replace(steps=dims.ceil_div(length + 2 * each.before - each.kernel, each.stride) + 1)
        for length, each in zip(shape[2:], windows)
    ]


def _to_first_maximum(gradient: Value, result: Value, data: Value) -> list[Value]:
    """As in a window, a tie goes to the first element. A reduction would give it to each."""
    pixels = dims.product(data.shape[2:])
    positions = p.iota(pixels).reshape(*data.shape[2:])
    wins = p.equal(data, result) | p.not_equal(data, data)
    first = p.where(wins, positions, p.scalar(pixels, positions.dtype))
    first = first.min(range(2, data.ndim), keepdims=True)
    return [p.where(p.equal(positions, first), gradient, 0)]


def _may_be_empty(window: p.Window, overhang: bool) -> bool:
    """Whether some size of input leaves a window that holds none of it."""
    return window.before + (window.stride - 1) * overhang >= window.kernel


def _norm(total: Callable[[Value], Value], data: Value, power: int | None) -> Value:
    """The root of a sum of powers. As in MXNet, odd powers keep their sign."""
    match power:
        case 1:
            return total(data)
        case 2:
            return _root("sqrt", 2, total(data * data))
        case 3:
            return _root("cbrt", 3, total(data * data * data))
    raise MXNetError(f"lp pooling needs a p_value of 1, 2 or 3; {power} is unsupported")


def _root(function: str, power: int, total: Value) -> Value:
    """Passes no gradient at zero, where its slope is infinite: after a ReLU that is common."""

    def derivative(gradient: Value, root: Value, total: Value) -> list[Value]:
        return [p.where(p.equal(root, 0), 0, gradient / (power * root ** (power - 1)))]

    return p.with_gradient(p.apply(function, total), [total], derivative)


@operator("Pooling_v1")
def pooling_v1(
    data: Value,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "valid"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
) -> Value:
    """The older pooling: padding is zeros even for `max`, and `avg` divides by the whole kernel.

    Every element that equals a maximum gets its gradient.
    """
    require_rank("data", data.shape, 4)
    fold: Fold = "maximum" if pool_type == "max" else "add"
    if global_pool:
        result, count = p.reduce(fold, data, (2, 3), keepdims=True), dims.product(data.shape[2:])
    else:
        windows = pooling_windows(data.shape, kernel, stride, pad, pooling_convention)
        for axis, window in enumerate(windows, 2):
            data = p.pad(data, axis, window.before, window.before)
        windows = [window._replace(before=0) for window in windows]
        result = p.reduce_windows(fold, data, windows, shares_ties=True)
        count = math.prod(kernel)
    return result / count if pool_type == "avg" else result


@operator("_contrib_AdaptiveAvgPooling2D", numbered_inputs=True)
def adaptive_avg_pooling(data: Value, *, output_size: Ints = ()) -> Value:
    """Average over a grid of `output_size` cells, which overlap where they split a pixel."""
    require_rank("data", data.shape, 4)
    cells = output_size * 2 if len(output_size) == 1 else output_size or (1, 1)
    require_length(2, output_size=cells)
    require_positive(output_size=min(cells))
    if cells == (1, 1):
        return data.mean((2, 3), keepdims=True)
    for axis, count in enumerate(cells, 2):
        data = _average_cells(data, axis, count)
    return data


def _average_cells(data: Value, axis: int, count: int) -> Value:
    length = data.shape[axis]
    cell = p.iota(count).reshape(count, 1)
    starts, ends = cell * length / count, ((cell + 1) * length + (count - 1)) / count
    positions = starts + p.iota(dims.ceil_div(length, count) + 1)

    def spread(table: Value) -> Value:
        return table.reshape(*table.shape, *[1] * (data.ndim - axis - 1))

    values = p.where(spread(positions < ends), p.take(data, positions, axis), 0)
    total = values.sum(axis + 1, keepdims=True)
    return p.squeeze(total / spread(ends - starts).astype(data.dtype), axis + 1)
