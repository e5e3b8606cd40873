"""Pooling each region of interest into a fixed grid of bins.

A region is a row of `rois`: the index of its image, then its corners.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.nn.geometry import (
    per_group,
    require_length,
    require_positive,
    require_rank,
)
from glassnet.graph.operators.nn.vision.interpolation import bilinear
from glassnet.graph.operators.registry import operator
from glassnet.graph.primitives.sequential import FindMaxima

# Samples are laid out as (region, bin row, bin column, sample row, sample column, channel).
_RANK = 6
_SAMPLE_AXES = (3, 4)
_LEAST_EXTENT = 0.1  # of a region in position-sensitive pooling


class _Bins(NamedTuple):
    """How the regions are divided along y (`axis` 1) or x (`axis` 2)."""

    axis: int
    start: Value
    size: Value
    number: int

    def edge(self, offset: int = 0) -> Value:
        index = p.along(p.iota(self.number, self.start.dtype), self.axis, _RANK)
        return (index + offset) * self.size + self.start

    def ticks(self, count: Dim) -> Value:
        """`0, 1, ...` along this direction's axis of samples."""
        return p.along(p.iota(count, self.start.dtype), self.axis + 2, _RANK)

    def part(self, parts: int) -> Value:
        """In which of `parts` equal parts of the region each bin starts."""
        return p.along(p.iota(self.number) * parts / self.number, self.axis, _RANK)


def _columns(data: Value, rois: Value, count: int = 5) -> list[Value]:
    require_rank("data", data.shape, 4)
    require_rank("rois", rois.shape, 2)
    sizes.require_equal(rois.shape[1], count, "a region has {} values, not {}")
    rois = p.stop_gradient(rois)  # as in MXNet, no gradient reaches whatever proposed them
    return [p.along(p.narrow(rois, 1, index, 1), 0, _RANK) for index in range(count)]


def _require_grid(pooled_size: Ints) -> None:
    require_length(2, pooled_size=pooled_size)
    require_positive(pooled_size=min(pooled_size))


def _rounded(data: Value) -> Value:
    """Halves go away from zero."""
    return p.apply("trunc", data + p.where(data < 0, -0.5, 0.5).astype(data.dtype))


def _ceil(data: Value) -> Value:
    return p.apply("ceil", data)


def _planes(data: Value, side: Ints) -> Value:
    """`(image, position, y, x, channel)`: each position in a grid has channels of its own."""
    batch, channels, *spatial = data.shape
    positions = math.prod(side)
    split = data.reshape(batch, per_group(channels, positions), positions, *spatial)
    return p.move_axis(split, 1, -1)


def _position(bins: Sequence[_Bins], side: Ints) -> Value:
    return bins[0].part(side[0]) * side[1] + bins[1].part(side[1])


def _result(pooled: Value) -> Value:
    return p.move_axis(p.squeeze(pooled, _SAMPLE_AXES), -1, 1)


@operator("ROIPooling")
def roi_pooling(data: Value, rois: Value, *, pooled_size: Ints, spatial_scale: float) -> Value:
    """The maximum of each bin, whose edges are rounded outwards to pixels. An empty bin is 0."""
    _require_grid(pooled_size)
    image, *corners = _columns(data, rois)
    left, top, right, bottom = (_rounded(corner * spatial_scale) for corner in corners)
    batch, channels, height, width = data.shape
    bounds, filled = [image.astype(INT64)], (image >= 0) & (image < batch)
    for axis, first, last, number in zip((1, 2), (top, left), (bottom, right), pooled_size):
        size = p.maximum(last - first + 1, 1) / number
        bins = _Bins(axis, p.scalar(0, data.dtype), size, number)
        start, end = (
            p.clip((edge + first).astype(INT64), 0, data.shape[axis + 1])
            for edge in (p.floor(bins.edge()), _ceil(bins.edge(1)))
        )
        filled &= start < end
        bounds += [start, end]
    # Finding the maxima and reading them are two steps, so that the second is differentiable.
    pixels = p.move_axis(data, 1, -1)
    rectangles = p.concatenate([p.broadcast_to(each, filled.shape) for each in bounds], -1)
    best = FindMaxima()(pixels, rectangles)
    maxima = p.gather(pixels.reshape(batch, height * width, channels), [image, best])
    return _result(p.where(filled, maxima, 0))


