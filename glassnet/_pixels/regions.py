"""Parts of an image: which to keep, at what size, and the boxes that lie in it.

A size is a width and then a height. A label has a row for each object: its class, its edges as
shares of the image, and anything else.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor

if TYPE_CHECKING:
    from glassnet.ndarray import NDArray

Pixels = TypeVar("Pixels", Tensor, "NDArray")

_ATTEMPTS = 10


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def of(self, pixels: Pixels) -> Pixels:
        x, y, width, height = self
        if min(x, y, width - 1, height - 1) < 0:
            raise ArgumentError(f"{self} is empty, or starts outside the image")
        if x + width > pixels.shape[1] or y + height > pixels.shape[0]:
            raise ArgumentError(f"{self} ends outside an image of shape {pixels.shape}")
        return pixels[y : y + height, x : x + width]


def size_of(image: Any) -> tuple[int, int]:
    if image.ndim != 3 or not image.size:
        raise ArgumentError(f"an image has rows, columns and channels, not shape {image.shape}")
    return image.shape[1], image.shape[0]


def scale_down(src_size: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    """`size`, shrunk in proportion if that is needed to fit into `src_size`."""
    width: float = size[0]
    height: float = size[1]
    if height > src_size[1]:
        width, height = width * src_size[1] / height, src_size[1]
    if width > src_size[0]:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def with_shorter_side(whole: Sequence[int], side: int) -> tuple[int, int]:
    width, height = (length * side // min(whole) for length in whole)
    return width, height


def centred(whole: Sequence[int], size: Sequence[int]) -> Region:
    width, height = scale_down(whole, size)
    return Region((whole[0] - width) // 2, (whole[1] - height) // 2, width, height)


def anywhere(whole: Sequence[int], size: Sequence[int], draw: Any) -> Region:
    width, height = scale_down(whole, size)
    x, y = draw.randint(0, whole[0] - width), draw.randint(0, whole[1] - height)
    return Region(x, y, width, height)


def any_size(
    whole: Sequence[int], size: Sequence[int], area: Any, ratio: Sequence[float], draw: Any
) -> Region:
    """A random share of the `area` with a random `ratio`; if none fits, `size` in the centre."""
    shares = area if isinstance(area, Sequence) else (area, 1.0)
    for _ in range(_ATTEMPTS):
        pixels = draw.uniform(*shares) * math.prod(whole)
        aspect = math.exp(draw.uniform(*map(math.log, ratio)))
        width, height = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < width <= whole[0] and 0 < height <= whole[1]:
            return anywhere(whole, (width, height), draw)
    return centred(whole, size)


EDGES = slice(1, 5)


def box_areas(label: Tensor) -> Tensor:
    areas: Tensor = (label[:, 3:5] - label[:, 1:3]).clip(0).prod(1)
    return areas


def seen_from(region: Region, whole: Sequence[int], label: Tensor) -> Tensor:
    """The label, with its edges as shares of `region`."""
    moved = label.copy()
    pixels = label[:, EDGES] * np.tile(whole, 2)
    moved[:, EDGES] = (pixels - np.tile(region[:2], 2)) / np.tile(region[2:], 2)
    return moved


def split_label(label: Any) -> tuple[Tensor, Tensor]:
    """A stored label's header, and a row for each object."""
    numbers = np.asarray(label, FLOAT32).ravel()
    header, width = numbers[:2] if numbers.size >= 2 else (0, 0)
    if not (2 <= header <= numbers.size and width >= 5) or (numbers.size - header) % width:
        raise MXNetError(
            f"its label of {numbers.size} numbers does not have the length of the header (2 or "
            "more), the length of an object (5 or more), the rest of the header and the objects"
        )
    return numbers[: int(header)], numbers[int(header) :].reshape(-1, int(width))
