"""Batches, and iterators over them: `mx.io`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassnet import ndarray
from glassnet.graph.errors import MXNetError
from glassnet.ndarray.ndarray import NDArray
from glassnet.runtime.storage import Array

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter", "ResizeIter"]

_DEFAULT_LAYOUT = "NCHW"
_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")
_NOT_SUPPORTED_YET = (
    "CSVIter", "ImageDetRecordIter", "ImageRecordInt8Iter", "ImageRecordIter",
    "ImageRecordUInt8Iter", "LibSVMIter", "MNISTIter", "MXDataIter", "PrefetchingIter",
)  # fmt: skip


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """An input's name and shape, as a pair that also carries a dtype and a layout."""

    dtype: Any = np.float32
    layout: str | None = _DEFAULT_LAYOUT

    def __new__(
        cls,
        name: str,
        shape: tuple[int, ...],
        dtype: Any = np.float32,
        layout: str | None = _DEFAULT_LAYOUT,
    ) -> DataDesc:
        made = super().__new__(cls, name, shape)
        made.dtype, made.layout = dtype, layout
        return made

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Where `N` stands in a layout: 0 without a layout, and -1 if it has none."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, tuple[int, ...]]], types: Iterable[tuple[str, Any]] | None
    ) -> list[DataDesc]:
        """Descriptions from pairs of name and shape, and optionally pairs of name and dtype."""
        if types is None:
            return [DataDesc(name, shape) for name, shape in shapes]
        dtypes = dict(types)
        return [DataDesc(name, shape, dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of data and label arrays. `pad` counts the examples that only fill the batch up."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for name, arrays in ("data", data), ("label", label):
            if arrays is not None and not isinstance(arrays, (list, tuple)):
                raise MXNetError(
                    f"a batch's {name} is a list of arrays, not {type(arrays).__name__}"
                )
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key = bucket_key
        self.provide_data, self.provide_label = provide_data, provide_label

    def __str__(self) -> str:
        data, label = ([a.shape for a in each or ()] or None for each in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """An iterator over batches that `reset` rewinds.

    A subclass defines `next`, or else `iter_next` and the `get` methods. For a Module, it also has
    `provide_data` and `provide_label`, which are lists of DataDesc.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch. After the last one it raises StopIteration."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start the next pass over the data."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        return False

    def getdata(self) -> Any:
        """The current batch's data arrays."""

    def getlabel(self) -> Any:
        """The current batch's label arrays."""

    def getindex(self) -> Any:
        """The current batch's positions in the data set, if they are known."""

    def getpad(self) -> Any:
        """How many of the current batch's examples only fill it up."""


class NDArrayIter(DataIter):
    """Batches from arrays in memory.

    Args:
        data, label: an array, a list of arrays, or a dict of them, which is sorted by name. Those
            that are not NDArrays become float32.
        shuffle: reorder the examples for each pass. As in MXNet, `numpy.random.seed` fixes how.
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
        layout: str = _DEFAULT_LAYOUT,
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
        self.data, self.label = _named_arrays(data, data_name), _named_arrays(label, label_name)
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
        layout = self.layout if applies else _DEFAULT_LAYOUT
        return DataDesc(name, self._batch_shape(array), array.dtype, layout)

    def _gather(self, array: NDArray) -> NDArray:
        batch = Array(self._batch_shape(array), array._array.dtype)
        # The rows are all valid; in its checking mode NumPy would copy through a buffer.
        array._array.read().take(self._rows, self._axis(array), batch.write(), mode="clip")
        return NDArray._wrap(batch, array.context)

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


class ResizeIter(DataIter):
    """Makes each pass over `data_iter` `size` batches long, restarting it whenever it runs out.

    Without `reset_internal`, a pass continues where the one before it stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0
        self.current_batch: Any = None

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        try:
            self.current_batch = self.data_iter.next()
        except StopIteration:
            self.data_iter.reset()
            try:
                self.current_batch = self.data_iter.next()
            except StopIteration:
                raise MXNetError("ResizeIter cannot repeat an iterator without batches") from None
        self.cur += 1
        return True

    def next(self) -> DataBatch:
        batch = super().next()
        for name in "bucket_key", "provide_data", "provide_label":
            setattr(batch, name, getattr(self.current_batch, name, None))
        return batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


def _named_arrays(source: Any, name: str) -> list[tuple[str, NDArray]]:
    if source is None:
        return []
    if isinstance(source, Mapping):
        pairs = [(key, source[key]) for key in sorted(source)]
    elif isinstance(source, (list, tuple)):
        pairs = [(f"_{i}_{name}" if source[1:] else name, each) for i, each in enumerate(source)]
    else:
        pairs = [(name, source)]
    arrays = [(key, a if isinstance(a, NDArray) else ndarray.array(a)) for key, a in pairs]
    for key, array in arrays:
        if not array.ndim:
            raise MXNetError(f"{key} is one number; a list here holds whole arrays, not examples")
    return arrays


if not TYPE_CHECKING:  # a type checker would take any misspelt name for a valid one

    def __getattr__(name: str) -> object:
        if name in _NOT_SUPPORTED_YET:
            raise AttributeError(f"MXNet's io.{name} is not supported yet by glassnet")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
