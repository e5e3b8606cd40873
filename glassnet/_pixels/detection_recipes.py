"""How ImageDetRecordIter varies an image together with its boxes.

Boxes are rows of a class, then the left, top, right and bottom edges as shares of the image's size.
"""

from __future__ import annotations

import dataclasses
import math
import random
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glassnet._pixels import detection_recipes, regions, resampling
from glassnet._pixels.regions import EDGES, box_areas, seen_from
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor

from .recipes import Recipe
from .regions import Region, size_of

_RANGES = ("scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages")
_OF_THE_PLAIN_RECIPE = (
    "resize", "inter_method", "fill_value", "mean_img", "mean_r", "mean_g", "mean_b", "mean_a",
    "scale", "std_r", "std_g", "std_b", "std_a",
)  # fmt: skip


class _Sampler(NamedTuple):
    """One way to crop. All but `trials` are a least and a greatest value."""

    trials: int
    scale: tuple[float, float]
    aspect_ratio: tuple[float, float]
    overlap: tuple[float, float]
    sample_coverage: tuple[float, float]
    object_coverage: tuple[float, float]

    def region(self, whole: tuple[int, int], draw: random.Random) -> Region | None:
        scale = draw.uniform(*self.scale)
        least, most = (ratio * whole[1] / whole[0] for ratio in self.aspect_ratio)
        if not scale or (least := max(least, scale**2)) > (most := min(most, scale**-2)):
            return None
        stretch = math.sqrt(draw.uniform(least, most))
        size = round(whole[0] * scale * stretch), round(whole[1] * scale / stretch)
        return regions.anywhere(whole, size, draw) if min(size) else None

    def accepts(self, inside: Tensor, areas: Tensor) -> bool:
        """Whether some box meets all bounds. Areas are shares of the crop's."""
        measures = inside / (1 + areas - inside), inside, _share(inside, areas)
        bounds = self.overlap, self.sample_coverage, self.object_coverage
        met = [(least <= each) & (each <= most) for each, (least, most) in zip(measures, bounds)]
        return not len(areas) or bool(np.all(met, 0).any())


