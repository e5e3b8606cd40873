"""Batches of images with boxes, from a record file."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from glassnet._pixels.regions import split_label
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor, is_real

from ._from_records import ImageRecordIter

_ANY_WIDTH = -1
_PREAMBLE = 4


class ImageDetRecordIter(ImageRecordIter):
    """As ImageRecordIter, for records that have the labels of `mx.image.ImageDetIter`.

    A row of a batch's label has the channels, the height and the width that the image fills, the
    length of its own label, that label, and then `label_pad_value`s.

    Args:
        label_width: the length that every record's label must have, if any.
        label_pad_width: the room for a label; by default the length of the file's longest.
        resize_mode: `force` stretches an image to `data_shape`. `fit` and `shrink`, which never
            enlarges, keep its proportions and leave it in the upper left corner.
        rand_crop_prob, num_crop_sampler, min_crop_scales, ...: random crops, with a value for each
            sampler. The overlap and the coverages must hold for at least one box.
        rand_pad_prob, rand_mirror_prob, random_hue_prob, mean_r, ...: the other variations.
    """

    def __init__(
        self,
        *,
        label_width: int = _ANY_WIDTH,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        **kwargs: Any,
    ) -> None:
        self._room, self._filler = label_pad_width, label_pad_value
        super().__init__(label_width=label_width, **kwargs)

    def _configure(
        self, shape: tuple[int, ...], label_width: int, arguments: dict[str, Any]
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        from glassnet._pixels import detection_recipes

        if not is_real(self._dtype):
            raise ArgumentError(f"ImageDetRecordIter gives floats, not {self._dtype}")
        self._detection, others = detection_recipes.parse(shape, arguments)
        longest = 0
        for offset in self._offsets:
            with self._opened(offset) as (_, label):
                if 0 < label_width != label.size:
                    raise MXNetError(
                        f"it has {label.size} labels, but label_width is {label_width}"
                    )
                longest = max(longest, label.size)
        if 0 < self._room < longest:
            raise ArgumentError(
                f"label_pad_width is {self._room}, but a label has {longest} numbers"
            )
        return (_PREAMBLE + max(longest, self._room),), others

    def _prepare(
        self, contents: bytes, label: Tensor, draw: random.Random
    ) -> tuple[Tensor, Tensor]:
        header, boxes = split_label(label)
        pixels, filled, boxes = self._detection.prepare(contents, boxes, draw)
        numbers = [*filled, header.size + boxes.size, *header, *boxes.flat]
        row = np.full(self._label_shape, self._filler, FLOAT32)
        row[: len(numbers)] = numbers
        return pixels, row
