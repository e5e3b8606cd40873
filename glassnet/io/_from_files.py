"""Batches from data files. A file is read whole, so that a fault in it shows before training."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from glassnet import context, ndarray
from glassnet._distributed import mpi
from glassnet._formats import csv, idx, libsvm
from glassnet._formats.files import FileName, file_name
from glassnet._formats.lines import files_in
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT32, DType, Tensor, as_dtype
from glassnet.ndarray import NDArray
from glassnet.ndarray._host import as_shape
from glassnet.ndarray.ndarray import _holding

from ._batches import DataBatch, DataDesc, DataIter
from ._from_arrays import gather

_TUNING = ("ctx", "device_id", "prefetch_buffer", "silent")
"""MXNet's arguments that do not change the batches."""


class Example(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


class MXDataIter(DataIter):
    """What the iterators over files share. As in MXNet, `getdata` gives one array, not a list.

    Args:
        round_batch: fill the last batch from the first examples, and start the next pass after
            those. Otherwise it is filled with examples of the batch before. `pad` counts them.
        num_parts, part_index: use only one of so many equal runs of the examples. Among the ranks
            of a job, a run that is one example short is padded, so that all have as many batches.
    """

    def __init__(
        self,
        count: int,
        data: Example,
        label: Example,
        /,
        batch_size: int,
        round_batch: bool = True,
        num_parts: int = 1,
        part_index: int = 0,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **others: Any,
    ) -> None:
        super().__init__(batch_size)
        if not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
            raise ArgumentError(f"batch_size must be a positive integer, not {batch_size!r}")
        if not 0 <= part_index < num_parts:
            raise ArgumentError(f"there is no part_index {part_index} among {num_parts} parts")
        if num_parts > count:
            raise ArgumentError(f"{count} examples do not make {num_parts} parts")
        if unknown := [name for name in others if name not in _TUNING]:
            kind = type(self).__name__
            warnings.warn(f"as in MXNet, {kind} ignores {', '.join(unknown)}", stacklevel=4)
        self._round_batch = round_batch
        self._examples = np.arange(*(count * (part_index + i) // num_parts for i in (0, 1)))
        self._shortest = self._length = len(self._examples)
        if mpi.has_peers():
            self._shortest, self._length = count // num_parts, math.ceil(count / num_parts)
        self.provide_data, self.provide_label = (
            [DataDesc(name, (int(batch_size), *example.shape), example.dtype)]
            for name, example in ((data_name, data), (label_name, label))
        )
        self._index, self._pad, self._cursor, self._borrowed = np.arange(0), 0, 0, 0

    def reset(self) -> None:
        self._cursor, self._borrowed = self._borrowed, 0

    def iter_next(self) -> bool:
        count = len(self._examples)
        if self._cursor >= self._length:
            return False
        index = np.arange(self._cursor, self._cursor + self.batch_size)
        self._cursor += self.batch_size
        self._pad = max(self._cursor - count, 0)
        if self._round_batch:
            self._borrowed = max(self._cursor - self._length, 0) % self._length
        else:
            index[index >= count] -= self.batch_size
        self._index = index % count
        return True

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def getindex(self) -> Tensor:
        return self._index.astype(np.uint64)

    def getpad(self) -> int:
        return self._pad


class _InMemory(MXDataIter):
    def __init__(self, data: NDArray, label: NDArray, /, batch_size: int, **kwargs: Any) -> None:
        one_datum, one_label = (Example(each.shape[1:], each.dtype) for each in (data, label))
        super().__init__(len(data), one_datum, one_label, batch_size, **kwargs)
        self._data, self._label = data, label

    def getdata(self) -> NDArray:
        return gather(self._data, self._examples[self._index])

    def getlabel(self) -> NDArray:
        return gather(self._label, self._examples[self._index])


class CSVIter(_InMemory):
    """Batches from a CSV file, or a folder of them, with an example in each row.

    Fields are separated by commas, semicolons, tabs, bars or spaces; a header is skipped. Without
    `label_csv`, labels are 0. For the other arguments, see `MXDataIter`.
    """

    def __init__(
        self,
        *,
        data_csv: FileName,
        data_shape: Any,
        batch_size: int,
        label_csv: FileName | None = None,
        label_shape: Any = (1,),
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        wanted = FLOAT32 if dtype is None else as_dtype(dtype)
        data = _table(data_csv, _example_shape("data_shape", data_shape), wanted)
        if label_csv is None or label_csv == "NULL":
            label = ndarray.zeros(len(data), context.cpu(), wanted)
        else:
            shape = _example_shape("label_shape", label_shape)
            label = _table(label_csv, () if shape == (1,) else shape, wanted)
            _require_as_many(data_csv, data, label_csv, label)
        super().__init__(data, label, batch_size, **kwargs)


class LibSVMIter(_InMemory):
    """Batches of CSR matrices from a LibSVM file, or a folder of them. Indices count from 0.

    The label is the number that starts each line or, with `label_libsvm`, that file's CSR rows.
    For the other arguments, see `MXDataIter`.
    """

    def __init__(
        self,
        *,
        data_libsvm: FileName,
        data_shape: Any,
        batch_size: int,
        label_libsvm: FileName | None = None,
        label_shape: Any = (1,),
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        width, label_width = _width("data_shape", data_shape), _width("label_shape", label_shape)
        has_label_file = label_libsvm is not None and label_libsvm != "NULL"
        if has_label_file != (label_width > 1):
            raise ArgumentError("label_libsvm and a label_shape other than (1,) go together")
        labels, matrix = libsvm.read(files_in(data_libsvm), width)
        data, label = _holding(matrix, context.cpu()), ndarray.array(labels, context.cpu())
        if label_libsvm is not None and has_label_file:
            label = _holding(libsvm.read(files_in(label_libsvm), label_width)[1], context.cpu())
            _require_as_many(data_libsvm, data, label_libsvm, label)
        super().__init__(
            data.astype(dtype, False), label.astype(dtype, False), batch_size, **kwargs
        )


class MNISTIter(_InMemory):
    """Batches from MNIST's files, which may be gzip'd. Pixels are divided by 256.

    Images have shape `(1, height, width)`, or one axis if `flat`. `shuffle` orders them once, by
    `seed`. Those that do not fill a batch are left out. For the other arguments, see `MXDataIter`.
    """

    def __init__(
        self,
        *,
        image: FileName = "./train-images-idx3-ubyte",
        label: FileName = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        pixels, digits = idx.read(file_name(image), 3), idx.read(file_name(label), 1)
        _require_as_many(image, pixels, label, digits)
        images = ndarray.array(pixels, context.cpu())
        images *= 1 / 256
        images = images.reshape(len(pixels), *((-1,) if flat else (1, *pixels.shape[1:])))
        labels = ndarray.array(digits, context.cpu(), dtype)
        super().__init__(images.astype(dtype, False), labels, batch_size, **kwargs)
        if shuffle:
            np.random.RandomState(seed % 2**32).shuffle(self._examples)
        if self._shortest < batch_size:
            raise ArgumentError(f"{self._shortest} images do not fill a batch of {batch_size}")
        self._length = self._shortest // batch_size * batch_size
        self._examples = self._examples[: self._length]


def _table(path: FileName, shape: tuple[int, ...], dtype: DType) -> NDArray:
    tables = [csv.read(name, math.prod(shape), dtype) for name in files_in(path)]
    rows = np.concatenate(tables) if tables[1:] else tables[0]
    return ndarray.array(rows.reshape(len(rows), *shape), context.cpu(), dtype)


def _example_shape(name: str, given: Any) -> tuple[int, ...]:
    shape = as_shape(given)
    if min(shape, default=0) < 1:
        raise ArgumentError(f"{name} is the shape of one example, such as (3,), not {given!r}")
    return shape


def _width(name: str, given: Any) -> int:
    width, *others = _example_shape(name, given)
    if others:
        raise ArgumentError(f"a LibSVM example is a vector, so {name} cannot be {given!r}")
    return width


def _require_as_many(data_path: FileName, data: Any, label_path: FileName, label: Any) -> None:
    if len(data) != len(label):
        raise MXNetError(
            f"{file_name(data_path)} has {len(data):,} examples, "
            f"but {file_name(label_path)} has {len(label):,} labels"
        )
