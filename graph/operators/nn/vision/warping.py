"""Layers that sample feature maps on a learned grid, or compare them under shifts."""

from __future__ import annotations

from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.geometry import require_length, require_positive, require_rank
from glassnet.graph.operators.nn.vision.interpolation import bilinear
from glassnet.graph.operators.registry import operator


def _sample(data: Value, grid: Value) -> Value:
    require_rank("data", data.shape, 4)
    batch, _, height, width = data.shape
    x, y = p.split(p.move_axis(grid, 1, -1), 2, -1)
    y, x = (y + 1) * (height - 1) / 2, (x + 1) * (width - 1) / 2
    images = p.along(p.iota(batch), 0, 4)
    return p.move_axis(bilinear(p.move_axis(data, 1, -1), [images], y, x, "zero"), -1, 1)


def _affine_grid(matrices: Value, target_shape: Ints) -> Value:
    require_rank("the transform", matrices.shape, 2)
    sizes.require_equal(matrices.shape[1], 6, "an affine transform has {} values, not {}")
    require_length(2, target_shape=target_shape)
    require_positive(target_shape=min(target_shape))
    y, x = (
        p.along(p.iota(length, matrices.dtype) * (2 / max(length - 1, 1)) - 1, axis, 4)
        for axis, length in enumerate(target_shape, 2)
    )
    per_x, per_y, shift = p.split(matrices.reshape(matrices.shape[0], 2, 3, 1), 3, 2)
    return per_x * x + per_y * y + shift


@operator("BilinearSampler", ignored=("cudnn_off",))
def bilinear_sampler(data: Value, grid: Value) -> Value:
    """Interpolate `data` at the x and y in `grid`, on which the corner pixels are -1 and 1."""
    return _sample(data, grid)


@bilinear_sampler.requires
def _(data: Shape, grid: Shape) -> dict[str, Shape]:
    require_rank("grid", grid, 4)
    return {"grid": (*data[:1], 2, *grid[2:])}


@operator("GridGenerator")
def grid_generator(
    data: Value, *, transform_type: Literal["affine", "warp"], target_shape: Ints = (0, 0)
) -> Value:
    """Make a grid for `BilinearSampler` from 2 by 3 matrices, or from a flow in pixels."""
    if transform_type == "affine":
        return _affine_grid(data, target_shape)
    require_rank("data", data.shape, 4)
    sizes.require_equal(data.shape[1], 2, "a flow has {} channels, not {}")
    planes = []
    for flow, axis in zip(p.split(data, 2, 1), (3, 2)):
        length = data.shape[axis]
        planes.append((flow + p.along(p.iota(length, data.dtype), axis, 4)) * 2 / (length - 1) - 1)
    return p.concatenate(planes, 1)


@operator("SpatialTransformer", ignored=("cudnn_off",))
def spatial_transformer(
    data: Value,
    loc: Value,
    *,
    target_shape: Ints = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
) -> Value:
    """Resample each image to `target_shape` under its affine transform in `loc`."""
    return _sample(data, _affine_grid(loc, target_shape))


@spatial_transformer.requires
def _(data: Shape) -> dict[str, Shape]:
    return {"loc": (*data[:1], 6)}


def _distance(first: Value, second: Value) -> Value:
    """Between equal pixels its slope is 1, as in MXNet, where that of `abs` is 0."""
    return p.where(first >= second, first - second, second - first)


@operator("Correlation")
def correlation(
    data1: Value,
    data2: Value,
    *,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> Value:
    """Compare patches of `data1` with displaced ones of `data2`, one displacement to a channel.

    The measure is the mean product, or else the mean absolute difference. Patches are `stride1`
    apart, and displacements `stride2`.
    """
    require_rank("data1", data1.shape, 4)
    require_positive(kernel_size=kernel_size, stride1=stride1, stride2=stride2)
    if kernel_size % 2 == 0 or max_displacement < 0:
        raise MXNetError("kernel_size must be odd, and max_displacement must not be negative")
    radius = max_displacement // stride2
    count = 2 * radius + 1
    shifts = (p.iota(count) - radius) * stride2 + max_displacement
    windows, positions = [], []
    for axis in (2, 3):
        data1, data2 = (p.pad(each, axis, pad_size, pad_size) for each in (data1, data2))
        length = data1.shape[axis] - 2 * max_displacement
        windows.append(p.Window.sliding(length, kernel_size, stride1, 0))
        data1 = p.narrow(data1, axis, max_displacement, length)
        positions.append(p.along(shifts, axis - 1, 6) + p.along(p.iota(length), axis + 1, 6))
    batch, channels, height, width = data1.shape
    # Both are (batch, shift in y, shift in x, y, x, channel).
    first = p.move_axis(data1, 1, -1).reshape(batch, 1, 1, height, width, channels)
    second = p.gather(p.move_axis(data2, 1, -1), [p.along(p.iota(batch), 0, 6), *positions])
    pixels = (first * second if is_multiply else _distance(first, second)).mean(5)
    pixels = pixels.reshape(batch, count * count, height, width)
    return p.reduce_windows("add", pixels, windows) / kernel_size**2


@correlation.requires
def _(data1: Shape) -> dict[str, Shape]:
    return {"data2": data1}