@dataclasses.dataclass(frozen=True)
class DetectionRecipe:
    """The settings, with MXNet's names, in the order in which they act."""

    plain: Recipe
    """Decodes, resizes and normalises."""
    max_random_hue: float = 0
    random_hue_prob: float = 0
    max_random_illumination: float = 0
    random_illumination_prob: float = 0
    max_random_saturation: float = 0
    random_saturation_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    max_crop_trials: Any = 25
    min_crop_scales: Any = 0
    max_crop_scales: Any = 1
    min_crop_aspect_ratios: Any = 1
    max_crop_aspect_ratios: Any = 1
    min_crop_overlaps: Any = 0
    max_crop_overlaps: Any = 1
    min_crop_sample_coverages: Any = 0
    max_crop_sample_coverages: Any = 1
    min_crop_object_coverages: Any = 0
    max_crop_object_coverages: Any = 1
    crop_emit_mode: str = "center"
    emit_overlap_thresh: float = 0.3
    resize_mode: str = "force"

    def prepare(
        self, contents: bytes, boxes: Tensor, draw: random.Random
    ) -> tuple[Tensor, tuple[int, ...], Tensor]:
        """Float32 pixels, the shape of their part that the image fills, and the image's boxes."""
        pixels = self._recolour(self.plain.decode(contents, draw), draw)
        if draw.random() < self.rand_mirror_prob:
            pixels, boxes = pixels[:, ::-1], boxes.copy()
            boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]]
        if draw.random() < self.rand_pad_prob:
            pixels, boxes = self._pad(pixels, boxes, draw)
        if draw.random() < self.rand_crop_prob:
            pixels, boxes = self._crop(pixels, boxes, draw)
        pixels = self._fit(pixels, draw).transpose(2, 0, 1)
        planes = np.zeros(self.plain.shape, FLOAT32)
        planes[:, : pixels.shape[1], : pixels.shape[2]] = pixels
        return self.plain.normalise(planes, draw), pixels.shape, boxes

    def _recolour(self, pixels: Tensor, draw: random.Random) -> Tensor:
        *shifts, contrast = (
            draw.uniform(-1, 1) * getattr(self, f"max_random_{name}")
            if draw.random() < getattr(self, f"random_{name}_prob")
            else 0
            for name in ("hue", "illumination", "saturation", "contrast")
        )
        if any(shifts):
            pixels = detection_recipes._shifted_hls(pixels, *shifts)
        scaled: Tensor = np.rint(pixels * (1 + contrast)).clip(0, 255)
        return scaled.astype(pixels.dtype)

    def _pad(self, pixels: Tensor, boxes: Tensor, draw: random.Random) -> tuple[Tensor, Tensor]:
        whole, scale = size_of(pixels), draw.uniform(1, self.max_pad_scale)
        width, height = (int(side * scale) for side in whole)
        canvas = np.full((height, width, pixels.shape[2]), self.plain.fill_value, pixels.dtype)
        place = regions.anywhere((width, height), whole, draw)
        place.of(canvas)[...] = pixels
        return canvas, seen_from(Region(-place.x, -place.y, width, height), whole, boxes)

    def _crop(self, pixels: Tensor, boxes: Tensor, draw: random.Random) -> tuple[Tensor, Tensor]:
        """The first crop that suits its sampler and keeps a box, or else the whole image."""
        whole = size_of(pixels)
        for sampler in draw.sample(self.samplers, len(self.samplers)):
            for region in filter(
                None, (sampler.region(whole, draw) for _ in range(sampler.trials))
            ):
                moved = seen_from(region, whole, boxes)
                areas, centres = box_areas(moved), (moved[:, 1:3] + moved[:, 3:5]) / 2
                moved[:, EDGES] = moved[:, EDGES].clip(0, 1)
                if self.crop_emit_mode == "center":
                    kept = ((centres >= 0) & (centres < 1)).all(1)
                else:
                    kept = _share(box_areas(moved), areas) > self.emit_overlap_thresh
                if sampler.accepts(box_areas(moved), areas) and (kept.any() or not len(boxes)):
                    return region.of(pixels), moved[kept]
        return pixels, boxes

    def _fit(self, pixels: Tensor, draw: random.Random) -> Tensor:
        (width, height), (_, most_high, most_wide) = size_of(pixels), self.plain.shape
        if self.resize_mode == "force":
            width, height = most_wide, most_high
        elif self.resize_mode == "fit" or width > most_wide or height > most_high:
            width, height = (
                min(most_wide, width * most_high // height),
                min(most_high, height * most_wide // width),
            )
        return resampling.resize(pixels, width or 1, height or 1, self.plain.inter_method, draw)

    @cached_property
    def samplers(self) -> list[_Sampler]:
        def each(name: str) -> list[Any]:
            values, count = np.ravel(getattr(self, name)).tolist(), self.num_crop_sampler
            if len(values) not in (1, count):
                raise ArgumentError(
                    f"{name} has {len(values)} values, but num_crop_sampler={count}"
                )
            return list(values if values[1:] else values * count)

        ranges = [zip(each(f"min_crop_{name}"), each(f"max_crop_{name}")) for name in _RANGES]
        return list(map(_Sampler, map(int, each("max_crop_trials")), *ranges))


def _share(parts: Tensor, wholes: Tensor) -> Tensor:
    shares: Tensor = parts / np.where(wholes > 0, wholes, 1)
    return shares


def parse(
    shape: tuple[int, ...], arguments: Mapping[str, Any]
) -> tuple[DetectionRecipe, dict[str, Any]]:
    """The recipe that some of `arguments` describe, and the others."""
    others = {"fill_value": 127, **arguments}
    if (steps := others.pop("aug_seq", "det_aug_default")) != "det_aug_default":
        raise MXNetError(f"ImageDetRecordIter's aug_seq={steps!r} is not supported yet")
    plain = {name: others.pop(name) for name in _OF_THE_PLAIN_RECIPE if name in others}
    plain = {k: v for k, v in plain.items() if v or not k.startswith("std_")}  # 0 stands for none
    names = [field.name for field in dataclasses.fields(DetectionRecipe)[1:]]
    own = {name: others.pop(name) for name in names if name in others}
    recipe = DetectionRecipe(Recipe(shape, **plain), **own)
    modes = {"crop_emit_mode": ("center", "overlap"), "resize_mode": ("force", "shrink", "fit")}
    for name, known in modes.items():
        if getattr(recipe, name) not in known:
            raise ArgumentError(f"{name} is one of {known}, not {getattr(recipe, name)!r}")
    if recipe.max_pad_scale < 1:
        raise ArgumentError(f"max_pad_scale is at least 1, not {recipe.max_pad_scale}")
    chances = recipe.random_hue_prob, recipe.random_illumination_prob, recipe.random_saturation_prob
    if shape[0] != 3 and any(chances):
        raise ArgumentError("a random hue, illumination or saturation needs three channels")
    _ = recipe.plain.mean, recipe.samplers  # their faults show now
    return recipe, others


def _shifted_hls(pixels: Tensor, hue: float, lightness: float, saturation: float) -> Tensor:
    """RGB bytes, moved in OpenCV's units: 180 for the circle of hues, and 255 for the others."""
    rgb = pixels / 255
    most, least = rgb.max(2), rgb.min(2)
    light, chroma = (most + least) / 2, most - least
    vivid = chroma / np.maximum(1 - abs(2 * light - 1), 1e-9)
    # Each primary owns a third of the circle, and the other two say where in it a pixel lies.
    leanings = (np.roll(rgb, -1, 2) - np.roll(rgb, 1, 2)) / np.maximum(chroma, 1e-9)[..., None]
    primary = rgb.argmax(2, keepdims=True)
    sixths = 2 * primary + np.take_along_axis(leanings, primary, 2) + hue / 30

    light, vivid = (light + lightness / 255).clip(0, 1), (vivid + saturation / 255).clip(0, 1)
    distances = abs((sixths - (0, 2, 4) + 3) % 6 - 3)
    reach = vivid * np.minimum(light, 1 - light)
    rgb = light[..., None] + reach[..., None] * (3 - 2 * distances).clip(-1, 1)
    result: Tensor = np.rint(255 * rgb).astype(pixels.dtype)
    return result
