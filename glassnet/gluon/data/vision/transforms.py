"""Blocks that prepare or vary an image. `mx.random.seed` fixes how they vary it.

Channels are last before `ToTensor` and first after it. A size is one number for both sides, or a
width and a height. `interpolation` is what `mx.image` calls `interp`.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from glassnet import image
from glassnet._pixels import regions, resampling
from glassnet._support.errors import ArgumentError
from glassnet.gluon.block import Block, HybridBlock
from glassnet.gluon.nn import Sequential
from glassnet.ndarray import NDArray
from glassnet.runtime import random as random_state

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness",
    "RandomColorJitter", "RandomContrast", "RandomFlipLeftRight", "RandomFlipTopBottom",
    "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomRotation", "RandomSaturation",
    "Resize", "Rotate", "ToTensor",
]  # fmt: skip


def _draw() -> random.Random:
    return random.Random(random_state.next_key())


def _pair(size: Any) -> tuple[int, int]:
    if np.size(size) not in (1, 2):
        raise ArgumentError(f"a size is one number, or a width and a height, not {size!r}")
    width, height = np.broadcast_to(size, 2).tolist()
    return width, height


class Compose(Sequential):
    """Several transforms, in order."""

    def __init__(self, transforms: Iterable[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Sequential):
    """A transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms if callable(transforms) else Compose(transforms)
        self.p = p

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if _draw().random() < self.p else x


class Cast(HybridBlock):
    """Change the dtype."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)


class _Operator(HybridBlock):
    """One operator of `nd.image`."""

    def __init__(self, operator: str, **attributes: Any) -> None:
        super().__init__()
        self._operator, self._attributes = operator, attributes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, **self._attributes)


class ToTensor(_Operator):
    """Move the channels from last to first, and scale 0 to 255 into float32 0 to 1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operator):
    """Subtract `mean` and divide by `std`, one value or one per channel. Channels are first."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        mean, std = (tuple(np.ravel(np.asarray(each, float)).tolist()) for each in (mean, std))
        super().__init__("normalize", mean=mean, std=std)


class Resize(HybridBlock):
    """Resize an image or a batch. With `keep_ratio`, a single `size` is the shorter side.

    Only the interpolations 0 to 2 can be hybridized.
    """

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = size, interpolation
        self._keep = keep_ratio and np.size(size) == 1

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        width, height = _pair(self._size)
        if self._interpolation <= resampling.CUBIC or not isinstance(x, NDArray):
            size = (width,) if self._keep else (width, height)
            return F.image.resize(x, size=size, keep_ratio=self._keep, interp=self._interpolation)
        if x.ndim == 4:
            return F.stack(*(self.hybrid_forward(F, each) for each in x))
        if self._keep:
            return image.resize_short(x, width, self._interpolation)
        return image.imresize(x, width, height, self._interpolation)


class CropResize(_Operator):
    """The rectangle whose top left pixel is at `x` and `y`, resized if a `size` is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Any = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__("crop", x=x, y=y, width=width, height=height)
        method = resampling.LINEAR if interpolation is None else interpolation
        self._resize = Resize(size, interpolation=method) if size else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        part = super().hybrid_forward(F, x)
        return part if self._resize is None else self._resize(part)


class CenterCrop(Block):
    """The image's centre, enlarged if it is smaller than `size`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _pair(size), interpolation

    def forward(self, x: NDArray) -> NDArray:
        return image.center_crop(x, self._size, self._interpolation)[0]


class RandomResizedCrop(Block):
    """A random part, resized: `scale` bounds its share of the area, and `ratio` its proportions."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._size, self._interpolation = _pair(size), interpolation
        self._scale, self._ratio = scale, ratio

    def forward(self, x: NDArray) -> NDArray:
        draw = _draw()
        region = regions.any_size(regions.size_of(x), self._size, self._scale, self._ratio, draw)
        sizes = region.height, region.width, *self._size[::-1]
        method = resampling.method(self._interpolation, sizes, draw)
        return image.fixed_crop(x, *region, self._size, method)


class Rotate(Block):
    """`mx.image.imrotate`, for float32 images whose channels are first."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._degrees, self._zooms = rotation_degrees, (zoom_in, zoom_out)

    def forward(self, x: NDArray) -> NDArray:
        return image.imrotate(x, self._degrees, *self._zooms)


class RandomRotation(Block):
    """With probability `rotate_with_proba`, `Rotate` each image by an angle between two limits."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        least, most = angle_limits
        if least >= most:
            raise ArgumentError(f"angle_limits must have the lower one first, not {angle_limits}")
        if not 0 <= rotate_with_proba <= 1:
            raise ArgumentError(f"rotate_with_proba is from 0 to 1, not {rotate_with_proba}")
        self._limits, self._zooms = (least, most), (zoom_in, zoom_out)
        self._probability = rotate_with_proba

    def forward(self, x: NDArray) -> NDArray:
        draw = _draw()
        if draw.random() >= self._probability:
            return x
        angles = [draw.uniform(*self._limits) for _ in range(len(x) if x.ndim == 4 else 1)]
        return image.imrotate(x, angles, *self._zooms)


class RandomFlipLeftRight(_Operator):
    """Reverse each row, half of the time."""

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_Operator):
    """Reverse each column, half of the time."""

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


def _around_one(spread: float) -> dict[str, float]:
    return {"min_factor": max(1 - spread, 0), "max_factor": 1 + spread}


class RandomBrightness(_Operator):
    """Scale the image by a factor within `brightness` of one."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", **_around_one(brightness))


class RandomContrast(_Operator):
    """Scale the differences from the mean grey by a factor within `contrast` of one."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", **_around_one(contrast))


class RandomSaturation(_Operator):
    """Scale each pixel's difference from its grey by a factor within `saturation` of one."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", **_around_one(saturation))


class RandomHue(_Operator):
    """Move the hues around their wheel by up to `hue` turns."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", **_around_one(hue))


class RandomColorJitter(_Operator):
    """Vary brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        spreads = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
        super().__init__("random_color_jitter", hue=hue, **spreads)


class RandomLighting(_Operator):
    """Add noise of deviation `alpha` along the principal components of ImageNet's colours."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)
