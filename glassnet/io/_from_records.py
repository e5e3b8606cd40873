"""Batches of images from a record file."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np

from glassnet import context, ndarray
from glassnet._formats.files import FileName
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor, as_dtype
from glassnet.ndarray import NDArray
from glassnet.ndarray._host import as_shape

from ._from_files import Example, MXDataIter

_TUNING = ("verbose", "shuffle_chunk_size", "shuffle_chunk_seed")
"""MXNet shuffles in chunks to save memory. Here all the records are shuffled."""


class ImageRecordIter(MXDataIter):
    """Batches of images, with channels first, that threads decode from a record file and vary.

    Args:
        path_imgidx: the file's index. Without one, the records are found by walking the file.
        path_imglist: a list file whose labels replace the records', matched by their `id`.
        data_shape: 1 (grey), 3 (RGB) or 4 (RGBA) channels, a height and a width.
        shuffle: reorder the images for each pass.
        seed, seed_aug: fix the order and the variations, at any number of `preprocess_threads`.
        resize, pad, rand_crop, random_resized_crop, rand_mirror, mean_r, std_r, scale, ...: how
            an image is prepared. Rotation, shear, random scales and HSL noise are not supported.

    For the other arguments, see `MXDataIter`.
    """

    def __init__(
        self,
        *,
        path_imgrec: FileName,
        data_shape: Any,
        batch_size: int,
        path_imgidx: FileName | None = None,
        path_imglist: FileName | None = None,
        label_width: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        seed_aug: int | None = None,
        preprocess_threads: int = 4,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        from glassnet import recordio  # these are built on this package
        from glassnet._formats import lines

        shape, self._dtype = as_shape(data_shape), FLOAT32 if dtype is None else as_dtype(dtype)
        if len(shape) != 3 or shape[0] not in (1, 3, 4) or min(shape) < 1:
            raise ArgumentError(f"data_shape is (1, 3 or 4, height, width), not {data_shape!r}")
        self._records: recordio.MXRecordIO
        if path_imgidx:
            self._records = indexed = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self._offsets = sorted(indexed.idx.values())
        else:
            self._records = recordio.MXRecordIO(path_imgrec, "r")
            self._offsets = list(self._records._offsets())
        if not self._offsets:
            raise MXNetError(f"cannot read {self._records.uri}: it has no records")
        self._listed = lines.read_image_list(path_imglist) if path_imglist else None
        self._label_shape, others = self._configure(shape, label_width, kwargs)
        super().__init__(
            len(self._offsets),
            Example(shape, self._dtype.type),
            Example(self._label_shape, FLOAT32.type),
            batch_size,
            **{name: value for name, value in others.items() if name not in _TUNING},
        )
        self._threads = max(min(preprocess_threads, os.cpu_count() or 1), 1)
        self._order = np.random.default_rng(seed % 2**32) if shuffle else None
        self._seeds = random.Random(int(seed if seed_aug is None else seed_aug))
        self.reset()

    def reset(self) -> None:
        super().reset()
        if self._order:  # those that filled up the last batch keep their place, and are skipped
            self._order.shuffle(self._examples[self._cursor :])

    def iter_next(self) -> bool:
        if not super().iter_next():
            return False
        seeds = [self._seeds.getrandbits(64) for _ in self._index]
        with ThreadPoolExecutor(self._threads) as pool:  # no thread is left for a fork to lose
            samples = list(pool.map(self._load, self._examples[self._index], seeds))
        self._data, self._label = (
            ndarray.array(np.stack(parts), context.cpu(), parts[0].dtype) for parts in zip(*samples)
        )
        return True

    def getdata(self) -> NDArray:
        return self._data

    def getlabel(self) -> NDArray:
        return self._label

    def _configure(
        self, shape: tuple[int, ...], label_width: int, arguments: dict[str, Any]
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        """Take the arguments that `_prepare` needs. Returns a label's shape, and the others."""
        from glassnet._pixels import recipes

        self._recipe, others = recipes.parse(shape, self._dtype, arguments)
        return () if label_width == 1 else (label_width,), others

    def _prepare(
        self, contents: bytes, label: Tensor, draw: random.Random
    ) -> tuple[Tensor, Tensor]:
        if label.size != (width := max(self._label_shape, default=1)):
            raise MXNetError(f"it has {label.size} labels, but label_width is {width}")
        pixels = self._recipe.prepare(contents, draw)
        if self._dtype == np.int8:  # the mean is rounded, halves upwards, and the result saturates
            pixels = np.ceil(pixels - 0.5).clip(-128, 127)
        return pixels, label.reshape(self._label_shape)

    def _load(self, example: int, seed: int) -> tuple[Tensor, Tensor]:
        with self._opened(self._offsets[example]) as (contents, label):
            pixels, label = self._prepare(contents, label, random.Random(seed))
        return pixels.astype(self._dtype, copy=False), label

    @contextlib.contextmanager
    def _opened(self, offset: int) -> Iterator[tuple[bytes, Tensor]]:
        """A record's image file and its labels. An error in the block names the record."""
        from glassnet import recordio
        from glassnet._formats import images

        record, _ = self._records._record_at(offset)
        with images.located(f"{self._records.uri}, the record at byte {offset:,}"):
            header, contents = recordio.unpack(record)
            if self._listed is not None and header.id not in self._listed:
                raise MXNetError(f"its id {header.id} is not in the list")
            label = self._listed[header.id][0] if self._listed else header.label
            yield contents, np.asarray(label, FLOAT32).ravel()


class _OfOneDtype(ImageRecordIter):
    _ONLY: ClassVar[str]

    def __init__(self, **kwargs: Any) -> None:
        if as_dtype(kwargs.setdefault("dtype", self._ONLY)) != self._ONLY:
            raise ArgumentError(f"{type(self).__name__} gives {self._ONLY}, not {kwargs['dtype']}")
        super().__init__(**kwargs)


class ImageRecordUInt8Iter(_OfOneDtype):
    """An ImageRecordIter whose images are uint8, and so cannot be normalised."""

    _ONLY = "uint8"


class ImageRecordInt8Iter(_OfOneDtype):
    """An ImageRecordIter whose images, less the rounded mean, are clipped to int8."""

    _ONLY = "int8"
