"""The two sparse formats, as immutable values.

Both store *entries* at *keys*. A row-sparse entry is a row, and its key is the row's number. A CSR
entry is an element, and its key is the element's position in the flattened matrix.
"""

from __future__ import annotations

import importlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import CSR as CSR
from glassnet.graph.dtypes import DENSE as DENSE
from glassnet.graph.dtypes import FLOAT32, INT64, DType, Tensor, convert, is_half
from glassnet.graph.dtypes import ROW_SPARSE as ROW_SPARSE
from glassnet.runtime.memory.storage import Array

MOST_ELEMENTS = 2**60  # every key then fits in an int64


def scipy_sparse() -> Any:
    try:
        return importlib.import_module("scipy.sparse")
    except ImportError:
        raise MXNetError("this needs SciPy: pip install 'glassnet[sparse]'") from None


def require_format(stype: str, shape: tuple[int, ...]) -> None:
    if stype not in (ROW_SPARSE, CSR):
        raise ArgumentError(f"stype is {DENSE!r}, {ROW_SPARSE!r} or {CSR!r}, not {stype!r}")
    if len(shape) != 2 if stype == CSR else not shape:
        axes = "two axes" if stype == CSR else "at least one axis"
        raise ArgumentError(f"a {stype} array has {axes}, so it cannot have shape {shape}")
    if min(shape) < 0 or math.prod(filter(None, shape)) >= MOST_ELEMENTS:
        raise ArgumentError(f"the shape {shape} is impossible")


