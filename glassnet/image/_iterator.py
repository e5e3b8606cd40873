"""Batches of augmented images."""

from __future__ import annotations

import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet import ndarray, recordio
from glassnet._formats import files, lines
from glassnet._formats.images import located
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet._support.semantics import as_asked
from glassnet.graph.dtypes import Tensor
from glassnet.io import DataBatch, DataDesc, DataIter
from glassnet.ndarray import NDArray

from . import _functions
from ._augmenters import CreateAugmenter

_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")


class ImageIter(DataIter):
    """Batches of images, with channels first, from a record file or from image files.

    Args:
        path_imgrec, path_imgidx: a record file, and optionally its index.
        path_imglist, imglist: the files under `path_root` and their labels: a list file, or a list
            of `[label, ..., path]`. Beside an indexed record file, it gives that file's labels.
        shuffle: reorder the images for each pass. As in MXNet, `random.seed` fixes how.
        num_parts, part_index: use only one of so many equally long runs of the images.
        aug_list: the augmenters. By default, `CreateAugmenter` makes them from `kwargs`.
        dtype: of the labels.
        last_batch_handle: as for `NDArrayIter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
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
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        self.check_data_shape(data_shape)
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be positive, not {batch_size!r}")
        if not 0 <= part_index < num_parts:
            raise ArgumentError(f"there is no part_index {part_index} among {num_parts} parts")
        if last_batch_handle not in _LAST_BATCH_HANDLES:
            choices = ", ".join(_LAST_BATCH_HANDLES)
            raise ArgumentError(f"last_batch_handle is one of {choices}, not {last_batch_handle!r}")
        self.data_shape, self.label_width, self.path_root = (
            tuple(data_shape),
            label_width,
            path_root,
        )
        self.shuffle, self.last_batch_handle, self._dtype = shuffle, last_batch_handle, dtype
        self.auglist: Sequence[Any] = (
            CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        )
        self.imglist = lines.read_image_list(path_imglist) if path_imglist else _numbered(imglist)
        keys = self._open(path_imgrec, path_imgidx)
        self.num_image = share = len(keys) // num_parts
        self.seq = keys[part_index * share :][:share]
        if not share:
            raise MXNetError(f"{len(keys)} images do not make {num_parts} parts to iterate over")
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data = [DataDesc(data_name, (batch_size, *self.data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]
        self.hard_reset()

    def _open(self, records: files.FileName | None, index: files.FileName | None) -> list[int]:
        """Open the record file if there is one, and give the images' keys."""
        self.imgrec: recordio.MXRecordIO | None = None
        if not records:
            if self.imglist is None:
                raise ArgumentError("the images come from path_imgrec, path_imglist or imglist")
        elif index:
            self.imgrec = indexed = recordio.MXIndexedRecordIO(index, records, "r")
            self._offsets = indexed.idx
        elif self.imglist is not None:
            raise ArgumentError("a list's keys are found in a record file through path_imgidx")
        else:
            self.imgrec = recordio.MXRecordIO(records, "r")
            self._offsets = dict(enumerate(self.imgrec._offsets()))
        return list(self._offsets if self.imglist is None else self.imglist)

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur, self._place = 0, "an image"

    def hard_reset(self) -> None:
        """`reset`, forgetting the images that would roll over."""
        self._left_over: list[tuple[Tensor, Tensor]] = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label, and the bytes of its image. After the last it raises StopIteration."""
        if self.cur >= len(self.seq):
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None:
            assert self.imglist
            label, self._place = self.imglist[key]
            return label, self.read_image(self._place)
        self._place = f"{self.imgrec.uri}, record {key}"
        if key not in self._offsets:
            raise MXNetError(f"{self._place}: it is in the list, but not in the index")
        record, _ = self.imgrec._record_at(self._offsets[key])
        with located(self._place):
            header, contents = recordio.unpack(record)
        return header.label if self.imglist is None else self.imglist[key][0], contents

    def next(self) -> DataBatch:
        samples, self._left_over = self._left_over, []
        pad = 0
        if not samples or self.cur < len(self.seq):
            rolled_over = len(samples)
            self._fill(samples)
            pad = self.batch_size - (rolled_over or len(samples))
        if len(samples) < self.batch_size:
            if self.last_batch_handle == "roll_over":
                self._left_over = samples
            if not samples or self.last_batch_handle != "pad":
                raise StopIteration
            while len(samples) < self.batch_size:
                self.cur = 0
                self._fill(samples)
            self.cur = len(self.seq)
        images, labels = map(np.stack, zip(*samples))
        label = ndarray.array(labels, dtype=self._dtype)
        return DataBatch([as_asked(ndarray.array(images))], [as_asked(label)], pad)

    def _fill(self, samples: list[tuple[Tensor, Tensor]]) -> None:
        while len(samples) < self.batch_size:
            try:
                label, contents = self.next_sample()
            except StopIteration:
                return
            with located(self._place):
                image = self.imdecode(contents)
                self.check_valid_image([image])
                image, label = self._prepare(image, label)
                pixels = np.asarray(self.postprocess_data(image))
                if pixels.shape != self.data_shape:
                    raise MXNetError(
                        f"the augmenters give shape {pixels.shape}, not {self.data_shape}"
                    )
            samples.append((pixels, label))

    def _prepare(self, image: NDArray, label: Any) -> tuple[NDArray, Tensor]:
        labels = np.asarray(label)
        if labels.size != self.label_width:
            raise MXNetError(f"it has {labels.size} labels, but label_width is {self.label_width}")
        return self.augmentation_transform(image), labels.reshape(self.provide_label[0][1][1:])

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise ArgumentError(f"data_shape is (3, height, width), not {data_shape}")

    def check_valid_image(self, data: Sequence[NDArray]) -> None:
        """Refuse the first of `data` if it has no pixels."""
        if not data[0].ndim or not data[0].size:
            raise MXNetError(f"an image cannot have shape {data[0].shape}")

    def imdecode(self, s: bytes) -> NDArray:
        return _functions.imdecode(s)

    def read_image(self, fname: str) -> bytes:
        """The contents of a file under `path_root`."""
        root = files.file_name(self.path_root or "")
        return files.read_bytes(os.path.join(root, fname))

    def augmentation_transform(self, data: Any) -> Any:
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> Any:
        """Move the channels from last to first."""
        return _functions.wrap(np.asarray(datum).transpose(2, 0, 1), datum)


def _numbered(entries: Sequence[Sequence[Any]] | None) -> dict[int, tuple[Tensor, str]] | None:
    if entries is None:
        return None
    return {
        key: (np.array(labels, np.float64).ravel(), files.file_name(path))
        for key, (*labels, path) in enumerate(entries, 1)
    }
