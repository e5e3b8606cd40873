"""Convolutions whose taps move by learned offsets."""

from __future__ import annotations

import math
from collections.abc import Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.convolution import OPTIONAL_BIAS, add_bias, parameter_shapes
from glassnet.graph.operators.nn.geometry import (
    Layout,
    channel_axis,
    per_group,
    require_length,
    sliding_windows,
)
from glassnet.graph.operators.nn.vision.interpolation import bilinear
from glassnet.graph.operators.registry import Weight, operator


def _deform(
    data: Value,
    offset: Value,
    mask: Value | None,
    weight: Value,
    windows: Sequence[p.Window],
    groups: int,
    offset_groups: int,
) -> Value:
    batch, channels, height, width = data.shape
    rows, columns = windows
    taps = rows.kernel * columns.kernel

    def by_tap(planes: Value, parts: int) -> list[Value]:
        """Each part as `(batch, row, column, tap row, tap column, offset group, 1)`."""
        kernel, steps = (rows.kernel, columns.kernel), (rows.steps, columns.steps)
        planes = planes.reshape(batch, offset_groups, *kernel, parts, *steps)
        return p.split(planes.transpose(0, 5, 6, 2, 3, 1, 4), parts, -1)

    def undeformed(window: p.Window, axis: int) -> Value:
        starts = p.along(p.iota(window.steps) * window.stride - window.before, axis, 7)
        reach = p.along(p.iota(window.kernel) * window.dilation, axis + 2, 7)
        return (starts + reach).astype(data.dtype)

    down, across = by_tap(offset, 2)
    y, x = undeformed(rows, 1) + down, undeformed(columns, 2) + across
    planes = data.reshape(batch, offset_groups, per_group(channels, offset_groups), height, width)
    planes = p.move_axis(planes, 2, -1)
    leading = [p.along(p.iota(batch), 0, 7), p.along(p.iota(offset_groups), 5, 7)]
    if mask is None:  # the two operators also differ at the image's border
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        seen = p.where(inside, bilinear(planes, leading, y, x, "edge"), 0)
    else:
        seen = bilinear(planes, leading, y, x, "zero") * by_tap(mask, 1)[0]

    # With each window's taps in a row of their own, an ordinary convolution does the rest.
    seen = p.move_axis(seen.reshape(batch, rows.steps, columns.steps * taps, channels), -1, 1)
    flat = [p.Window(rows.steps, 1), p.Window(columns.steps, taps, taps)]
    return p.convolve(seen, weight.reshape(*weight.shape[:2], 1, taps), flat, groups)


@operator("_contrib_DeformableConvolution", optional=OPTIONAL_BIAS, ignored=("workspace",))
def deformable_convolution(
    data: Value,
    offset: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    no_bias: bool = False,
    layout: Layout | None = None,
) -> Value:
    """A 2-D convolution in which `offset` moves each tap of each window by some y and x."""
    windows = sliding_windows(data.shape[2:], kernel, stride, pad, dilate)
    result = _deform(data, offset, None, weight, windows, num_group, num_deformable_group)
    return add_bias(result, bias)


@operator(
    "_contrib_ModulatedDeformableConvolution",
    optional=OPTIONAL_BIAS,
    ignored=("workspace", "im2col_step"),
)
def modulated_deformable_convolution(
    data: Value,
    offset: Value,
    mask: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    num_deformable_group: int = 1,
    no_bias: bool = False,
    layout: Layout | None = None,
) -> Value:
    """A deformable convolution in which `mask` also scales each tap of each window."""
    windows = sliding_windows(data.shape[2:], kernel, stride, pad, dilate)
    result = _deform(data, offset, mask, weight, windows, num_group, num_deformable_group)
    return add_bias(result, bias)


def _offset_shapes(
    data: Shape,
    kernel: Ints,
    stride: Ints,
    dilate: Ints,
    pad: Ints,
    num_deformable_group: int,
    layout: Layout | None,
) -> dict[str, Shape]:
    require_length(2, kernel=kernel)
    if channel_axis(layout) != 1:
        raise MXNetError(f"the layout {layout} is unsupported")
    per_group(data[1], num_deformable_group)
    steps = [window.steps for window in sliding_windows(data[2:], kernel, stride, pad, dilate)]
    taps = num_deformable_group * math.prod(kernel)
    return {"offset": (data[0], 2 * taps, *steps), "mask": (data[0], taps, *steps)}


for _layer in (deformable_convolution, modulated_deformable_convolution):
    _layer.requires(parameter_shapes)
    _layer.requires(_offset_shapes)
