"""Steps that prepare or vary an image. As in MXNet, `random.seed` fixes how they vary it."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import is_real
from glassnet.graph.operators.nn.vision import colour
from glassnet.ndarray import NDArray

from . import _functions
from ._functions import wrap

_IMAGENET_MEAN = (123.68, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)
_LUMINOSITY = (0.21, 0.72, 0.07)
_TO_YIQ = np.array([colour.LUMA, (0.596, -0.274, -0.321), (0.211, -0.523, 0.311)])
_FROM_YIQ = np.array([(1, 0.956, 0.621), (1, -0.272, -0.647), (1, -1.107, 1.705)])


class Described:
    """Keeps its keyword arguments for `dumps`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """The name and the arguments, as JSON."""
        described = [type(self).__name__.lower(), self._kwargs]
        return json.dumps(described, default=lambda array: np.asarray(array).tolist())


class Augmenter(Described):
    """A function from image to image. A subclass defines `__call__`."""

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class _Several(Augmenter):
    def __init__(self, ts: list[Augmenter]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: Any) -> Any:
        for each in self.ts:
            src = each(src)
        return src


class SequentialAug(_Several):
    """Several augmenters, in order."""


class RandomOrderAug(_Several):
    """Several augmenters, in a new order each time."""

    def __call__(self, src: Any) -> Any:
        random.shuffle(self.ts)
        return super().__call__(src)


class _ToSize(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp


class ResizeAug(_ToSize):
    """`resize_short`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_ToSize):
    """Resize to a width and a height, whatever the image's proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.imresize(src, self.size[0], self.size[1], self.interp)


class CenterCropAug(_ToSize):
    """`center_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.center_crop(src, self.size, self.interp)[0]


class RandomCropAug(_ToSize):
    """`random_crop`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.random_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """`random_size_crop`."""

    def __init__(
        self,
        size: Sequence[int],
        area: Any,
        ratio: Sequence[float],
        interp: int = 2,
        *,
        min_area: float | None = None,
    ) -> None:
        self.size, self.area = size, area if min_area is None else min_area
        self.ratio, self.interp = ratio, interp
        super().__init__(size=size, area=self.area, ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return _functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class _Sometimes(Augmenter):
    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p


class HorizontalFlipAug(_Sometimes):
    """Mirror the image with probability `p`."""

    def __call__(self, src: NDArray) -> NDArray:
        return wrap(np.asarray(src)[:, ::-1], src) if random.random() < self.p else src


class RandomGrayAug(_Sometimes):
    """Make the image grey with probability `p`."""

    def __call__(self, src: NDArray) -> NDArray:
        return _mixed(src, np.outer(_LUMINOSITY, [1] * 3)) if random.random() < self.p else src


def _mixed(src: NDArray, matrix: Any) -> NDArray:
    """The image with each pixel, as a row, multiplied by a matrix."""
    if src.shape[-1] != len(matrix):
        raise ArgumentError(f"this changes images with three channels last, not shape {src.shape}")
    real = np.result_type(src.dtype, np.float32)
    return wrap(np.asarray(src, real) @ np.asarray(matrix, real), src)


def _real(src: NDArray) -> NDArray:
    return src if is_real(np.dtype(src.dtype)) else src.astype("float32")


def _in_place(src: NDArray, changed: NDArray) -> NDArray:
    """As in MXNet, the image itself takes the change, if it is an NDArray that can hold it."""
    fits = isinstance(src, NDArray) and src.dtype == changed.dtype
    return changed.copyto(src) if fits else changed


def _factor(spread: float) -> float:
    return 1 + random.uniform(-spread, spread)


class BrightnessJitterAug(Augmenter):
    """Scale the image by a factor within `brightness` of one."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> Any:
        return _in_place(src, _real(src) * _factor(self.brightness))


class ContrastJitterAug(Augmenter):
    """Scale the differences from the mean grey by a factor within `contrast` of one."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def __call__(self, src: NDArray) -> Any:
        factor, grey = _factor(self.contrast), _mixed(src, colour.LUMA).asnumpy().mean()
        return _in_place(src, _real(src) * factor + (1 - factor) * float(grey))


class SaturationJitterAug(Augmenter):
    """Scale each pixel's difference from its grey by a factor within `saturation` of one."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def __call__(self, src: NDArray) -> NDArray:
        factor = _factor(self.saturation)
        blend = factor * np.eye(3) + (1 - factor) * np.outer(colour.LUMA, [1] * 3)
        return _in_place(src, _mixed(src, blend))


class HueJitterAug(Augmenter):
    """Turn the colours around the grey axis by up to `hue` half turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def __call__(self, src: NDArray) -> NDArray:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        return _mixed(src, (_FROM_YIQ @ [(1, 0, 0), (0, cos, -sin), (0, sin, cos)] @ _TO_YIQ).T)


class ColorJitterAug(RandomOrderAug):
    """Vary brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        spreads = brightness, contrast, saturation
        super().__init__([kind(spread) for kind, spread in zip(kinds, spreads) if spread > 0])


class LightingAug(Augmenter):
    """Add a colour that NumPy draws along principal components, as AlexNet's training did."""

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd, self.eigval, self.eigvec = alphastd, eigval, eigvec

    def __call__(self, src: NDArray) -> Any:
        amounts = np.random.normal(0, self.alphastd, 3) * np.asarray(self.eigval)
        real = _real(src)
        shift = ndarray.array(np.asarray(self.eigvec) @ amounts, src.context, real.dtype)
        return _in_place(src, real + shift)


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (None if x is None else ndarray.array(x) for x in (mean, std))

    def __call__(self, src: NDArray) -> Any:
        return _functions.color_normalize(src, self.mean, self.std)


class CastAug(Augmenter):
    """Change the dtype."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=np.dtype(typ).name)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def colour_steps(
    jitter: tuple[float, float, float], hue: float, noise: float, grey: float, mean: Any, std: Any
) -> list[Augmenter]:
    """What follows the steps that move pixels."""
    steps: list[Augmenter] = [CastAug()]
    if any(jitter):
        steps.append(ColorJitterAug(*jitter))
    if hue:
        steps.append(HueJitterAug(hue))
    if noise > 0:
        steps.append(LightingAug(noise, colour.EIGENVALUES, colour.EIGENVECTORS))
    if grey > 0:
        steps.append(RandomGrayAug(grey))
    mean, std = (
        usual if given is True else None if given is False else given
        for given, usual in ((mean, _IMAGENET_MEAN), (std, _IMAGENET_STD))
    )
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(mean, std))
    return steps


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual steps to a float32 image with the height and width that end `data_shape`.

    `mean` and `std` have a value for each channel, or are True for those of ImageNet.
    """
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize and not rand_crop:
        raise ArgumentError("rand_resize needs rand_crop")
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    jitter = brightness, contrast, saturation
    return steps + colour_steps(jitter, hue, pca_noise, rand_gray, mean, std)
