"""Resizing as OpenCV does it.

Pillow's filters widen when they shrink an image, and so give other pixels than those that MXNet's
models were trained on.
"""

from __future__ import annotations

import math
import random

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor, is_integer
from glassnet.graph.operators.nn.vision.image import HALF

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = _METHODS = range(5)
AUTOMATIC, RANDOM = 9, 10
_AREA_ENLARGING = -1
"""If either side grows, OpenCV reads only two pixels along each."""


def method(interp: int, sizes: tuple[int, ...] = (), draw: random.Random | None = None) -> int:
    """The method that `interp` stands for. `sizes` are the old height and width, then the new."""
    if interp == RANDOM:
        return (draw or random).randint(NEAREST, LANCZOS)
    if interp == AUTOMATIC:
        changes = {np.sign(new - old) for old, new in zip(sizes[:2], sizes[2:])}
        return AREA if changes == {-1} else CUBIC if changes <= {1} else LINEAR
    if interp not in _METHODS:
        raise ArgumentError(
            "interp is 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (automatic) "
            f"or 10 (random), not {interp!r}"
        )
    return interp


def resize(
    pixels: Tensor, width: int, height: int, interp: int, draw: random.Random | None = None
) -> Tensor:
    """Pixels of the same dtype in another size."""
    if min(width, height, *pixels.shape) < 1 or width % 1 or height % 1:
        raise ArgumentError(f"cannot resize pixels of shape {pixels.shape} to {width} by {height}")
    targets = int(height), int(width)
    chosen, result = method(interp, (*pixels.shape[:2], *targets), draw), pixels
    if chosen == AREA and any(new > old for old, new in zip(pixels.shape, targets)):
        chosen = _AREA_ENLARGING
    for axis, target in enumerate(targets):
        if target != result.shape[axis]:
            result = _resample(result, axis, target, chosen)
    if is_integer(pixels.dtype) and result.dtype != pixels.dtype:
        limits = np.iinfo(pixels.dtype)
        result = np.floor(result + HALF).clip(limits.min, limits.max)
    return result.astype(pixels.dtype, copy=False)


def _resample(pixels: Tensor, axis: int, target: int, chosen: int) -> Tensor:
    step = 1 / (target / pixels.shape[axis])  # rounded twice, to break ties as OpenCV does
    if chosen == NEAREST:
        nearest: Tensor = pixels.take((np.arange(target) * step).astype(np.intp), axis)
        return nearest
    sources, weights = _taps(chosen, step, target)
    weights = (weights / weights.sum(0)).astype(np.result_type(pixels.dtype, np.float32))
    spread = weights.reshape(*weights.shape, *[1] * (pixels.ndim - axis - 1))
    terms = (pixels.take(at, axis, mode="clip") * share for at, share in zip(sources, spread))
    total: Tensor = sum(terms, next(terms))
    return total


def _taps(chosen: int, step: float, target: int) -> tuple[Tensor, Tensor]:
    """Old positions and their weights, with a column for each new position."""
    starts = np.arange(target) * step
    if chosen == _AREA_ENLARGING:
        first = starts.astype(np.intp)
        beyond = (np.arange(1, target + 1) - (first + 1) / step).clip(0) % 1
        return np.stack([first, first + 1]), np.stack([1 - beyond, beyond])
    if chosen == AREA:
        sources = starts.astype(np.intp) + np.arange(math.ceil(step) + 1)[:, None]
        overlaps = np.minimum(sources + 1, starts + step) - np.maximum(sources, starts)
        return sources, overlaps.clip(0)
    radius = {LINEAR: 1, CUBIC: 2, LANCZOS: 4}[chosen]
    centres = starts + (step - 1) / 2
    sources = np.floor(centres).astype(np.intp) + np.arange(1 - radius, 1 + radius)[:, None]
    distance = abs(sources - centres)
    if chosen == LINEAR:
        return sources, 1 - distance
    if chosen == LANCZOS:
        return sources, np.sinc(distance) * np.sinc(distance / radius)
    near = (1.25 * distance - 2.25) * distance**2 + 1  # Keys's kernel, with a sharpness of -0.75
    return sources, np.where(distance < 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)
