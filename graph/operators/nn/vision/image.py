"""Preparing an image, or a batch of them, for a network."""

from __future__ import annotations

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    extremes,
    is_real,
)
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Floats, Ints
from glassnet.graph.operators.nn.geometry import require_positive
from glassnet.graph.operators.nn.vision.interpolation import cubic, linear
from glassnet.graph.operators.registry import operator

_HEIGHT, _WIDTH = -3, -2
HALF = 0.5 + 2**-13
"""Rounds a pixel. One that lies halfway goes up, as in OpenCV, whatever float32 has made of it."""


def require_image(data: Value) -> None:
    if data.ndim not in (3, 4):
        raise MXNetError(f"an image has 3 axes and a batch 4, not shape {sizes.show(data.shape)}")


@operator("_image_to_tensor", output_types=lambda: [FLOAT32])
def to_tensor(data: Value) -> Value:
    """Move the channels from last to first, and scale 0 to 255 into float32 0 to 1."""
    require_image(data)
    return p.move_axis(data.astype(FLOAT32) / 255, -1, -3)


@operator("_image_normalize", same_shape=True)
def normalize(data: Value, *, mean: Floats = (0.0,), std: Floats = (1.0,)) -> Value:
    """Subtract `mean` and divide by `std`, one value or one per channel. Channels are first."""
    require_image(data)
    real = data if is_real(data.dtype) else data.astype(FLOAT32)

    def per_channel(name: str, values: Floats) -> Value:
        if len(values) != 1:
            sizes.require_equal(len(values), data.shape[-3], f"{name} has {{}} values, not {{}}")
        return p.along(p.constant(values, real.dtype), -3, data.ndim)

    return (real - per_channel("mean", mean)) / per_channel("std", std)


@operator("_image_crop", moves_data=True, numbered_inputs=True)
def crop(data: Value, *, x: int, y: int, width: int, height: int) -> Value:
    """Cut out the rectangle whose top left pixel is at `x` and `y`. Channels are last."""
    require_image(data)
    require_positive(width=width, height=height)
    return p.narrow(p.narrow(data, _HEIGHT, y, height), _WIDTH, x, width)


@operator("_image_flip_left_right", same_shape=True, moves_data=True, numbered_inputs=True)
def flip_left_right(data: Value) -> Value:
    """Reverse each row. Channels are last."""
    require_image(data)
    return p.flip(data, _WIDTH)


@operator("_image_flip_top_bottom", same_shape=True, moves_data=True, numbered_inputs=True)
def flip_top_bottom(data: Value) -> Value:
    """Reverse each column. Channels are last."""
    require_image(data)
    return p.flip(data, _HEIGHT)


@operator("_image_resize", numbered_inputs=True)
def resize(data: Value, *, size: Ints = (), keep_ratio: bool = False, interp: int = 1) -> Value:
    """Resize to `size`: a width and a height, both sides, or with `keep_ratio` the shorter side.

    `interp` is 0 for the nearest pixel, 1 for linear and 2 for cubic. Channels are last.
    """
    require_image(data)
    if len(size) not in (1, 2) or min(size) < 1:
        raise MXNetError(f"size {size} should have one or two positive values")
    if interp not in (0, 1, 2):
        raise MXNetError(f"interp={interp} is unsupported; use 0, 1 or 2")
    lengths = data.shape[_HEIGHT], data.shape[_WIDTH]
    targets: Shape = (size[-1], size[0])
    if keep_ratio and len(size) == 1:
        shorter = dims.minimum(*lengths)
        targets = tuple(dims.floor_div(length * size[0], shorter) for length in lengths)
    result = data if is_real(data.dtype) or interp == 0 else data.astype(FLOAT32)
    for axis, length, target in zip((_HEIGHT, _WIDTH), lengths, targets):
        if interp == 0:
            result = p.take(result, p.iota(target) * length / target, axis)
        else:
            spacing = p.scalar(length, FLOAT64) / target
            centres = (p.iota(target, FLOAT64) + 0.5) * spacing - 0.5
            result = (linear if interp == 1 else cubic)(result, axis, centres)
    if result.dtype == data.dtype:
        return result
    return p.clip(p.floor(result + HALF), *extremes(data.dtype))
