"""A batch, the description of its arrays, and the protocol of iterators over batches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError

DEFAULT_LAYOUT = "NCHW"
_LISTS = list, tuple, type(None)


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """An input's name and shape, as a pair that also carries a dtype and a layout."""

    dtype: Any = np.float32
    layout: str | None = DEFAULT_LAYOUT

    def __new__(
        cls,
        name: str,
        shape: tuple[int, ...],
        dtype: Any = np.float32,
        layout: str | None = DEFAULT_LAYOUT,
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
        self.data, self.label, self.pad, self.index = data, label, pad, index
        if not (isinstance(data, _LISTS) and isinstance(label, _LISTS)):
            name, arrays = ("label", label) if isinstance(data, _LISTS) else ("data", data)
            raise MXNetError(f"a batch's {name} is a list of arrays, not {type(arrays).__name__}")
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
