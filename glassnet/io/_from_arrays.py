"""Batches from arrays in memory."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import Tensor
from glassnet.ndarray.ndarray import NDArray
from glassnet.ndarray.sparse import CSRNDArray
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array

from ._batches import DEFAULT_LAYOUT, DataDesc, DataIter

_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")


class NDArrayIter(DataIter):
    """Batches from arrays in memory.

    Args:
        data, label: an array, a list of arrays, or a dict of them, which is sorted by name. Those
            that are not NDArrays become float32. CSR and SciPy matrices give CSR batches.
        shuffle: reorder the examples for each pass. As in MXNet, `numpy.random.seed` fixes how,
            and later writes to the given arrays are not seen.
        last_batch_handle: what becomes of the examples that do not fill a batch. "pad" repeats the
            first ones after them, "discard" drops them, and "roll_over" starts the next pass with
            them. The batch's `pad` counts those that were repeated or rolled over.
        layout: its `N` is the axis of the examples. In an array without that axis it is the first.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = DEFAULT_LAYOUT,
    ) -> None:
        super().__init__(batch_size)
        if not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
            raise MXNetError(f"batch_size must be a positive integer, not {batch_size!r}")
        if last_batch_handle not in _LAST_BATCH_HANDLES:
            choices = ", ".join(_LAST_BATCH_HANDLES)
            raise MXNetError(f"last_batch_handle is one of {choices}, not {last_batch_handle!r}")
        if DataDesc.get_batch_axis(layout) < 0:
            raise MXNetError(f"the layout {layout!r} has no axis N to make batches along")
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.data = _named_arrays(data, data_name, shuffle)
        self.label = _named_arrays(label, label_name, shuffle)
        self.data_list = [array for _, array in self.data + self.label]
        self.num_source, self.num_data = len(self.data_list), self._count_examples()
        self.idx = np.arange(self.num_data)
        self._order = self._rows = self._left_over = np.arange(self.num_data)
        self._pad = 0
        self.hard_reset()

    @property
    def provide_data(self) -> list[DataDesc]:
        return [self._describe(name, array) for name, array in self.data]

    @property
    def provide_label(self) -> list[DataDesc]:
        return [self._describe(name, array) for name, array in self.label]

    def reset(self) -> None:
        if self.shuffle:
            # Composing the permutations like this gives MXNet's batches from the same seed.
            np.random.shuffle(self.idx)
            self._order = self._order[self.idx]
        self._carried, self._left_over = self._left_over, self._order[:0]
        self.cursor: int = -len(self._carried) - self.batch_size

    def hard_reset(self) -> None:
        """`reset`, forgetting the examples that would roll over."""
        self._left_over = self._order[:0]
        self.reset()

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        if self.cursor >= self.num_data:
            return False
        rows = self._order[max(self.cursor, 0) : self.cursor + self.batch_size]
        self._pad = max(-self.cursor, 0)
        if self._pad:
            rows = np.concatenate([self._carried, rows])
        if missing := self.batch_size - len(rows):
            if self.last_batch_handle == "roll_over":
                self._left_over = rows
            if self.last_batch_handle != "pad":
                return False
            self._pad = missing
            rows = np.concatenate([rows, self._order.take(range(missing), mode="wrap")])
        self._rows = rows
        return True

    def getdata(self) -> list[NDArray]:
        return [self._gather(array) for _, array in self.data]

    def getlabel(self) -> list[NDArray]:
        return [self._gather(array) for _, array in self.label]

    def getpad(self) -> int:
        return self._pad

    def _axis(self, array: NDArray) -> int:
        axis = DataDesc.get_batch_axis(self.layout)
        return axis if axis < array.ndim else 0

    def _batch_shape(self, array: NDArray) -> tuple[int, ...]:
        axis = self._axis(array)
        return (*array.shape[:axis], int(self.batch_size), *array.shape[axis + 1 :])

    def _describe(self, name: str, array: NDArray) -> DataDesc:
        applies = self._axis(array) == DataDesc.get_batch_axis(self.layout)
        layout = self.layout if applies else DEFAULT_LAYOUT
        return DataDesc(name, self._batch_shape(array), array.dtype, layout)

    def _gather(self, array: NDArray) -> NDArray:
        return gather(array, self._rows, self._axis(array))

    def _count_examples(self) -> int:
        if not self.data:
            raise MXNetError("NDArrayIter needs at least one data array")
        (first, count), *others = [(n, a.shape[self._axis(a)]) for n, a in self.data + self.label]
        for name, own in others:
            problem = f"{name} has {own} examples, but {first} has {count}"
            if own < count:
                raise MXNetError(problem)
            if own > count:
                warnings.warn(f"{problem}; the others are never used", stacklevel=3)
        return count


def gather(array: NDArray, rows: Tensor, axis: int = 0) -> NDArray:
    """A new array with the examples `rows`, which must all be valid."""
    if isinstance(array, CSRNDArray) and axis == 0:
        return array._rows(rows)
    source = array._array
    if source.device is not HOST:
        return array[(*[slice(None)] * axis, rows)]
    batch = Array((*source.shape[:axis], len(rows), *source.shape[axis + 1 :]), source.dtype)
    # In its checking mode NumPy would copy through a buffer.
    source.read().take(rows, axis, batch.write(), mode="clip")
    return NDArray._wrap(batch, array.context)


def _named_arrays(source: Any, name: str, copy: bool) -> list[tuple[str, NDArray]]:
    if source is None:
        return []
    if isinstance(source, Mapping):
        pairs = [(key, source[key]) for key in sorted(source)]
    elif isinstance(source, (list, tuple)):
        pairs = [(f"_{i}_{name}" if source[1:] else name, each) for i, each in enumerate(source)]
    else:
        pairs = [(name, source)]
    arrays = [(key, _as_ndarray(each, copy)) for key, each in pairs]
    for key, array in arrays:
        if not array.ndim:
            raise MXNetError(f"{key} is one number; a list here holds whole arrays, not examples")
    return arrays


def _as_ndarray(source: Any, copy: bool) -> NDArray:
    if not isinstance(source, NDArray):
        return ndarray.array(source)
    if not copy or source.stype != "default":
        return source.copy() if copy else source
    twin = source._array.like()
    twin.take_from(source._array)  # a data set that nobody writes to is not held twice
    return NDArray._wrap(twin, source.context)
