"""Convolution and pooling whose padding differs between the ends, or follows from the sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.convolution import OPTIONAL_BIAS, add_bias
from glassnet.graph.operators.nn.geometry import (
    per_axis,
    require_positive,
    require_spatial,
    window_counts,
)
from glassnet.graph.operators.registry import Weight, operator
from glassnet.graph.operators.tensor.slicing import larger

Padding = Literal["explicit", "same_lower", "same_upper"]
"""`same_upper` puts the larger half of an odd total at the end, and `same_lower` at the start."""


def _axes(
    shape: Shape, kernel: Ints, stride: Ints, dilate: Ints, before: Ints, after: Ints
) -> Iterator[tuple[Dim, p.Window, int]]:
    """Each spatial axis's length, its window but for the steps, and the padding at its end."""
    require_spatial(shape, kernel)
    strides, gaps = per_axis("stride", stride, kernel, 1), per_axis("dilate", dilate, kernel, 1)
    starts, ends = per_axis("before", before, kernel, 0), per_axis("after", after, kernel, 0)
    return zip(shape[2:], map(p.Window, shape[2:], kernel, strides, starts, gaps), ends)


def _first_half(total: Dim, padding: Padding) -> int:
    """The padding at the start shapes the kernel's code, so it is fixed."""
    half = total // 2 if padding == "same_upper" else total - total // 2
    return sizes.concrete(half) if sizes.is_known(half) else 0


def _slide(
    length: Dim, window: p.Window, after: int, padding: Padding, overhang: bool = False
) -> tuple[p.Window, Dim]:
    """The window with its steps and padding, and the length of the padded axis."""
    if padding != "explicit":
        window = window._replace(steps=dims.ceil_div(length, window.stride))
        total = dims.maximum(window.reach - length, 0)
        return window._replace(before=_first_half(total, padding)), length + total
    padded = window.before + length + after
    window = window.within(padded + (window.stride - 1) * overhang)
    if overhang:  # but no window starts in the padding at the end
        most = dims.ceil_div(window.before + length, window.stride)
        window = window._replace(steps=dims.minimum(window.steps, most))
    return window, padded


@operator("_onnx_convolution", optional=OPTIONAL_BIAS)
def convolution(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    before: Ints = (),
    after: Ints = (),
    padding: Padding = "explicit",
    num_group: int = 1,
    no_bias: bool = False,
) -> Value:
    """`Convolution`, with its own padding at each end of each axis."""
    require_positive(num_group=num_group)
    axes = _axes(data.shape, kernel, stride, dilate, before, after)
    windows = [_slide(*axis, padding)[0] for axis in axes]
    return add_bias(p.convolve(data, weight, windows, num_group), bias)


@operator("_onnx_deconvolution", optional=OPTIONAL_BIAS)
def deconvolution(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    before: Ints = (),
    after: Ints = (),
    padding: Padding = "explicit",
    adj: Ints = (),
    target_shape: Ints = (),
    num_group: int = 1,
    no_bias: bool = False,
) -> Value:
    """`Deconvolution`, with its own trimming at each end of each axis.

    Unless `padding` is explicit, the result has `target_shape`, or else `stride` times the size.
    """
    require_positive(num_group=num_group)
    windows, spatial = [], []
    axes = _axes(data.shape, kernel, stride, dilate, before, after)
    extras, targets = per_axis("adj", adj, kernel, 0), per_axis("target", target_shape, kernel, 0)
    for (length, window, end), extra, target in zip(axes, extras, targets):
        whole = window.reach + extra
        size = whole - window.before - end
        if padding != "explicit":
            size = target or length * window.stride
            window = window._replace(before=_first_half(larger(whole - size, 0), padding))
        windows.append(window)
        spatial.append(size)
    return add_bias(p.convolve_transposed(data, weight, windows, num_group, spatial), bias)


@operator("_onnx_pooling")
def pooling(
    data: Value,
    *,
    pool_type: Literal["avg", "max", "sum"],
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    before: Ints = (),
    after: Ints = (),
    padding: Padding = "explicit",
    overhang: bool = False,
    count_include_pad: bool = False,
) -> Value:
    """`Pooling`, with dilation and its own padding at each end of each axis.

    With `overhang`, a last window may pass the padding, if it starts before that.
    """
    axes = _axes(data.shape, kernel, stride, dilate, before, after)
    windows, padded = zip(*(_slide(*axis, padding, overhang) for axis in axes))
    result = p.reduce_windows("maximum" if pool_type == "max" else "add", data, windows)
    if pool_type != "avg":
        return result
    return result / window_counts(data, windows, padded if count_include_pad else None)


@operator("_onnx_pooling_indices", output_types=lambda: [INT64])
def pooling_indices(
    data: Value,
    maxima: Value,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    before: Ints = (),
    after: Ints = (),
    padding: Padding = "explicit",
    column_major: bool = False,
) -> Value:
    """Where in the flattened `data` each window first has its maximum.

    `column_major` numbers the positions of a channel with the first spatial axis innermost.
    """
    axes = _axes(data.shape, kernel, stride, dilate, before, after)
    windows = [_slide(*axis, padding, overhang=True)[0] for axis in axes]
    rank, lengths = len(kernel), data.shape[2:]
    ndim = rank + data.ndim  # the taps of each axis, and then the axes of the result
    batch, channel = (p.along(p.iota(data.shape[axis]), rank + axis, ndim) for axis in (0, 1))
    places, is_inside = [], p.scalar(True, BOOL)
    for axis, (window, length, steps) in enumerate(zip(windows, lengths, maxima.shape[2:])):
        starts = p.along(p.iota(steps), rank + 2 + axis, ndim) * window.stride - window.before
        places.append(starts + p.along(p.iota(window.kernel), axis, ndim) * window.dilation)
        is_inside &= (places[-1] >= 0) & (places[-1] < length)

    def flat(order: int) -> Value:
        position = batch * data.shape[1] + channel
        for place, length in zip(places[::order], lengths[::order]):
            position = position * length + place
        return position

    seen = p.gather(data, [batch, channel, *places])
    wins = is_inside & (p.equal(seen, maxima) | p.not_equal(seen, seen))
    first = p.where(wins, flat(1), data.size).min(range(rank), keepdims=True)
    return p.where(wins & p.equal(flat(1), first), flat(-1 if column_major else 1), 0).sum(
        range(rank)
    )