@operator("_contrib_ROIAlign")
def roi_align(
    data: Value,
    rois: Value,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Value:
    """The mean of `sample_ratio` squared interpolated samples in each bin, or of one a pixel.

    With `position_sensitive`, each bin reads channels of its own. With `aligned`, coordinates
    count from the image's edge and not from the centre of its first pixel.
    """
    _require_grid(pooled_size)
    image, *corners = _columns(data, rois)
    left, top, right, bottom = (corner * spatial_scale - 0.5 * aligned for corner in corners)
    bins = [
        _Bins(axis, start, (end - start if aligned else p.maximum(end - start, 1)) / number, number)
        for axis, start, end, number in zip((1, 2), (top, left), (bottom, right), pooled_size)
    ]
    side = pooled_size if position_sensitive else (1, 1)
    planes, leading = _planes(data, side), [image, _position(bins, side)]
    height, width = data.shape[2:]
    if sample_ratio > 0:
        y, x = (b.edge() + (b.ticks(sample_ratio) + 0.5) * b.size / sample_ratio for b in bins)
        near = (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
        samples = p.where(near, bilinear(planes, leading, y, x, "edge"), 0)
        pooled = samples.mean(_SAMPLE_AXES, keepdims=True)
    else:
        rows, columns = map(_adaptive_shares, bins, (height, width))
        if position_sensitive:
            pooled = _weighted_sum(planes, leading, rows, columns)
        else:
            pooled = _weighted_sum_by_matmul(data, image, rows, columns)
    return _result(p.where(image >= 0, pooled, 0))


def _adaptive_shares(bins: _Bins, length: Dim) -> Value:
    """The share of each row or column of pixels in each bin, which has `ceil(size)` samples."""
    samples = p.maximum(_ceil(bins.size), 1)
    spacing = bins.size / samples
    # However large the region, only so many samples can be near the image: if there are several,
    # they are more than half a pixel apart.
    skipped = p.maximum(p.floor((-1 - bins.edge()) / spacing - 0.5), 0)
    index = skipped + p.iota(2 * length + 5, spacing.dtype)
    at = bins.edge() + (index + 0.5) * spacing
    counts = (index < _ceil(bins.size)) & (at >= -1) & (at <= length)
    nearness = p.maximum(1 - abs(p.clip(at, 0, length - 1) - bins.ticks(length)), 0)
    return p.where(counts, nearness / samples, 0).sum(-1, keepdims=True)


def _weighted_sum(planes: Value, leading: Sequence[Value], rows: Value, columns: Value) -> Value:
    return (p.gather(planes, leading) * (rows * columns)).sum(_SAMPLE_AXES, keepdims=True)


def _weighted_sum_by_matmul(data: Value, image: Value, rows: Value, columns: Value) -> Value:
    """`_weighted_sum` where all bins read the same channels, so that rows and columns separate."""
    batch, channels, height, width = data.shape
    count, down, across = image.shape[0], rows.shape[1], columns.shape[2]
    # The images lie one below the other, and only the region's own has any share.
    own = p.equal(image.astype(INT64), p.along(p.iota(batch), 2, _RANK))
    rows = p.where(own, rows, 0).reshape(count, down, batch * height)
    pixels = p.move_axis(data, 1, -1).reshape(batch * height, width * channels)

    def step(_: list[Value], shares: list[Value]) -> tuple[list[Value], list[Value]]:
        strips = (shares[0] @ pixels).reshape(down, width, channels)
        return [], [p.broadcast_to(shares[1], (down, across, width)) @ strips]

    _, (pooled,) = p.scan(step, [], [rows, columns.reshape(count, across, width)])
    return pooled.reshape(count, down, across, 1, 1, channels)


def _sensitive_bins(
    data: Value, rois: Value, scale: float, shift: float, number: int, side: int, output_dim: int
) -> tuple[list[_Bins], Value, list[Value]]:
    """R-FCN's bins, the planes that they read, and each bin's image and position among those."""
    require_positive(pooled_size=number, group_size=side, output_dim=output_dim)
    image, *corners = _columns(data, rois)
    complaint = "data has {} channels, but output_dim and group_size need {}"
    sizes.require_equal(data.shape[1], output_dim * side**2, complaint)
    left, top, right, bottom = map(_rounded, corners)
    bins = []
    for axis, first, last in ((1, top, bottom), (2, left, right)):
        start, end = first * scale + shift, (last + 1) * scale + shift
        bins.append(_Bins(axis, start, p.maximum(end - start, _LEAST_EXTENT) / number, number))
    return bins, _planes(data, (side, side)), [image, _position(bins, (side, side))]


@operator("_contrib_PSROIPooling")
def position_sensitive_roi_pooling(
    data: Value,
    rois: Value,
    *,
    spatial_scale: float,
    output_dim: int,
    pooled_size: int,
    group_size: int = 0,
) -> Value:
    """The mean of each bin, over the channels of its place in a grid of `group_size` squared."""
    bins, planes, leading = _sensitive_bins(
        data, rois, spatial_scale, 0, pooled_size, group_size or pooled_size, output_dim
    )

    def shares(bins: _Bins, length: Dim) -> Value:
        pixel = bins.ticks(length)
        inside = (pixel >= p.floor(bins.edge())) & (pixel < _ceil(bins.edge(1)))
        weights = inside.astype(data.dtype)
        return weights / p.maximum(weights.sum(bins.axis + 2, keepdims=True), 1)

    return _result(_weighted_sum(planes, leading, *map(shares, bins, data.shape[2:])))


@operator("_contrib_DeformablePSROIPooling", optional={"trans": lambda no_trans: not no_trans})
def deformable_position_sensitive_roi_pooling(
    data: Value,
    rois: Value,
    trans: Value | None,
    *,
    spatial_scale: float,
    output_dim: int,
    group_size: int,
    pooled_size: int,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Value:
    """Position-sensitive pooling of interpolated samples, whose bins `trans` moves.

    `trans` has an x and a y for each class and part, in units of `trans_std` times the region.
    """
    require_positive(sample_per_part=sample_per_part)
    bins, planes, leading = _sensitive_bins(
        data, rois, spatial_scale, -0.5, pooled_size, group_size, output_dim
    )
    y, x = (b.edge() + b.ticks(sample_per_part) * (b.size / sample_per_part) for b in bins)
    if trans is not None:
        require_rank("trans", trans.shape, 4)
        count, classes, parts = rois.shape[0], trans.shape[1] // 2, part_size or pooled_size
        sizes.require_at_least(trans.shape[1], 2, "trans has {} channels, but needs at least {}")
        wanted = (count, 2 * classes, parts, parts)
        sizes.require_same_shape(trans.shape, wanted, "trans has shape {}, not {}")
        sizes.require_equal(output_dim % classes, 0, "trans's classes do not divide output_dim")
        region, kind = p.along(p.iota(count), 0, _RANK), p.iota(output_dim) * classes / output_dim
        place = [each.part(parts) for each in bins]
        across, down = (p.gather(trans, [region, 2 * kind + axis, *place]) for axis in (0, 1))
        y += down * trans_std * (bins[0].size * pooled_size)
        x += across * trans_std * (bins[1].size * pooled_size)
    height, width = data.shape[2:]
    inside = (y >= -0.5) & (y + 0.5 <= height) & (x >= -0.5) & (x + 0.5 <= width)
    samples = p.where(inside, bilinear(planes, leading, y, x, "edge"), 0)
    found = inside.astype(data.dtype).sum(_SAMPLE_AXES, keepdims=True)
    return _result(samples.sum(_SAMPLE_AXES, keepdims=True) / p.maximum(found, 1))


@operator("_contrib_RROIAlign")
def rotated_roi_align(
    data: Value, rois: Value, *, pooled_size: Ints, spatial_scale: float, sampling_ratio: int = -1
) -> Value:
    """`ROIAlign` for regions given as image, middle x and y, width, height and angle in degrees.

    Without a `sampling_ratio`, a bin has a sample for each pixel, up to the image's diagonal.
    """
    _require_grid(pooled_size)
    image, *box, degrees = _columns(data, rois, 6)
    middle_x, middle_y, *extents = (each * spatial_scale for each in box)
    height, width = data.shape[2:]
    offsets, shares = [], []
    for axis, extent, number in zip((1, 2), reversed(extents), pooled_size):
        extent = p.maximum(extent, 1)
        bins = _Bins(axis, -extent / 2, extent / number, number)
        most = sampling_ratio if sampling_ratio > 0 else dims.ceil_div(height + width, number)
        samples = p.scalar(most, data.dtype)
        if sampling_ratio <= 0:
            samples = p.minimum(_ceil(bins.size), samples)
        offsets.append(bins.edge() + (bins.ticks(most) + 0.5) * bins.size / samples)
        shares.append(p.where(bins.ticks(most) < samples, 1 / samples, 0))
    down, across = offsets
    cos, sin = (p.apply(name, degrees * math.radians(1)) for name in ("cos", "sin"))
    y, x = down * cos - across * sin + middle_y, across * cos + down * sin + middle_x
    near = (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
    values = p.where(near, bilinear(p.move_axis(data, 1, -1), [image], y, x, "edge"), 0)
    return _result((values * (shares[0] * shares[1])).sum(_SAMPLE_AXES, keepdims=True))
