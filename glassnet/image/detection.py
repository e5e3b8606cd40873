"""Augmenters that move an image's boxes with it, and batches of such images.

An image's label has a row for each object: its class, then its left, top, right and bottom edges
as shares of the image's size, then anything else.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet._formats import files, images
from glassnet._pixels import regions
from glassnet._pixels.regions import EDGES, Region, box_areas, seen_from, size_of, split_label
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor
from glassnet.io import DataDesc
from glassnet.ndarray import NDArray

from . import _augmenters, _functions
from ._iterator import ImageIter

__all__ = [
    "CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug",
    "DetHorizontalFlipAug", "DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug",
    "ImageDetIter",
]  # fmt: skip


class DetAugmenter(_augmenters.Described):
    """A function from an image and its label to another pair. A subclass defines `__call__`."""

    def __call__(self, src: NDArray, label: Tensor) -> tuple[NDArray, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class DetBorrowAug(DetAugmenter):
    """An Augmenter that leaves the boxes where they are."""

    def __init__(self, augmenter: _augmenters.Augmenter) -> None:
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: Tensor) -> tuple[NDArray, Tensor]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """One of several augmenters or, with probability `skip_prob`, none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list = list(aug_list) if isinstance(aug_list, Sequence) else [aug_list]
        self.skip_prob = skip_prob

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: Tensor) -> Any:
        if random.random() < self.skip_prob or not self.aug_list:
            return src, label
        return random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Mirror the image and its boxes with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray, label: Tensor) -> tuple[NDArray, Tensor]:
        if random.random() >= self.p:
            return src, label
        mirrored = label.copy()
        mirrored[:, [1, 3]] = 1 - label[:, [3, 1]]
        return _functions.wrap(np.asarray(src)[:, ::-1], src), mirrored


def _range(name: str, given: Any) -> tuple[float, float]:
    least, most = given if isinstance(given, Sequence) else (given, given)
    if not 0 <= least <= most or not most:
        raise ArgumentError(f"{name} is a least and a greatest positive value, not {given!r}")
    return least, most


def _any_size(area: float, ratios: tuple[float, float]) -> tuple[int, int]:
    ratio = random.uniform(*ratios)
    return round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))


