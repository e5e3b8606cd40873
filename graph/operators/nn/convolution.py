"""Convolution, its transpose, and the unfolding of an image into its windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.ir import Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.geometry import (
    Layout,
    channel_axis,
    per_axis,
    per_group,
    require_length,
    require_positive,
    require_rank,
    require_spatial,
    sliding_windows,
)
from glassnet.graph.operators.registry import Weight, operator
from glassnet.graph.primitives.contraction import Tuning

OPTIONAL_BIAS = {"bias": lambda no_bias: not no_bias}

_TUNING = ("workspace", "cudnn_tune", "cudnn_off")
Timing = Literal["off", "limited_workspace", "fastest"]


def _tuning(megabytes: int | None, default: int, timing: Timing | None) -> Tuning:
    workspace = (default if megabytes is None else megabytes) * 2**20
    if workspace < 0:
        raise MXNetError(f"workspace must be a number of megabytes, not {megabytes}")
    if timing == "limited_workspace":
        # Old files spell out this default of MXNet's. Nobody chose it for a CPU, which ignored it.
        return Tuning(workspace, "on a GPU")
    return Tuning(workspace, timing and ("never" if timing == "off" else "always"))


def add_bias(data: Value, bias: Value | None) -> Value:
    return data if bias is None else data + p.along(bias, 1, data.ndim)


@operator("Convolution", "Convolution_v1", optional=OPTIONAL_BIAS, ignored=_TUNING)
def convolution(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int | None = None,
    no_bias: bool = False,
    cudnn_tune: Timing | None = None,
    layout: Layout | None = None,
) -> Value:
    """Correlate `data` with `num_filter` kernels over one to three spatial axes."""
    channels = channel_axis(layout)
    data, weight = p.move_axis(data, channels, 1), p.move_axis(weight, channels, 1)
    windows = sliding_windows(data.shape[2:], kernel, stride, pad, dilate)
    result = p.convolve(data, weight, windows, num_group, _tuning(workspace, 1024, cudnn_tune))
    return p.move_axis(add_bias(result, bias), 1, channels)


@convolution.requires
def parameter_shapes(
    data: Shape, kernel: Ints, num_filter: int, num_group: int, layout: Layout | None
) -> dict[str, Shape]:
    require_spatial(data, kernel, layout)
    require_positive(num_filter=num_filter)
    each = per_group(data[channel_axis(layout)], num_group)
    rest = (each, *kernel) if channel_axis(layout) == 1 else (*kernel, each)
    return {"weight": (num_filter, *rest), "bias": (num_filter,)}


@operator("Deconvolution", optional=OPTIONAL_BIAS, ignored=_TUNING)
def deconvolution(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    adj: Ints = (),
    target_shape: Ints = (),
    num_filter: int,
    num_group: int = 1,
    workspace: int | None = None,
    no_bias: bool = True,
    cudnn_tune: Timing | None = None,
    layout: Layout | None = None,
) -> Value:
    """Spread each element of `data` over a window: the transpose of a convolution.

    `pad` trims both ends of the result and `adj` extends its far end. `target_shape` replaces both.
    """
    channels = channel_axis(layout)
    data, weight = p.move_axis(data, channels, 1), p.move_axis(weight, channels, 1)
    stride, dilate = per_axis("stride", stride, kernel, 1), per_axis("dilate", dilate, kernel, 1)
    axes = zip(data.shape[2:], kernel, stride, dilate)
    untrimmed = [p.Window(length, taps, step, 0, gap).reach for length, taps, step, gap in axes]
    spatial: Shape
    if any(target_shape):
        spatial = per_axis("target_shape", target_shape, kernel, 1)
        for length, target in zip(untrimmed, spatial):
            sizes.require_at_least(
                length, target, "the output has size {}, below target_shape's {}"
            )
        pad = tuple(map(_trimming, untrimmed, spatial))
    else:
        pad, adj = per_axis("pad", pad, kernel, 0), per_axis("adj", adj, kernel, 0)
        if any(extra >= step for extra, step in zip(adj, stride)):
            raise MXNetError(f"adj {adj} must be smaller than stride {stride}")
        spatial = tuple(length - 2 * cut + extra for length, cut, extra in zip(untrimmed, pad, adj))
    windows = list(map(p.Window, data.shape[2:], kernel, stride, pad, dilate))
    tuning = _tuning(workspace, 512, cudnn_tune)
    result = p.convolve_transposed(data, weight, windows, num_group, spatial, tuning)
    return p.move_axis(add_bias(result, bias), 1, channels)


def _trimming(length: Dim, target: Dim) -> int:
    """The padding that cuts `length` to `target`. It shapes the kernel's code, so it is fixed."""
    cut = (length - target + 1) // 2
    return sizes.concrete(cut) if sizes.is_known(cut) else 0


