"""Gluon's data loaders as iterators for a Module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.io import DataDesc, DataIter
from glassnet.ndarray import NDArray

__all__ = ["DataLoaderIter"]


class DataLoaderIter(DataIter):
    """The `(data, label)` pairs of `loader` as batches. A short one is padded with zeros."""

    def __init__(
        self,
        loader: Iterable[Sequence[NDArray]],
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
    ) -> None:
        first = next(iter(loader), None)
        if not isinstance(first, (list, tuple)) or len(first) != 2:
            raise ArgumentError("a DataLoaderIter needs a loader that gives (data, label) pairs")
        data, label = self._pair = first
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self._loader, self.dtype = loader, dtype
        self.reset()

    def reset(self) -> None:
        self._pairs = iter(self._loader)

    def iter_next(self) -> bool:
        if (pair := next(self._pairs, None)) is not None:
            self._pair = list(pair)
        return pair is not None

    def getdata(self) -> list[NDArray]:
        return [self._padded(self._pair[0])]

    def getlabel(self) -> list[NDArray]:
        return [self._padded(self._pair[1])]

    def getpad(self) -> int:
        return max(0, self.batch_size - len(self._pair[0]))

    def _padded(self, array: NDArray) -> NDArray:
        array = array.astype(self.dtype)
        if pad := self.getpad():
            filler = ndarray.zeros((pad, *array.shape[1:]), array.context, self.dtype)
            array = ndarray.concat(array, filler, dim=0)
        return array
