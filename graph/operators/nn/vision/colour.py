"""Random changes to images whose channels are last. One draw serves a whole batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, extremes, is_real
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Floats
from glassnet.graph.operators.nn.noise import uniform
from glassnet.graph.operators.nn.vision.image import require_image
from glassnet.graph.operators.registry import Call, operator

LUMA = (0.299, 0.587, 0.114)
"""What red, green and blue contribute to grey, by ITU-R BT.601."""

# The principal components of ImageNet's colours.
EIGENVALUES = (55.46, 4.794, 1.148)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.814), (-0.5836, -0.6948, 0.4203))

_Change = Callable[[Value, Value], Value]
"""Takes real pixels and an amount."""


def _is_grey(pixels: Value) -> bool:
    if (channels := sizes.concrete(pixels.shape[-1])) not in (1, 3):
        raise MXNetError(f"an image has 1 or 3 channels, on its last axis, not {channels}")
    return channels == 1


def _grey(pixels: Value) -> Value:
    if _is_grey(pixels):
        return pixels
    return (pixels * p.constant(LUMA, pixels.dtype)).sum([-1], keepdims=True)


def _brighten(pixels: Value, factor: Value) -> Value:
    return pixels * factor


def _contrast(pixels: Value, factor: Value) -> Value:
    mean = _grey(pixels).sum([-3, -2], keepdims=True) / math.prod(pixels.shape[-3:-1])
    return pixels * factor + mean * (1 - factor)


def _saturate(pixels: Value, factor: Value) -> Value:
    return pixels if _is_grey(pixels) else pixels * factor + _grey(pixels) * (1 - factor)


def _turn_hue(pixels: Value, turns: Value) -> Value:
    if _is_grey(pixels):
        return pixels
    red, green, blue = (p.narrow(pixels, -1, channel, 1) for channel in range(3))
    high = p.maximum(p.maximum(red, green), blue)
    chroma = high - p.minimum(p.minimum(red, green), blue)
    unit = p.where(chroma > 0, chroma, 1)
    not_red = p.where(green >= high, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    sixths = p.where(red >= high, (green - blue) / unit, not_red) + 6 * turns
    # Around the wheel, each channel is a trapezium: highest for two sixths, and lowest for two.
    phase = sixths + p.constant((5, 3, 1), pixels.dtype)
    phase = phase - 6 * p.floor(phase / 6)
    return high - chroma * p.clip(p.minimum(phase, 4 - phase), 0, 1)


def _light(pixels: Value, amounts: Value) -> Value:
    if _is_grey(pixels):
        return pixels
    vectors, values = (p.constant(each, pixels.dtype) for each in (EIGENVECTORS, EIGENVALUES))
    return pixels + (vectors * values * amounts).sum([1])


def _changed(data: Value, change: _Change, amount: Value) -> Value:
    """`change`, in real numbers. Whole ones are clipped, and rounded towards zero as in MXNet."""
    require_image(data)
    if is_real(data.dtype):
        return change(data, amount.astype(data.dtype))
    return p.clip(change(data.astype(FLOAT32), amount), *extremes(data.dtype)).astype(data.dtype)


def _between(call: Call, least: float, most: float) -> Value:
    return least + (most - least) * uniform(call, (), FLOAT32)


def _by_a_factor(name: str, change: _Change, doc: str) -> None:
    def vary(data: Value, *, min_factor: float, max_factor: float, call: Call) -> Value:
        if min(min_factor, max_factor) < 0:
            raise MXNetError(f"a factor cannot be negative, as {min(min_factor, max_factor)} is")
        return _changed(data, change, _between(call, min_factor, max_factor))

    vary.__doc__ = f"{doc} by a random factor between two limits. Channels are last."
    operator(f"_image_random_{name}", same_shape=True, numbered_inputs=True)(vary)


_by_a_factor("brightness", _brighten, "Scale the pixels")
_by_a_factor("contrast", _contrast, "Scale the differences from the mean grey")
_by_a_factor("saturation", _saturate, "Scale each pixel's difference from its grey")
_by_a_factor("hue", _turn_hue, "Move the hues around their wheel, in whole turns,")


@operator("_image_random_color_jitter", same_shape=True, numbered_inputs=True)
def random_color_jitter(
    data: Value, *, brightness: float, contrast: float, saturation: float, hue: float, call: Call
) -> Value:
    """Vary four things, each by up to the given amount, in a random order. Channels are last."""
    require_image(data)
    spreads: Sequence[tuple[_Change, float, float]] = (
        (_brighten, 1, brightness),
        (_contrast, 1, contrast),
        (_saturate, 1, saturation),
        (_turn_hue, 0, hue),
    )
    steps = [
        (change, _between(call, neutral - spread, neutral + spread))
        for change, neutral, spread in spreads
        if spread > 0
    ]
    # Putting each step at a random place among those before it makes all orders equally likely.
    places: list[Value] = []
    for count in range(1, len(steps) + 1):
        new = p.floor(_between(call, 0, count))
        places = [*(p.where(place >= new, place + 1, place) for place in places), new]
    for turn in range(len(steps)):
        before = data
        for (change, amount), place in zip(steps, places):
            data = p.where(p.equal(place, turn), _changed(before, change, amount), data)
    return data


@operator("_image_adjust_lighting", same_shape=True, numbered_inputs=True)
def adjust_lighting(data: Value, *, alpha: Floats) -> Value:
    """Add `alpha` times the three principal components of ImageNet's colours. Channels are last."""
    if len(alpha) != len(EIGENVALUES):
        raise MXNetError(f"alpha has three values, not {len(alpha)}")
    return _changed(data, _light, p.constant(alpha, FLOAT32))


@operator("_image_random_lighting", same_shape=True, numbered_inputs=True)
def random_lighting(data: Value, *, alpha_std: float = 0.05, call: Call) -> Value:
    """`adjust_lighting` by normally distributed amounts."""
    radius = p.sqrt(-2 * p.log(1 - uniform(call, [3], FLOAT32)))  # the Box-Muller transform
    amounts = radius * p.apply("cos", 2 * math.pi * uniform(call, [3], FLOAT32))
    return _changed(data, _light, alpha_std * amounts)


@operator("_image_random_flip_left_right", same_shape=True, moves_data=True, numbered_inputs=True)
def random_flip_left_right(data: Value, *, call: Call) -> Value:
    """Reverse each row, half of the time. Channels are last."""
    require_image(data)
    return p.where(_between(call, 0, 1) < 0.5, p.flip(data, -2), data)


@operator("_image_random_flip_top_bottom", same_shape=True, moves_data=True, numbered_inputs=True)
def random_flip_top_bottom(data: Value, *, call: Call) -> Value:
    """Reverse each column, half of the time. Channels are last."""
    require_image(data)
    return p.where(_between(call, 0, 1) < 0.5, p.flip(data, -3), data)