@dataclass(frozen=True, eq=False)
class Compressed:
    """A sparse array's parts, as its user gave them. Its indices are checked on first use."""

    stype: str
    shape: tuple[int, ...]
    values: Tensor
    indices: Tensor
    """Each entry's column (CSR) or row."""
    indptr: Tensor | None = None
    """For CSR, where each row's entries start, and where the last row's end."""

    def __post_init__(self) -> None:
        require_format(self.stype, self.shape)

    @staticmethod
    def from_keys(stype: str, shape: tuple[int, ...], keys: Tensor, values: Tensor) -> Compressed:
        """The array with `values` at the ascending `keys`."""
        keys = keys.astype(INT64, copy=False)
        if stype != CSR:
            return Compressed(stype, shape, values, keys)
        indptr = Array((shape[0] + 1,), INT64).write()  # which refuses a size that cannot fit
        indptr[:] = np.searchsorted(keys, np.arange(len(indptr), dtype=INT64) * shape[1])
        return Compressed(stype, shape, values, keys % max(shape[1], 1), indptr)

    @staticmethod
    def zeros(stype: str, shape: tuple[int, ...], dtype: Any) -> Compressed:
        require_format(stype, shape)
        values = np.empty((0,) if stype == CSR else (0, *shape[1:]), dtype)
        return Compressed.from_keys(stype, shape, np.empty(0, INT64), values)

    @staticmethod
    def from_dense(stype: str, dense: Tensor) -> Compressed:
        require_format(stype, dense.shape)
        entries = dense.reshape(-1) if stype == CSR else dense
        keys = np.flatnonzero((entries != 0).any(axis=tuple(range(1, entries.ndim))))
        return Compressed.from_keys(stype, dense.shape, keys, entries[keys])

    @staticmethod
    def from_scipy(matrix: Any) -> Compressed:
        csr = scipy_sparse().csr_matrix(matrix, copy=True)
        try:
            csr.check_format()
        except ValueError as error:
            raise ArgumentError(f"the SciPy matrix is damaged: {error}") from None
        csr.sum_duplicates()
        indices, indptr = csr.indices.astype(INT64), csr.indptr.astype(INT64)
        return Compressed(CSR, tuple(map(int, csr.shape)), csr.data, indices, indptr)

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @cached_property
    def entry_rows(self) -> Tensor:
        """The row of each entry, in the order of `values`."""
        self.check_lengths()
        limit = self.shape[1 if self.stype == CSR else 0]
        for index in (self.indices.min(), self.indices.max()) if self.indices.size else ():
            if not 0 <= index < limit:
                raise self._damaged(f"the index {index} is not in range({limit})")
        if self.indptr is None:
            return self.indices
        if (lengths := np.diff(self.indptr)).min(initial=0) < 0 or self.indptr.min() < 0:
            raise self._damaged("indptr decreases")
        return np.repeat(np.arange(self.shape[0], dtype=INT64), lengths)

    @cached_property
    def keys(self) -> Tensor:
        """The key of each entry, in the order of `values`."""
        rows = self.entry_rows
        return rows if self.indptr is None else rows * self.shape[1] + self.indices

    @cached_property
    def distinct_indices(self) -> tuple[Tensor, Tensor]:
        """The `indices` that occur, in ascending order, and the position of each among those."""
        distinct, positions = np.unique(self.indices, return_inverse=True)
        return distinct, positions.astype(INT64, copy=False)

    @cached_property
    def is_ordered(self) -> bool:
        return bool((self.keys[1:] > self.keys[:-1]).all())

    def ordered(self) -> Compressed:
        """The same array with its keys ascending, and every index known to be in range."""
        if self.is_ordered:
            return self
        keys, order = np.unique(self.keys, return_index=True)
        if len(keys) < len(self.keys):
            raise self._damaged("an index is repeated")
        return Compressed.from_keys(self.stype, self.shape, keys, self.values[order])

    def check_lengths(self) -> None:
        entry = () if self.stype == CSR else self.shape[1:]
        if self.indices.ndim != 1 or self.values.shape != (len(self.indices), *entry):
            shapes = f"data has shape {self.values.shape}, and indices {self.indices.shape}"
            raise self._damaged(shapes)
        if self.indptr is not None:
            if self.indptr.shape != (self.shape[0] + 1,):
                raise self._damaged(f"indptr has shape {self.indptr.shape}, not one more than rows")
            if (self.indptr[0], self.indptr[-1]) != (0, len(self.indices)):
                raise self._damaged(f"indptr does not run from 0 to {len(self.indices)}")

    def check(self) -> None:
        if not self.is_ordered:
            raise self._damaged("the indices do not ascend")

    def with_values(self, values: Tensor, shape: tuple[int, ...] | None = None) -> Compressed:
        return Compressed(self.stype, shape or self.shape, values, self.indices, self.indptr)

    def astype(self, dtype: DType) -> Compressed:
        return self if dtype == self.dtype else self.with_values(convert(self.values, dtype))

    def narrowed(self) -> Compressed:
        """A CSR matrix without the columns in which it stores nothing."""
        used, slots = self.distinct_indices
        return Compressed(CSR, (self.shape[0], len(used)), self.values, slots, self.indptr)

    def at(self, keys: Tensor) -> Tensor:
        """The entries at `keys`, which are zero where none is stored."""
        own = self.ordered()
        found = np.zeros((len(keys), *own.values.shape[1:]), own.dtype)
        if len(own.keys):
            places = np.searchsorted(own.keys, keys).clip(max=len(own.keys) - 1)
            is_stored = own.keys[places] == keys
            found[is_stored] = own.values[places[is_stored]]
        return found

    def rows(self, rows: Tensor) -> Compressed:
        """Some rows of a CSR matrix, at a cost that depends only on what they hold."""
        own = self.ordered()
        assert own.indptr is not None
        lengths = own.indptr[rows + 1] - own.indptr[rows]
        indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(INT64)
        taken = np.repeat(own.indptr[rows] - indptr[:-1], lengths) + np.arange(indptr[-1])
        shape = (len(rows), own.shape[1])
        return Compressed(CSR, shape, own.values[taken], own.indices[taken], indptr)

    def to_dense(self) -> Array:
        own, array = self.ordered(), Array(self.shape, self.values.dtype)
        dense = array.write()
        dense[...] = 0
        (dense.reshape(-1) if self.stype == CSR else dense)[own.keys] = own.values
        return array

    def to_scipy(self) -> Any:
        """A CSR matrix that shares these parts. SciPy has no float16, which becomes float32."""
        own = self.ordered()  # SciPy follows indices without checking them
        values = own.values.astype(FLOAT32) if is_half(own.values.dtype) else own.values
        return scipy_sparse().csr_matrix((values, own.indices, own.indptr), shape=own.shape)

    def _damaged(self, problem: str) -> MXNetError:
        return MXNetError(f"not a valid {self.stype} array of shape {self.shape}: {problem}")
