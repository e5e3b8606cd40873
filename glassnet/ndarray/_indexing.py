"""Which elements an index selects, and whether they can share the array's storage."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassnet._support.semantics import semantics
from glassnet.graph.dtypes import BOOL, INT64, Tensor, convert, is_numeric
from glassnet.runtime.memory.storage import Array

from . import _host


def select(array: Array, key: Any, is_numpy: bool = False) -> Array:
    """`array[key]`: a view if the key has no arrays and picks adjacent elements, else a copy.

    As in MXNet, a single element has the shape (1,), unless shapes are NumPy's.
    """
    if not array.shape or (part := _rows(array, key)) is None:
        part = array.device.select(array, numpy_key(key, is_numpy))
    return part if part.shape or is_numpy or semantics.shape or not array.shape else part.view((1,))


def assign(array: Array, key: Any, value: Any, is_numpy: bool = False) -> None:
    """`array[key] = value`, with `value`, which is an `Array` or any numbers, broadcast."""
    source = value if isinstance(value, Array) else _host.as_numbers(value, array.dtype)
    array.device.assign(array, numpy_key(key, is_numpy), source)


def numpy_key(key: Any, is_numpy: bool = False) -> tuple[Any, ...]:
    """An index that means to NumPy what `key` means to MXNet, and never gives a NumPy scalar.

    Only to an `mx.np` array are truth values a mask.
    """
    items = tuple(
        map(_item_or_mask if is_numpy else _item, key if isinstance(key, tuple) else [key])
    )
    return items if id(...) in map(id, items) else (*items, ...)  # `==` would compare arrays


def _rows(array: Array, key: Any) -> Array | None:
    """The view for the commonest keys, one row or a run of rows, without going through NumPy."""
    count, row = array.shape[0], array.shape[1:]
    if type(key) is int and -count <= key < count:
        return array.view(row, key % count * math.prod(row))
    if type(key) is slice and key.step is None:
        start, stop, _ = key.indices(count)
        return array.view((max(stop - start, 0), *row), start * math.prod(row))
    return None


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, (int, np.integer)):
        return int(item)
    if isinstance(item, (list, tuple, range)) or hasattr(item, "shape"):
        return _positions(np.asarray(item))
    raise ValueError(f"an NDArray cannot be indexed by {item!r}, a {type(item).__name__}")


def _item_or_mask(item: Any) -> Any:
    if not (isinstance(item, (bool, list, tuple)) or hasattr(item, "shape")):
        return _item(item)
    indices = np.asarray(item)
    if indices.dtype == BOOL:
        return indices
    return _positions(indices) if indices.ndim else int(_positions(indices))


def _positions(indices: Tensor) -> Tensor:
    if indices.dtype == BOOL:
        raise ValueError(
            "a boolean index is ambiguous: NumPy takes it as a mask, but MXNet as the positions "
            "0 and 1; pass positions, such as numpy.flatnonzero(mask)"
        )
    if not is_numeric(indices.dtype):
        raise ValueError(f"an NDArray cannot be indexed by values of type {indices.dtype}")
    return convert(indices, INT64)


Key: TypeAlias = tuple[slice, ...]
Bounds: TypeAlias = Sequence[int | None]


def _slice(shape: tuple[int, ...], begin: Bounds, end: Bounds, step: Bounds) -> Key | None:
    if not len(begin) == len(end) <= len(shape) or len(step) not in (0, len(begin)) or 0 in step:
        return None
    return tuple(itertools.starmap(slice, itertools.zip_longest(begin, end, step)))


def _slice_axis(shape: tuple[int, ...], axis: int, begin: int, end: int | None) -> Key | None:
    if not -len(shape) <= axis < len(shape):
        return None
    size = shape[axis]
    start, stop = (at + size if at < 0 else at for at in (begin, size if end is None else end))
    if not 0 <= start <= stop <= size:
        return None
    return (*[slice(None)] * (axis % len(shape)), slice(start, stop))


KEYS: dict[str, Callable[..., Key | None]] = {"slice": _slice, "slice_axis": _slice_axis}
"""By operator, the index for a shape and attributes. None leaves the operator to refuse them."""