@deconvolution.requires
def _(
    data: Shape, kernel: Ints, num_filter: int, num_group: int, layout: Layout | None
) -> dict[str, Shape]:
    require_spatial(data, kernel, layout)
    require_positive(num_filter=num_filter)
    each = per_group(num_filter, num_group)
    rest = (each, *kernel) if channel_axis(layout) == 1 else (*kernel, each)
    return {"weight": (data[channel_axis(layout)], *rest), "bias": (num_filter,)}


def window_views(data: Value, windows: Sequence[p.Window]) -> list[Value]:
    """For each kernel position, what it sees in every window. The padding is zeros."""
    require_unrolled("the size of the kernel", math.prod(window.kernel for window in windows))
    for axis, window in enumerate(windows, 2):
        data = p.pad(data, axis, window.before, window.before)
    views = [data]
    for axis, window in enumerate(windows, 2):
        views = [
            p.strided_slice(view, axis, tap * window.dilation, window.steps, window.stride)
            for view in views
            for tap in range(window.kernel)
        ]
    return views


@operator("im2col", moves_data=True)
def im2col(
    data: Value, *, kernel: Ints, stride: Ints = (), dilate: Ints = (), pad: Ints = ()
) -> Value:
    """Lay out each window as a column: the result is `(batch, channels * taps, windows)`."""
    require_spatial(data.shape, kernel)
    views = window_views(data, sliding_windows(data.shape[2:], kernel, stride, pad, dilate))
    batch, channels, *steps = views[0].shape
    return p.stack(views, 2).reshape(batch, channels * len(views), dims.product(steps))


@operator("col2im")
def col2im(
    data: Value,
    *,
    output_size: Ints,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
) -> Value:
    """Add the columns that `im2col` makes back into an image of `output_size`."""
    require_rank("data", data.shape, 3)
    require_length(len(kernel), output_size=output_size)
    require_spatial((*data.shape[:2], *output_size), kernel)
    windows = sliding_windows(output_size, kernel, stride, pad, dilate)
    steps = [window.steps for window in windows]
    sizes.require_equal(data.shape[2], dims.product(steps), "data has {} columns for {} windows")
    taps = math.prod(kernel)
    planes = data.reshape(data.shape[0], per_group(data.shape[1], taps), *kernel, *steps)
    for window, length, left in zip(windows, output_size, range(len(kernel), 0, -1)):
        planes = _overlap_add(planes, 2 + left, window, length)
    return planes


def _overlap_add(planes: Value, axis: int, window: p.Window, length: int) -> Value:
    """Merge the taps on axis 2 with the steps on `axis`, into a last axis of `length`."""
    taps = p.move_axis(p.move_axis(planes, axis, 0), 3, 0)
    shifts = p.along(p.iota(window.kernel) * window.dilation - window.before, 0, taps.ndim)
    offsets = p.along(p.iota(length), 1, taps.ndim) - shifts
    steps = offsets / window.stride
    reached = p.equal(steps * window.stride, offsets) & (offsets >= 0) & (steps < window.steps)
    return p.move_axis(p.where(reached, p.take_along_axis(taps, steps, 1), 0).sum(0), 0, -1)
