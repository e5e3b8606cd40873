"""Layers that change the size of feature maps."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_positive, require_rank
from glassnet.graph.operators.nn.vision.interpolation import linear
from glassnet.graph.operators.registry import Extent, Role, Slot, operator

SampleType = Literal["bilinear", "nearest"]
Mode = Literal[
    "like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
]


def _upsampling_inputs(sample_type: SampleType, count: int) -> Sequence[str | Slot]:
    if sample_type == "bilinear":
        return ["data", Slot("weight", Role.WEIGHT)]
    return [f"arg{index}" for index in range(count)]


@operator(
    "UpSampling",
    input_names=_upsampling_inputs,
    ignored=("workspace",),
    initializers={"weight": '["bilinear", {}]'},
)
def upsampling(
    *data: Value,
    scale: int,
    num_filter: int = 0,
    sample_type: SampleType,
    multi_input_mode: Literal["concat", "sum"] = "concat",
) -> Value:
    """Enlarge images by a whole factor.

    `nearest` repeats pixels. It brings further inputs to the size of the first one's result, and
    joins or adds them. `bilinear` is a transposed convolution of each channel with its `weight`.
    """
    require_positive(scale=scale)
    for each in data:
        require_rank("an input", each.shape, 4)
    spatial = [length * scale for length in data[0].shape[2:]]
    if sample_type == "bilinear":
        image, weight = data
        channels = sizes.concrete(image.shape[1])
        if num_filter not in (0, channels):
            raise MXNetError(f"num_filter is {num_filter}, but data has {channels} channels")
        windows = [p.Window(n, _taps(scale), scale, scale // 2) for n in image.shape[2:]]
        return p.convolve_transposed(image, weight, windows, channels, spatial)
    first, *rest = (_repeat(each, spatial) for each in data)
    if multi_input_mode == "concat":
        return p.concatenate([first, *rest], 1)
    for each in rest:
        sizes.require_same_shape(first.shape, each.shape, "cannot add shapes {} and {}")
    return sum(rest, first)


def _taps(scale: int) -> int:
    return 2 * scale - scale % 2


def _repeat(data: Value, spatial: Sequence[Dim]) -> Value:
    batch, channels, height, width = data.shape
    factor = sizes.concrete(dims.floor_div(dims.total(spatial), height + width))  # one may be 0
    sizes.require_same_shape(
        (height * factor, width * factor), tuple(spatial), "an input scales to {}, not to {}"
    )
    spaced = data.reshape(batch, channels, height, 1, width, 1)
    blocks = p.broadcast_to(spaced, (batch, channels, height, factor, width, factor))
    return blocks.reshape(batch, channels, height * factor, width * factor)


@upsampling.requires
def _(data: Shape, scale: int) -> dict[str, Shape]:
    require_rank("data", data, 4)
    return {"weight": (data[1], 1, _taps(scale), _taps(scale))}


@operator("_contrib_BilinearResize2D", optional={"like": lambda mode: mode == "like"})
def bilinear_resize(
    data: Value,
    like: Value | None,
    *,
    height: Extent = 1,
    width: Extent = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Mode = "size",
    align_corners: bool = True,
) -> Value:
    """Interpolate images to a given size, by given scales, to the size of `like`, or to a parity.

    `odd_scale` scales an odd size `n` to `(n - 1) * scale + 1`. With `align_corners` the centres of
    the corner pixels coincide, and otherwise the images' edges do.
    """
    require_rank("data", data.shape, 4)
    if (scale_height is None) != (scale_width is None):
        raise MXNetError("scale_height and scale_width must be given together")
    if like is not None:
        require_rank("like", like.shape, 4)
        targets = like.shape[2:]
    else:
        resized = functools.partial(_new_length, mode)
        targets = tuple(map(resized, data.shape[2:], (height, width), (scale_height, scale_width)))
    for axis, target in enumerate(targets, 2):
        if target == data.shape[axis]:
            continue
        length = p.scalar(data.shape[axis], data.dtype)
        count, index = p.scalar(target, data.dtype), p.iota(target, data.dtype)
        if align_corners:
            positions = index * ((length - 1) / p.maximum(count - 1, 1))
        else:
            # As in MXNet, a single pixel takes the first value rather than the middle one.
            positions = p.maximum((index + 0.5) * p.where(count > 1, length / count, 0) - 0.5, 0)
        data = linear(data, axis, positions)
    return data


def _new_length(mode: Mode, length: Dim, given: Dim, scale: float | None) -> Dim:
    odd = length % 2
    if mode.startswith("to_"):
        wrong_parity = odd if "even" in mode else 1 - odd
        return length + wrong_parity if mode.endswith("up") else length - wrong_parity
    if scale is None:
        if mode == "odd_scale":
            raise MXNetError("the mode odd_scale needs scale_height and scale_width")
        if isinstance(given, int):
            require_positive(size=given)
        return given
    if not 0 < scale < math.inf:
        raise MXNetError(f"a scale must be positive and finite, not {scale}")
    # A fraction keeps the size symbolic, and reads 0.7 or 0.33333334 as it was meant.
    ratio = Fraction(scale).limit_denominator(10**5)
    kept = odd if mode == "odd_scale" else 0
    return (length - kept) * ratio.numerator // ratio.denominator + kept