class DetRandomCropAug(DetAugmenter):
    """Cut out a random part, or keep the whole image if `max_attempts` find none that suits.

    Each object that the part touches has more than `min_object_covered` of its area in it. Those
    with no more than `min_eject_coverage` in it are dropped, but never all.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self.min_object_covered = min_object_covered
        self.aspect_ratio_range = _range("aspect_ratio_range", aspect_ratio_range)
        self.area_range = _range("area_range", area_range)
        self.min_eject_coverage, self.max_attempts = min_eject_coverage, max_attempts
        super().__init__(**vars(self))

    def __call__(self, src: NDArray, label: Tensor) -> tuple[NDArray, Tensor]:
        whole, shares = size_of(src), [min(share, 1) for share in self.area_range]
        for _ in range(self.max_attempts):
            size = _any_size(random.uniform(*shares) * math.prod(whole), self.aspect_ratio_range)
            if not (0 < size[0] <= whole[0] and 0 < size[1] <= whole[1]):
                continue
            region = regions.anywhere(whole, size, random)
            moved = seen_from(region, whole, label)
            before = box_areas(moved)
            moved[:, EDGES] = moved[:, EDGES].clip(0, 1)
            covered = box_areas(moved) / np.where(before > 0, before, 1)
            kept = covered > self.min_eject_coverage
            if kept.any() and (covered[covered > 0] > self.min_object_covered).all():
                return _functions.fixed_crop(src, *region), moved[kept]
        return src, label


class DetRandomPadAug(DetAugmenter):
    """Put the image somewhere on a canvas of colour `pad_val`, `area_range` times as large."""

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        self.aspect_ratio_range = _range("aspect_ratio_range", aspect_ratio_range)
        self.area_range = _range("area_range", area_range)
        self.max_attempts, self.pad_val = max_attempts, pad_val
        super().__init__(**vars(self))

    def __call__(self, src: NDArray, label: Tensor) -> tuple[NDArray, Tensor]:
        whole = size_of(src)
        for _ in range(self.max_attempts):
            area = random.uniform(*self.area_range) * math.prod(whole)
            width, height = _any_size(area, self.aspect_ratio_range)
            if width >= whole[0] and height >= whole[1]:
                x, y, *_ = regions.anywhere((width, height), whole, random)
                borders = y, height - y - whole[1], x, width - x - whole[0]
                colour = np.broadcast_to(self.pad_val, src.shape[2]).tolist()
                canvas = _functions.copyMakeBorder(src, *borders, values=colour)
                return canvas, seen_from(Region(-x, -y, width, height), whole, label)
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among DetRandomCropAugs. An argument that is a list has a value for each."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    lists = [each if isinstance(each, list) else [each] for each in given]
    count = max(lengths := [len(each) for each in lists])
    if not set(lengths) <= {1, count}:
        raise ArgumentError(f"the lists of settings have different lengths: {lengths}")
    settings = zip(*(each * count if len(each) == 1 else each for each in lists))
    return DetRandomSelectAug([DetRandomCropAug(*each) for each in settings], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """As `CreateAugmenter`, for images with boxes. `rand_crop` and `rand_pad` are probabilities."""
    steps: list[DetAugmenter] = []
    if resize > 0:
        steps.append(DetBorrowAug(_augmenters.ResizeAug(resize, inter_method)))
    if rand_crop > 0:
        crops = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*crops, 1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        pad = DetRandomPadAug(aspect_ratio_range, (1.0, area_range[1]), max_attempts, pad_val)
        steps.append(DetRandomSelectAug([pad], 1 - rand_pad))
    resized = _augmenters.ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    jitter = brightness, contrast, saturation
    colours = _augmenters.colour_steps(jitter, hue, pca_noise, rand_gray, mean, std)
    return steps + [DetBorrowAug(each) for each in (resized, *colours)]


class ImageDetIter(ImageIter):
    """As ImageIter, for images with boxes. Rows of -1 bring all labels to one shape.

    A stored label has the length of its header and of an object, the rest of the header, and then
    the objects. Boxes without an area are dropped.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: files.FileName | None = None,
        path_imglist: files.FileName | None = None,
        path_root: files.FileName | None = None,
        path_imgidx: files.FileName | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        steps = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        super().__init__(
            batch_size, data_shape, 1, path_imgrec, path_imglist, path_root, path_imgidx, shuffle,
            part_index, num_parts, steps, imglist, data_name, label_name, FLOAT32,
            last_batch_handle,
        )  # fmt: skip
        shapes = set()
        for _ in self.seq:
            label, _ = self.next_sample()
            with images.located(self._place):
                shapes.add(_objects(label).shape)
        if len(widths := {width for _, width in shapes}) > 1:
            raise MXNetError(f"the images' objects differ in length: {sorted(widths)}")
        self.cur, self.label_shape = 0, max(shapes)
        self.reshape(label_shape=self.label_shape)

    def reshape(
        self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None
    ) -> None:
        """Change the shape of an image, to which `auglist` must then bring it, or of a label."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            name = self.provide_label[0][0]
            self.provide_label = [DataDesc(name, (self.batch_size, *label_shape))]

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise ArgumentError(f"{count} objects of {width} numbers do not fit {label_shape}")

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and `it` one shape of label. Returns `it`."""
        shape = max(self.label_shape, it.label_shape)
        for each in self, it:
            each.reshape(label_shape=shape)
        return it

    def augmentation_transform(self, data: Any, label: Any) -> Any:  # type: ignore[override]
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _prepare(self, image: NDArray, label: Any) -> tuple[NDArray, Tensor]:
        image, objects = self.augmentation_transform(image, _objects(label))
        padded = np.full(self.label_shape, -1, FLOAT32)
        padded[: len(objects)] = objects
        return image, padded

    def draw_next(
        self, color: Sequence[int] | None = None, thickness: int = 2, mean: Any = None,
        std: Any = None, clip: bool = True, waitKey: int | None = None,
        window_name: str = "draw_next", id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[Tensor]:  # fmt: skip
        """Each remaining image after augmentation, as RGB bytes with its boxes drawn in.

        Args:
            color: by default a random one for each box.
            mean, std: a normalisation to undo; True is ImageNet's.
            id2labels: the classes' names, to write into their boxes.
        """
        if waitKey is not None:
            raise ArgumentError("waitKey is not supported: glassnet opens no window")
        while self.cur < len(self.seq):
            label, contents = self.next_sample()
            with images.located(self._place):
                image, objects = self.augmentation_transform(
                    self.imdecode(contents), _objects(label)
                )
            pixels = np.asarray(image, FLOAT32)
            if std is not None:
                pixels = pixels * np.asarray(_augmenters._IMAGENET_STD if std is True else std)
            if mean is not None:
                pixels = pixels + np.asarray(_augmenters._IMAGENET_MEAN if mean is True else mean)
            pixels = (pixels.clip(0, 255) if clip else pixels).round().astype(np.uint8)
            yield _with_boxes(pixels, objects, color, thickness, id2labels or {})


def _with_boxes(
    pixels: Tensor, objects: Tensor, color: Sequence[int] | None, thickness: int,
    names: Mapping[int, str],
) -> Tensor:  # fmt: skip
    from PIL import Image, ImageDraw

    pen = ImageDraw.Draw(picture := Image.fromarray(pixels))
    for kind, *box in (objects[:, :5] * (1, *picture.size, *picture.size)).astype(int).tolist():
        ink = tuple(random.choices(range(256), k=3) if color is None else map(int, color))
        pen.rectangle(box, outline=ink, width=thickness)
        pen.text((box[0] + thickness, box[1] + thickness), names.get(kind, ""), ink)
    return np.array(picture)


def _objects(label: Any) -> Tensor:
    _, objects = split_label(label)
    if not len(objects):
        raise MXNetError("its label has a header, but no objects")
    return objects[box_areas(objects) > 0]
