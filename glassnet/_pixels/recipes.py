"""How ImageRecordIter turns a file's bytes into a network's input."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._formats import files, images
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, DType, Tensor, is_real
from glassnet.graph.operators.nn.vision import colour

from . import regions, resampling
from .regions import size_of

_NOT_SUPPORTED_YET = {
    "aug_seq": "aug_default", "rotate": -1, "rotate_list": "", "max_rotate_angle": 0,
    "max_shear_ratio": 0, "min_random_scale": 1, "max_random_scale": 1, "min_img_size": 0,
    "max_img_size": 1e10, "min_crop_size": -1, "max_crop_size": -1, "random_h": 0, "random_s": 0,
    "random_l": 0,
}  # fmt: skip
"""Arguments, each with the value at which it does nothing."""

_SCALING = ("std_", "scale", "max_random_contrast", "max_random_illumination")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings, with MXNet's names, in the order in which they act."""

    shape: tuple[int, ...]
    resize: int = -1
    inter_method: int = 1
    pad: int = 0
    fill_value: int = 255
    rand_crop: bool = False
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    pca_noise: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    mean_img: files.FileName | None = None
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    max_random_contrast: float = 0
    max_random_illumination: float = 0
    scale: float = 1
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1

    def prepare(self, contents: bytes, draw: random.Random) -> Tensor:
        """An image file as float32 pixels of `shape`."""
        pixels = self._recolour(self._crop(self.decode(contents, draw), draw), draw)
        scaled = self.normalise(np.ascontiguousarray(pixels.transpose(2, 0, 1), FLOAT32), draw)
        mirrored = self.mirror or (self.rand_mirror and draw.random() < 0.5)
        return scaled[..., ::-1] if mirrored else scaled

    def normalise(self, planes: Tensor, draw: random.Random) -> Tensor:
        gain = 1 + draw.uniform(-self.max_random_contrast, self.max_random_contrast)
        glow = draw.uniform(-self.max_random_illumination, self.max_random_illumination)
        unit = self.scale / self._per_channel(self.std_r, self.std_g, self.std_b, self.std_a)
        scaled: Tensor = (planes - self.mean) * (gain * unit) + glow * unit
        return scaled

    @cached_property
    def mean(self) -> Tensor:
        if not self.mean_img:
            return self._per_channel(self.mean_r, self.mean_g, self.mean_b, self.mean_a)
        saved = ndarray.load(self.mean_img)
        arrays = list(saved.values() if isinstance(saved, dict) else saved)
        if [each.shape for each in arrays] != [self.shape]:
            name = files.file_name(self.mean_img)
            raise MXNetError(f"the mean_img {name} must hold one array of shape {self.shape}")
        return np.asarray(arrays[0], FLOAT32)

    def _per_channel(self, *values: float) -> Tensor:
        return np.array(values[: self.shape[0]], FLOAT32).reshape(-1, 1, 1)

    def decode(self, contents: bytes, draw: random.Random) -> Tensor:
        """An image file's pixels, with a shorter side of `resize`."""
        flag = {1: images.GREY, 3: images.COLOUR, 4: images.AS_STORED}[self.shape[0]]
        pixels = images.decode(contents, flag)
        if pixels.shape[2] != self.shape[0]:
            raise MXNetError(f"it has {pixels.shape[2]} channels, not {self.shape[0]}")
        if self.resize <= 0:
            return pixels
        size = regions.with_shorter_side(size_of(pixels), self.resize)
        return resampling.resize(pixels, *size, self.inter_method, draw)

    def _crop(self, pixels: Tensor, draw: random.Random) -> Tensor:
        def resized(part: Tensor, width: int, height: int) -> Tensor:
            return resampling.resize(part, width, height, self.inter_method, draw)

        size = width, height = self.shape[2], self.shape[1]
        if self.pad > 0:
            border = (self.pad, self.pad)
            pixels = np.pad(pixels, (border, border, (0, 0)), constant_values=self.fill_value)
        areas = self.min_random_area, self.max_random_area
        ratios = (1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio)
        if self.min_aspect_ratio is not None:
            ratios = self.min_aspect_ratio, self.max_aspect_ratio
        if self.random_resized_crop and {*areas, *ratios} != {1}:
            region = regions.any_size(size_of(pixels), size, areas, ratios, draw)
            return resized(region.of(pixels), *size)
        if pixels.shape[0] < height:
            pixels = resized(pixels, pixels.shape[1] * height // pixels.shape[0], height)
        if pixels.shape[1] < width:
            pixels = resized(pixels, width, pixels.shape[0] * width // pixels.shape[1])
        if self.rand_crop:
            return regions.anywhere(size_of(pixels), size, draw).of(pixels)
        return regions.centred(size_of(pixels), size).of(pixels)

    def _recolour(self, pixels: Tensor, draw: random.Random) -> Tensor:
        luma = np.array(colour.LUMA, FLOAT32)[:, None]
        blends: list[tuple[float, Any]] = [
            (self.brightness, lambda pixels: 0),
            (self.contrast, lambda pixels: (pixels @ luma).mean()),
            (self.saturation, lambda pixels: pixels @ luma),
        ]
        for spread, towards in draw.sample(blends, len(blends)):
            if spread > 0:
                factor = np.float32(1 + draw.uniform(-spread, spread))
                pixels = np.rint(pixels * factor + towards(pixels) * (1 - factor)).clip(0, 255)
        if self.pca_noise > 0:
            amounts = [draw.gauss(0, self.pca_noise) * each for each in colour.EIGENVALUES]
            pixels = np.rint(pixels + np.dot(colour.EIGENVECTORS, amounts)).clip(0, 255)
        return pixels


def parse(
    shape: tuple[int, ...], dtype: DType, arguments: Mapping[str, Any]
) -> tuple[Recipe, dict[str, Any]]:
    """The recipe that some of `arguments` describe, and the others."""
    others = dict(arguments)
    for name, idle in _NOT_SUPPORTED_YET.items():
        if (value := others.pop(name, idle)) not in (idle, None):
            raise MXNetError(f"ImageRecordIter's {name}={value!r} is not supported yet")
    defaults = {field.name: field.default for field in dataclasses.fields(Recipe)[1:]}
    given = {name: others.pop(name) for name in defaults if name in others}
    changed = {name: value for name, value in given.items() if value not in (defaults[name], None)}
    recipe = Recipe(shape, **changed)
    if recipe.random_resized_crop and recipe.rand_crop:
        raise ArgumentError("rand_crop and random_resized_crop exclude each other")
    ratios = recipe.min_aspect_ratio, recipe.max_aspect_ratio
    if not recipe.random_resized_crop and ratios not in ((None, 0), (1, 1)):
        raise MXNetError("aspect ratios without random_resized_crop are not supported yet")
    if shape[0] != 3 and {"contrast", "saturation", "pca_noise"} & changed.keys():
        raise ArgumentError("contrast, saturation and pca_noise need three channels")
    refused = _SCALING if dtype == np.int8 else ("mean_", *_SCALING) if not is_real(dtype) else ()
    if found := [name for name in changed if name.startswith(refused)]:
        raise ArgumentError(f"{dtype} images cannot be normalised; leave out dtype, or {found[0]}")
    _ = recipe.mean  # a fault in its file shows now
    return recipe, others
