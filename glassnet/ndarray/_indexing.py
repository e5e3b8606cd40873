"""Which elements an index selects, and whether they can share the array's storage."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from glassnet.graph.dtypes import INT64, Tensor, convert
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array

from . import _host


def select(array: Array, key: Any) -> Array:
    """`array[key]`: a view if the key has no arrays and picks adjacent elements, else a copy.

    As in MXNet, a single element has the shape (1,).
    """
    if array.shape and (rows := _rows(array, key)) is not None:
        return rows
    if array.device is HOST:
        part = _select_on_host(array, numpy_key(key))
    else:
        from glassnet.runtime.gpu import elements

        part = elements.select(array, numpy_key(key))
    return part.view((1,)) if array.shape and not part.shape else part


def _select_on_host(array: Array, key: tuple[Any, ...]) -> Array:
    whole = array.read()
    part = whole[key]
    if part.flags.c_contiguous and np.may_share_memory(part, whole):
        offset = part.__array_interface__["data"][0] - array.address
        return array.view(part.shape, offset // array.dtype.itemsize)
    return Array.from_numpy(part)


def copy_of(array: Array, key: tuple[Any, ...]) -> Array:
    """`array[key]` for a NumPy key, never as a view."""
    if array.device is HOST:
        return Array.from_numpy(array.read()[key])
    from glassnet.runtime.gpu import elements

    return elements.select(array, key, always_copy=True)


def assign(array: Array, key: Any, value: Any) -> None:
    """`array[key] = value`, with `value`, which is an `Array` or any numbers, broadcast."""
    if isinstance(value, Array):
        _host.assign_array(array, value, numpy_key(key))
    else:
        _host.assign(array, _host.as_numbers(value, array.dtype), numpy_key(key))


def add_at(array: Array, key: tuple[Any, ...], addends: Array) -> None:
    """Add into the elements that a NumPy key picks, as often as it picks each."""
    if array.device is not HOST:
        from glassnet.runtime.gpu import elements

        elements.assign(array, key, addends, add=True)
    else:
        array.change(lambda view: np.add.at(view, key, addends.read()))


def numpy_key(key: Any) -> tuple[Any, ...]:
    """An index that means to NumPy what `key` means to MXNet, and never gives a NumPy scalar."""
    items = tuple(map(_item, key if isinstance(key, tuple) else [key]))
    return items if any(item is ... for item in items) else (*items, ...)


def _rows(array: Array, key: Any) -> Array | None:
    """The view for the commonest keys, one row or a run of rows, without going through NumPy."""
    count, row = array.shape[0], array.shape[1:]
    if type(key) is int and -count <= key < count:
        return array.view(row or (1,), key % count * math.prod(row))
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


def _positions(indices: Tensor) -> Tensor:
    if indices.dtype.kind == "b":
        raise ValueError(
            "a boolean index is ambiguous: NumPy takes it as a mask, but MXNet as the positions "
            "0 and 1; pass positions, such as numpy.flatnonzero(mask)"
        )
    if indices.dtype.kind not in "iuf":
        raise ValueError(f"an NDArray cannot be indexed by values of type {indices.dtype}")
    return convert(indices, INT64)
