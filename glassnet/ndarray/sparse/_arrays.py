"""The sparse subclasses of NDArray."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet import context as contexts
from glassnet._formats.compressed import CSR, DENSE, ROW_SPARSE, Compressed
from glassnet._operators import binary
from glassnet._support.errors import MXNetError
from glassnet.base import integer_types, numeric_types
from glassnet.graph.dtypes import INT64, Tensor, as_dtype, convert
from glassnet.ndarray import _host, _linear
from glassnet.runtime.memory.storage import Array

from .._composite import by_operators as arithmetic
from .._functions import call
from .._tape import mode, records_write
from ..ndarray import NDArray, _combine, _holding, _sparse_classes, _wrap
from . import _parts
from ._spread import Spread

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray"]


def _methods(operation: binary.Binary) -> list[Callable[[Any, Any], Any]]:
    """The plain, the reflected and the in-place method."""

    def reflected(self: Any, other: Any) -> Any:
        # As in MXNet, a dense array on the left gives a dense result.
        return (_combine if isinstance(other, NDArray) else arithmetic)(operation, other, self)

    return [
        lambda self, other: arithmetic(operation, self, other),
        reflected,
        lambda self, other: arithmetic(operation, self, other).copyto(self),
    ]


class BaseSparseNDArray(NDArray):
    """What the two sparse formats share. `data` and the indices are copies, as in MXNet."""

    __slots__ = ("_cell",)
    _cell: list[Compressed | Spread]
    """Holds the parts, which a write replaces. `detach` shares it."""

    @property
    def _contents(self) -> Compressed | Spread:
        return self._cell[0]

    @property
    def _parts(self) -> Compressed:
        contents = self._contents
        return contents.parts() if isinstance(contents, Spread) else contents

    @_parts.setter
    def _parts(self, parts: Compressed) -> None:
        if isinstance(contents := self._contents, Spread):
            contents.assign(parts)
        else:
            self._cell[0] = parts

    @property
    def _array(self) -> Array:  # type: ignore[override]
        """How all code that knows only dense arrays reads this one. It may be a copy."""
        contents = self._contents
        if isinstance(contents, Spread):
            return contents.array
        return contents.to_dense().on(self._context._device)

    def _to_write(self) -> Array:
        """From now on the contents are one dense array, whose writes and its own are the same."""
        if isinstance(parts := self._contents, Compressed):
            self._cell[0] = Spread(parts.stype, self._array, parts.ordered().keys)
        return self._array

    def _view(self, shape: tuple[int, ...]) -> NDArray:
        return _wrap(self._array.view(shape), self._context, writable=False)

    def _reshaped(self, shape: tuple[int, ...]) -> NDArray:
        """A sparse gradient stays so on its way through copies."""
        return self.copy() if shape == self.shape else super()._reshaped(shape)

    def _copy_in(self, source: Array) -> None:
        if isinstance(self._contents, Spread):
            self._array.assign(source)
        else:
            self._overwrite(source.read())

    def _overwrite(self, values: Tensor) -> None:
        converted = convert(values, self._contents.dtype)
        self._parts = Compressed.from_dense(self.stype, converted)

    def _copy_of(self, part: Tensor) -> NDArray:
        return _wrap(Array.from_numpy(part, self._context._device), self._context)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._contents.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> type[np.generic]:
        scalar_type: type[np.generic] = self._contents.dtype.type
        return scalar_type

    @property
    def stype(self) -> str:
        return self._contents.stype

    @property
    def data(self) -> NDArray:
        """The stored elements, or rows."""
        return self._copy_of(self._parts.values)

    @property
    def indices(self) -> NDArray:
        """The column of each stored element, or the number of each stored row."""
        return self._copy_of(self._parts.indices)

    @property
    def _num_aux(self) -> int:
        """How many arrays of indices it has."""
        return 2 if self.stype == CSR else 1

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self._parts
        return _unpickle, (parts.stype, parts.shape, parts.values, parts.indices, parts.indptr)

    def asnumpy(self) -> Tensor:
        """A dense copy, as a NumPy array."""
        contents = self._contents
        return (
            self._array.copy_to_numpy()
            if isinstance(contents, Spread)
            else contents.to_dense().write()
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Tensor:
        return self.tostype(DENSE).__array__(dtype, copy)

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the parts' lengths disagree or, with `full_check`, if any index is wrong."""
        self._parts.check() if full_check else self._parts.check_lengths()

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        wanted = as_dtype("float32" if dtype is None else dtype)
        if wanted == self._contents.dtype and not copy:
            return self
        return self._copied_to(_holding(self._parts.astype(wanted), self._context))

    def tostype(self, stype: str) -> NDArray:
        if stype == self.stype:
            return self.copy()
        array = self._array.copy() if isinstance(self._contents, Spread) else self._array
        dense = self._copied_to(_wrap(array, self._context))
        return dense if stype == DENSE else dense.tostype(stype)

    def copyto(self, other: NDArray | contexts._Spec) -> NDArray:
        if other is None:
            raise TypeError("copyto needs an NDArray or a context, not None")
        if not isinstance(other, NDArray):
            context = contexts._require_available(contexts._parse(other))
            return self._copied_to(_holding(self._parts, context))
        if other is self:
            return other
        if isinstance(other, type(self)) and other.shape == self.shape:
            is_recorded = mode.recording and records_write(other, (self,))
            if isinstance(self._contents, Spread) and isinstance(other._contents, Spread):
                other._copy_in(self._array)
            else:
                other._parts = self._parts.astype(other._contents.dtype)
            return self._copied_to(other) if is_recorded else other
        return super().copyto(other)

    def detach(self) -> NDArray:
        view: BaseSparseNDArray = _holding(self._contents, self._context)  # type: ignore[arg-type]
        view._cell = self._cell
        return view

    def __getitem__(self, key: Any) -> NDArray:
        """`x[:]` is `x`. Any other key reads from a dense copy."""
        return self if _is_everything(key) else super()._reshaped(self.shape)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise ValueError(f"a {self.stype} array is only assigned as a whole: x[:] = value")
        if isinstance(value, NDArray):
            value.copyto(self)
        elif isinstance(value, numeric_types) and value == 0:
            self._parts = Compressed.zeros(self.stype, self.shape, self.dtype)
        else:
            values = _host.as_numbers(value, self._contents.dtype)
            self._overwrite(np.broadcast_to(values, self.shape))

    __add__, __radd__, __iadd__ = _methods(binary.ADD)
    __sub__, __rsub__, __isub__ = _methods(binary.SUBTRACT)
    __mul__, __rmul__, __imul__ = _methods(binary.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _methods(binary.DIVIDE)
    __gt__, __ge__ = _methods(binary.GREATER)[0], _methods(binary.GREATER_EQUAL)[0]
    __lt__, __le__ = _methods(binary.LESSER)[0], _methods(binary.LESSER_EQUAL)[0]
    __eq__, __ne__ = _methods(binary.EQUAL)[0], _methods(binary.NOT_EQUAL)[0]
    __hash__ = object.__hash__

    def _apply(self, operator: str, **attributes: Any) -> NDArray:
        result: NDArray = call(operator, self, **attributes)
        return result


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse row format. Make one with `csr_matrix` or `tostype("csr")`."""

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """Row `i` has the stored elements from `indptr[i]` up to `indptr[i + 1]`."""
        assert self._parts.indptr is not None
        return self._copy_of(self._parts.indptr)

    def asscipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_matrix`."""
        return self._parts.to_scipy().copy()

    def __getitem__(self, key: Any) -> NDArray:
        """A number or a slice gives a copy of those rows, which is a CSR matrix too."""
        if isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        if isinstance(key, integer_types):
            if not -len(self) <= key < len(self):
                raise IndexError(f"there is no row {key} among {len(self)}")
            return self._rows(np.array([key % len(self)]))
        if isinstance(key, slice) and not _is_everything(key):
            return self._rows(np.arange(*key.indices(len(self))))
        return super().__getitem__(key)

    def _rows(self, rows: Tensor) -> NDArray:
        taken: NDArray = _holding(self._parts.rows(rows), self._context)
        if mode.recording:
            _linear.selected(self, taken, (rows,))
        return taken


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores some of its rows. Make one with `row_sparse_array` or `tostype`."""

    __slots__ = ()

    def retain(self, indices: NDArray) -> RowSparseNDArray:
        """A copy that stores exactly the rows `indices`."""
        return retained(self, indices)


def retained(array: NDArray, indices: Any) -> RowSparseNDArray:
    """The rows `indices` of a dense or row-sparse array."""
    rows = np.unique(convert(_host.as_numbers(indices, INT64), INT64))
    if (outside := rows[(rows < 0) | (rows >= len(array))]).size:
        raise MXNetError(f"retain: there is no row {outside[0]} among {len(array)}")
    result: RowSparseNDArray = _parts.rows_at(rows, _parts.rows_of(array, rows), len(array))
    return result


_sparse_classes.update({CSR: CSRNDArray, ROW_SPARSE: RowSparseNDArray})


def version_of(array: NDArray) -> object:
    """Of an array in any format. It equals an earlier one only if nothing was written since."""
    if isinstance(array, BaseSparseNDArray) and isinstance(array._contents, Compressed):
        return array._contents
    return array._array.storage.version


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice) and key == slice(None))


def _unpickle(*parts: Any) -> Any:
    """Saved pickles name this function."""
    return _holding(Compressed(*parts), contexts.cpu())
