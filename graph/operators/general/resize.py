"""Resampling along one axis, in all of ONNX's conventions."""

from __future__ import annotations

from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, FLOAT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Floats
from glassnet.graph.operators.general.formulas import (
    Formulas,
    Number,
    integers,
    numbers,
    with_shape_sources,
)
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.unary import real

Alignment = Literal[
    "align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
    "tf_crop_and_resize", "tf_half_pixel_for_nn",
]  # fmt: skip
Rounding = Literal["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"]


def _sources(
    alignment: Alignment, old: Dim, new: Dim, grown: Value, by: Value, region: Floats
) -> Value:
    """Where each new element lies among the old ones, if `by` of those become `grown`."""
    index = p.iota(new, grown.dtype)
    length, count = p.scalar(old, grown.dtype), p.scalar(new, grown.dtype)
    centred = (index + 0.5) * by / grown
    match alignment:
        case "asymmetric":
            return index * by / grown
        case "tf_half_pixel_for_nn":
            return centred
        case "half_pixel":
            return centred - 0.5
        case "pytorch_half_pixel":
            return p.where(count > 1, centred - 0.5, 0)
        case "half_pixel_symmetric":
            return centred - 0.5 + (length - count * by / grown) / 2
        case "align_corners":
            return p.where(count > 1, index * (length - 1) / (count - 1), 0)
        case "tf_crop_and_resize":
            start, end = region
            spread = start * (length - 1) + index * (end - start) * (length - 1) / (count - 1)
            return p.where(count > 1, spread, (start + end) / 2 * (length - 1))


def _nearest(positions: Value, rounding: Rounding) -> Value:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    return p.apply("ceil" if rounding == "ceil" or shift < 0 else "floor", positions + shift)


def cubic_kernel(distance: Value, a: float) -> Value:
    """Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return p.where(distance <= 1, near, p.where(distance < 2, far, 0))


def _mixed(data: Value, axis: int, taps: Value, weights: Value) -> Value:
    """For each row of `taps`, the weighted sum of those slices. A few are summed in line."""
    (length, count), weights = taps.shape, weights.astype(data.dtype)
    if not isinstance(count, int) or count > 4:
        shares = weights.reshape(length, count, *[1] * (data.ndim - axis - 1))
        return (p.take(data, taps, axis) * shares).sum(axis + 1)
    first, *rest = (
        p.take(data, at.reshape(length), axis) * p.along(share, axis, data.ndim)
        for at, share in zip(p.split(taps, count, 1), p.split(weights, count, 1))
    )
    return sum(rest, first)


def _are_equal(left: Number, right: Number) -> bool:
    if isinstance(left, float) or isinstance(right, float):
        return left == right
    return sizes.is_known(left - right) and sizes.equal(left, right)


@operator("_onnx_resize", input_names=with_shape_sources("data"))
def resize(
    *inputs: Value,
    axis: int,
    size: Formulas,
    scale: Formulas,
    mode: Literal["cubic", "linear", "nearest"],
    alignment: Alignment,
    rounding: Rounding = "round_prefer_floor",
    cubic_coefficient: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    region: Floats = (0.0, 1.0),
    outside: float = 0.0,
) -> Value:
    """Resample `axis` to `size`. `scale` is a numerator and a denominator.

    `tf_crop_and_resize` samples only a `region` of the axis, and gives `outside` beyond its ends.
    A whole axis at a scale of one, such as the batch, is left alone under every alignment.
    """
    data = inputs[0]
    axis = p.normalize_axis(axis, data.ndim)
    old, (new,) = data.shape[axis], integers(size, inputs, 1)
    sizes.require_at_least(new, 0, "cannot resize to {}")
    ratio = numbers(scale, [each.shape for each in inputs])
    if len(ratio) != 2 or len(region) != 2:
        raise MXNetError(f"scale {scale} and region {region} should each be two numbers")
    if _are_equal(*ratio) and _are_equal(old, new) and region == (0, 1):
        return data
    # A float32 scale of 0.6 only picks the neighbours that 0.6 does if float32 divides by it.
    dtype = FLOAT32 if mode == "nearest" and isinstance(ratio[0], float) else FLOAT64
    grown, by = (p.scalar(each, dtype) for each in ratio)
    positions = _sources(alignment, old, new, grown, by, region)
    if mode == "nearest":
        result = p.take(data, _nearest(positions, rounding), axis)
    else:
        radius = 1 if mode == "linear" else 2
        reach = radius * (dims.maximum(dims.ceil_div(old, new), 1) if antialias else 1)
        centres = positions.reshape(new, 1)
        taps = p.floor(centres) + (p.iota(2 * reach, dtype) + 1 - reach)
        distance = abs(taps - centres) * (p.minimum(grown / by, 1) if antialias else 1)
        weights = (
            p.maximum(1 - distance, 0) if radius == 1 else cubic_kernel(distance, cubic_coefficient)
        )
        if exclude_outside:
            weights = p.where((taps >= 0) & (taps < old), weights, 0)
        result = _mixed(real(data), axis, taps, weights / weights.sum(1, keepdims=True))
    if alignment != "tf_crop_and_resize":
        return result
    is_inside = (positions >= 0) & (positions <= old - 1)
    return p.where(p.along(is_inside, axis, data.ndim), result, outside)
