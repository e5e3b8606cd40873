"""Hands the parts of sparse arrays to compiled code, and takes results back, without copies."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet._formats.compressed import CSR, ROW_SPARSE, Compressed
from glassnet.context import Context
from glassnet.graph.dtypes import UINT8, Tensor, convert
from glassnet.graph.network.expansion import Part
from glassnet.runtime.memory.devices import HOST, LARGE_COPY, Device
from glassnet.runtime.memory.storage import Array, BorrowedStorage

from .. import _eager
from .._functions import call
from .._tape import Linear, is_tracked, mode
from ..ndarray import NDArray, _holding, _wrap


def lent(values: Tensor, device: Device) -> Array:
    """An array that is only to be read, with elements that never change."""
    if device is not HOST or values.nbytes < LARGE_COPY or not values.flags.c_contiguous:
        return Array.from_numpy(values, device)
    block = values.reshape(-1).view(UINT8)
    storage = BorrowedStorage(block, block.ctypes.data, block.nbytes, HOST, is_read_only=True)
    return Array(values.shape, values.dtype, storage)


def lifted(values: Tensor, context: Context) -> NDArray:
    return _wrap(lent(values, context._device), context, writable=False)


def part_of(parts: Compressed, part: Part, device: Device) -> Array:
    """What the operators on parts take. Every index in it is in range."""
    own = parts.ordered()
    match part:
        case "extent":
            return Array((*own.shape, 0), UINT8, device=device)
        case "values":
            return lent(own.values, device)
        case "rows":
            return lent(own.entry_rows, device)
        case "columns":
            return lent(own.indices, device)
    return lent(own.distinct_indices[part == "slots"], device)


def operands(parts: Compressed, context: Context, *names: Part) -> list[NDArray]:
    """The parts of these names, or else all but the values."""
    every: tuple[Part, ...] = ("extent", "rows", "columns")
    wanted = names or every[: 2 + (parts.stype == CSR)]
    return [_wrap(part_of(parts, name, context._device), context, False) for name in wanted]


def aligned(dense: NDArray, parts: Compressed, exact: bool = True) -> NDArray:
    """The elements of `dense` where `parts` stores its own."""
    indices = operands(parts, dense.context)
    found: NDArray = call("_parts_aligned", dense, *indices, stype=parts.stype, exact=exact)
    return found


def holding(values: NDArray, pattern: Compressed, shape: tuple[int, ...] | None = None) -> Any:
    """A sparse array that takes over `values`, and stores them where `pattern` stores its own."""
    own = pattern.ordered()
    parts = own.with_values(values._array.read(), shape)
    result = _holding(parts, values.context)
    if mode.recording and is_tracked(values):
        Linear(values, result, lambda gradient: aligned(gradient.tostype("default"), parts))
    return result


def rows_at(rows: Tensor, values: NDArray, length: int) -> Any:
    """A row-sparse array of `length` rows that takes over `values` as the ascending `rows`."""
    shape = (length, *values.shape[1:])
    parts = Compressed.from_keys(ROW_SPARSE, shape, rows, values._array.read())
    result = _holding(parts, values.context)
    if mode.recording and is_tracked(values):
        Linear(values, result, lambda gradient: rows_of(gradient, rows))
    return result


def rows_of(array: Any, rows: Tensor) -> NDArray:
    """A dense copy of the ascending `rows`, at a cost that the others do not add to."""
    context, length = array.context, len(array)
    if array.stype == ROW_SPARSE and isinstance(array._contents, Compressed):
        taken = Array.from_numpy(array._parts.at(rows), context._device)
    else:
        taken = context._device.take_rows(array._array, rows)
    result = _wrap(taken, context)
    if mode.recording and is_tracked(array):
        Linear(array, result, lambda gradient: rows_at(rows, gradient.tostype("default"), length))
    return result


def put_rows(array: NDArray, rows: Tensor, values: NDArray) -> None:
    array.context._device.put_rows(array._to_write(), rows, values._array)


def summed_rows(like: Array, numbers: Array, rows: Array, context: Context) -> Any:
    """The row-sparse gradient of the table `like`, from one row for each time it was looked up."""
    distinct = numbers.read()
    if not (distinct[1:] > distinct[:-1]).all():
        distinct, slots = np.unique(distinct, return_inverse=True)
        extent = Array((len(distinct), *rows.shape[1:], 0), UINT8, device=rows.device)
        rows = _eager.run("_parts_dense", rows, extent, lent(slots, rows.device), stype=ROW_SPARSE)
    values = rows.read() if rows.dtype == like.dtype else convert(rows.read(), like.dtype)
    return _holding(Compressed.from_keys(ROW_SPARSE, like.shape, distinct, values), context)
