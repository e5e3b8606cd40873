"""NumPy's indexing for arrays on a GPU. The host works out addresses, and never sees an element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from glassnet.codegen.cuda import maps
from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.steps import Launch
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.graph.analyses.layout import row_major
from glassnet.graph.dtypes import FLOAT32, INT64, DType, Tensor, is_half
from glassnet.runtime import settings
from glassnet.runtime.gpu.driver import KernelLaunch
from glassnet.runtime.memory.devices import Key
from glassnet.runtime.memory.storage import Array

if TYPE_CHECKING:
    from glassnet.runtime.gpu.device import Gpu

_NOWHERE = np.empty(1, np.dtype([]))  # its elements have no bytes, so any strides are safe


def select(array: Array, key: Key, always_copy: bool = False) -> Array:
    if _has_arrays(key):
        positions = Array.from_numpy(_positions(array.shape, key), array.device)
        kernel = _Kernel(positions.shape)
        index = kernel.load(positions, _layout(positions.shape))
        flat = kernel.place(array, _layout((math.prod(array.shape),)))
        term = kernel.draft.add(kernel.draft.indexed("gather", array.dtype, flat, (index,)))
    else:
        part = _layout(array.shape)[key]
        is_adjacent = Strided(None, 0, part.shape, part.strides).is_row_major
        if is_adjacent and part.size and not always_copy:
            return array.view(part.shape, _offset(part))
        kernel = _Kernel(part.shape)
        term = kernel.load(array, part)
    result = Array(kernel.shape, array.dtype, device=array.device)
    kernel.store(term, result, _layout(result.shape))
    return result


def assign(target: Array, key: Key, source: Array, add: bool = False) -> None:
    source = source.copy() if source.overlaps(target) else source.on(target.device)
    if not (add or _has_arrays(key)):
        part = _layout(target.shape)[key]
        kernel = _Kernel(part.shape)
        kernel.store(kernel.load(source, _spread(source, part.shape), target.dtype), target, part)
        return
    if add and is_half(target.dtype):  # which kernels only store
        wide = Array(target.shape, FLOAT32, device=target.device)
        assign(wide, (...,), target)
        assign(wide, key, source, add=True)
        assign(target, (...,), wide)
        return
    positions = _positions(target.shape, key)
    spread = _spread(source, positions.shape)
    if not add and len(kept := _last_of_each(positions)) < positions.size:
        whole = Array(positions.shape, source.dtype, device=source.device)
        assign(whole, (...,), source)
        source, positions = select(whole.view((positions.size,)), (kept, ...)), positions.flat[kept]
        spread = _layout(positions.shape)
    is_unique = not add or len(_last_of_each(positions)) == positions.size
    kernel, indices = _Kernel(positions.shape), Array.from_numpy(positions, target.device)
    index = kernel.load(indices, _layout(indices.shape))
    value = kernel.load(source, spread, target.dtype)
    flat = kernel.place(target, _layout((math.prod(target.shape),)))
    draft = kernel.draft
    if add and is_unique:
        old = draft.add(draft.indexed("gather", target.dtype, flat, (index,)))
        value = draft.add(Term("add", target.dtype, (old, value)))
    draft.scatter(value, flat, (index,))
    combination = (
        "replace" if is_unique else maps.combination(draft.terms[-1], settings.is_deterministic())
    )
    kernel.run(maps.scatter_launch(draft, combination), target)


def _has_arrays(key: Key) -> bool:
    return any(isinstance(item, np.ndarray) for item in key)


def _layout(shape: tuple[int, ...]) -> Tensor:
    """A stand-in for a row-major array, whose views tell strides and offsets in elements."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return np.lib.stride_tricks.as_strided(_NOWHERE, shape, strides, writeable=False)


def _offset(view: Tensor) -> int:
    return int(view.ctypes.data - _NOWHERE.ctypes.data)


def _spread(source: Array, shape: tuple[int, ...]) -> Tensor:
    own = source.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    try:
        return np.broadcast_to(_layout(own), shape)
    except ValueError:
        message = f"could not broadcast input array from shape {source.shape} into shape {shape}"
        raise ValueError(message) from None


def _positions(shape: tuple[int, ...], key: Key) -> Tensor:
    """The flat position of each element that `key` picks. NumPy checks the bounds."""
    positions = np.broadcast_to(INT64.type(0), shape)[key]
    for length, numbers in zip(shape, np.indices(shape, INT64, sparse=True)):
        positions = positions * length + np.broadcast_to(numbers, shape)[key]
    return np.asarray(positions)


def _last_of_each(positions: Tensor) -> Tensor:
    """Where each distinct position comes for the last time."""
    return positions.size - 1 - np.unique(positions.ravel()[::-1], return_index=True)[1]


class _Kernel:
    """One launch of a template, outside any plan."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.draft = shape, Draft(shape)
        self._addresses: dict[Buffer, int] = {}

    def place(self, array: Array, view: Tensor) -> Strided:
        buffer = Buffer(array.dtype, math.prod(array.shape), Lifetime.GIVEN)
        self._addresses[buffer] = array.address
        return Strided(buffer, _offset(view), view.shape, view.strides)

    def load(self, array: Array, view: Tensor, dtype: DType | None = None) -> int:
        term = self.draft.load(self.place(array, view), array.dtype)
        if dtype is None or dtype == array.dtype:
            return term
        return self.draft.add(Term("cast", dtype, (term,)))

    def store(self, term: int, target: Array, view: Tensor) -> None:
        self.draft.store(term, self.place(target, view))
        self.run(maps.map_launch(self.draft, row_major(self.shape)), target)

    def run(self, launch: Launch, target: Array) -> None:
        gpu, addresses = cast("Gpu", target.device), self._addresses
        assert isinstance(launch.items, int)
        target.storage.touch()
        if 0 not in self.shape:
            arguments: Any = [
                addresses[a] if isinstance(a, Buffer) else a for a in launch.arguments
            ]
            gpu.launch([KernelLaunch(gpu.load(launch.kernel), launch.items, arguments)])
