"""The sparse subclasses of NDArray."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from glassnet import context as contexts
from glassnet._formats.compressed import CSR, DENSE, ROW_SPARSE, Compressed
from glassnet._operators import binary
from glassnet._support.errors import MXNetError
from glassnet.base import integer_types, numeric_types
from glassnet.graph.dtypes import Tensor, as_dtype, convert
from glassnet.ndarray import _host, _linear
from glassnet.runtime.memory.storage import Array

from .._functions import call
from .._tape import mode
from ..ndarray import NDArray, _combine, _holding, _sparse_classes, _wrap

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray"]


def warn_of_dense_copy() -> None:
    # Python shows a warning once for each text and place, so neither may vary.
    message = "an operation without a sparse form works on a dense copy of a sparse array"
    warnings.warn(message, stacklevel=1)


def arithmetic(operation: binary.Binary, lhs: Any, rhs: Any) -> Any:
    """`operation` through the operators, which keep a result sparse where they can."""
    if isinstance(lhs, NDArray) and isinstance(rhs, NDArray):
        return call(operation.both, lhs, rhs)
    if isinstance(lhs, NDArray) and isinstance(rhs, numeric_types):
        return call(operation.left, lhs, scalar=rhs)
    if isinstance(lhs, numeric_types) and isinstance(rhs, NDArray):
        return call(operation.right, rhs, scalar=lhs)
    if isinstance(lhs, numeric_types) and isinstance(rhs, numeric_types):
        return operation.neither(lhs, rhs)
    return _combine(operation, lhs, rhs)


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
    _cell: list[Compressed]
    """Holds the parts, which a write replaces. `detach` shares it."""

    @property
    def _parts(self) -> Compressed:
        return self._cell[0]

    @_parts.setter
    def _parts(self, parts: Compressed) -> None:
        self._cell[0] = parts

    @property
    def _array(self) -> Array:  # type: ignore[override]
        """A dense copy, which is how all code that knows only dense arrays reads this one."""
        warn_of_dense_copy()
        return self._parts.to_dense().on(self._context._device)

    def _to_write(self) -> NoReturn:
        raise MXNetError(f"a {self.stype} array cannot be written in place; use tostype('default')")

    def _view(self, shape: tuple[int, ...]) -> NDArray:
        return _wrap(self._array.view(shape), self._context, writable=False)

    def _copy_in(self, source: Array) -> None:
        self._overwrite(source.read())

    def _overwrite(self, values: Tensor) -> None:
        self._parts = Compressed.from_dense(self.stype, convert(values, self._parts.values.dtype))

    def _copy_of(self, part: Tensor) -> NDArray:
        return _wrap(Array.from_numpy(part, self._context._device), self._context)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parts.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> type[np.generic]:
        scalar_type: type[np.generic] = self._parts.values.dtype.type
        return scalar_type

    @property
    def stype(self) -> str:
        return self._parts.stype

    @property
    def data(self) -> NDArray:
        """The stored elements, or rows."""
        return self._copy_of(self._parts.values)

    @property
    def indices(self) -> NDArray:
        """The column of each stored element, or the number of each stored row."""
        return self._copy_of(self._parts.indices)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self._parts
        return _unpickle, (parts.stype, parts.shape, parts.values, parts.indices, parts.indptr)

    def asnumpy(self) -> Tensor:
        """A dense copy, as a NumPy array."""
        return self._parts.to_dense().write()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Tensor:
        return self.tostype(DENSE).__array__(dtype, copy)

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the parts' lengths disagree or, with `full_check`, if any index is wrong."""
        self._parts.check() if full_check else self._parts.check_lengths()

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        wanted, parts = as_dtype("float32" if dtype is None else dtype), self._parts
        if wanted == parts.values.dtype and not copy:
            return self
        converted = parts.with_values(convert(parts.values, wanted))
        return self._copied_to(_holding(converted, self._context))

    def tostype(self, stype: str) -> NDArray:
        if stype == self.stype:
            return self.copy()
        array = self._parts.to_dense().on(self._context._device)
        dense = self._copied_to(_wrap(array, self._context))
        return dense if stype == DENSE else dense.tostype(stype)

    def copyto(self, other: NDArray | contexts._Spec) -> NDArray:
        if other is None:
            raise TypeError("copyto needs an NDArray or a context, not None")
        if not isinstance(other, NDArray):
            context = contexts._require_available(contexts._parse(other))
            return self._copied_to(_holding(self._parts, context))
        if isinstance(other, type(self)) and other.shape == self.shape and not mode.recording:
            other._parts = self._parts.with_values(
                convert(self._parts.values, np.dtype(other.dtype))
            )
            return other
        return self.tostype(DENSE).copyto(other)

    def detach(self) -> NDArray:
        view: BaseSparseNDArray = _holding(self._parts, self._context)
        view._cell = self._cell
        return view

    def __getitem__(self, key: Any) -> NDArray:
        """`x[:]` is `x`. Any other key reads from a dense copy."""
        return self if _is_everything(key) else self._reshaped(self.shape)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_everything(key):
            raise ValueError(f"a {self.stype} array is only assigned as a whole: x[:] = value")
        if isinstance(value, NDArray):
            value.copyto(self)
        elif isinstance(value, numeric_types) and value == 0:
            self._parts = Compressed.zeros(self.stype, self.shape, self.dtype)
        else:
            values = _host.as_numbers(value, self._parts.values.dtype)
            self._overwrite(np.broadcast_to(values, self.shape))

    __add__, __radd__, __iadd__ = _methods(binary.ADD)
    __sub__, __rsub__, __isub__ = _methods(binary.SUBTRACT)
    __mul__, __rmul__, __imul__ = _methods(binary.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _methods(binary.DIVIDE)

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
        wanted = convert(_host.as_numbers(indices, self._parts.indices.dtype), np.dtype(np.int64))
        rows = np.unique(wanted)
        if (outside := rows[(rows < 0) | (rows >= len(self))]).size:
            raise MXNetError(f"retain: there is no row {outside[0]} among {len(self)}")
        parts = Compressed.from_keys(self.stype, self.shape, rows, self._parts.at(rows))
        retained: RowSparseNDArray = _holding(parts, self._context)
        return retained


_sparse_classes.update({CSR: CSRNDArray, ROW_SPARSE: RowSparseNDArray})


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice) and key == slice(None))


def _unpickle(*parts: Any) -> Any:
    """Saved pickles name this function."""
    return _holding(Compressed(*parts), contexts.cpu())
