"""Data sets: anything with a length and a sample at each index."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from glassnet import recordio
from glassnet._formats import files
from glassnet._support.errors import ArgumentError
from glassnet.ndarray import NDArray

from .sampler import FilterSampler

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """A sequence of samples. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The samples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` runs of the samples. The first runs may be one sample longer."""
        if not 0 <= index < num_shards:
            raise ArgumentError(f"there is no index {index} among {num_shards} shards")
        length, longer = divmod(len(self), num_shards)
        start, stop = (each * length + min(each, longer) for each in (index, index + 1))
        return _Selection(self, range(start, stop))

    def take(self, count: int | None) -> Dataset:
        """At most the first `count` samples; with None, all."""
        return _Selection(self, range(len(self))[:count])

    def sample(self, sampler: Any) -> Dataset:
        """The samples at the indices of one pass of `sampler`."""
        return _Selection(self, list(iter(sampler)))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """`fn` of each sample, whose parts are its arguments if it is a tuple.

        With `lazy` it is called whenever a sample is read, and otherwise once for each, now.
        """
        mapped = _Mapped(self, fn)
        return mapped if lazy else SimpleDataset([mapped[index] for index in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """`transform` only the first part of each sample, such as an image but not its label."""
        return self.transform(_OnFirst(fn), lazy)


class SimpleDataset(Dataset):
    """The items of a list or an array."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _Selection(Dataset):
    def __init__(self, source: Dataset, indices: Sequence[int]) -> None:
        self._source, self._indices = source, indices

    def __getitem__(self, idx: Any) -> Any:
        return self._source[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class _Mapped(SimpleDataset):
    def __init__(self, source: Dataset, function: Callable[..., Any]) -> None:
        super().__init__(source)
        self._function = function

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._function(*sample) if isinstance(sample, tuple) else self._function(sample)


class _OnFirst:
    """Unlike a closure, this can be pickled."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, first: Any, *rest: Any) -> Any:
        return (self._function(first), *rest) if rest else self._function(first)


class ArrayDataset(Dataset):
    """Tuples with one item from each of several equally long arrays; from one, its items."""

    def __init__(self, *args: Any) -> None:
        if len(set(lengths := [len(each) for each in args])) != 1:
            raise ArgumentError(f"ArrayDataset needs arrays of one length, not of {lengths}")
        # An NDArray's element is a vector, which would give a batch of labels a second axis.
        self._data = [
            each.asnumpy() if isinstance(each, NDArray) and each.ndim == 1 else each
            for each in args
        ]

    def __getitem__(self, idx: Any) -> Any:
        parts = tuple(each[idx] for each in self._data)
        return parts if len(parts) > 1 else parts[0]

    def __len__(self) -> int:
        return len(self._data[0])


class RecordFileDataset(Dataset):
    """The records, as bytes, of a file whose index is beside it with the extension `.idx`."""

    def __init__(self, filename: files.FileName) -> None:
        self.filename = files.file_name(filename)
        self.idx_file = f"{os.path.splitext(self.filename)[0]}.idx"
        self._record = recordio.MXIndexedRecordIO(self.idx_file, self.filename, "r")

    def __getitem__(self, idx: Any) -> Any:
        return self._record.read_idx(self._record.keys[idx])

    def __len__(self) -> int:
        return len(self._record.keys)
