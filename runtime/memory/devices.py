"""The interface through which everything else sees a device, and the host as one."""

from __future__ import annotations

import contextlib
import ctypes
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support import forking
from glassnet._support.errors import MXNetError
from glassnet.codegen.target import ALIGNMENT
from glassnet.graph.dtypes import UINT8, Tensor, convert, is_real
from glassnet.runtime.memory import capacity

if TYPE_CHECKING:
    from glassnet.runtime.memory.storage import Array

Key = tuple[Any, ...]
"""A NumPy index that has an Ellipsis, and so never gives a scalar."""

LARGE_COPY = 2**20
"""From so many bytes on, a copy is worth waking the other threads for."""

MANY_ROWS = 2**14
"""From so many bytes on, scattered rows are worth a kernel that prefetches them."""

_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


class Gate:
    """Lets one thread have a device to itself, at nearly no cost to the others until it does."""

    def __init__(self) -> None:
        self._open()
        forking.register(after_in_child=self._open)

    def _open(self) -> None:
        self._lock = threading.Lock()
        self._owner: int | None = None
        self._inside: set[int] = set()  # of threads, so that Ctrl-C cannot upset a count

    def let_through(self, run: Callable[[int], int], position: int) -> int:
        """Call `run`, once no other thread has the device to itself."""
        inside, thread = self._inside, threading.get_ident()
        while True:
            try:
                inside.add(thread)
                if self._owner is None or self._owner == thread:
                    return run(position)
            finally:
                inside.discard(thread)
            with self._lock:
                pass

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        """Wait for the calls that are under way, and hold back those of other threads."""
        with self._lock:
            try:
                self._owner = threading.get_ident()
                while self._inside:
                    time.sleep(0.001)
                yield
            finally:
                self._owner = None


class Device(ABC):
    """Memory, and a queue of work on it. Calls take effect in the order in which they are made."""

    def __init__(self) -> None:
        self.gate = Gate()

    @property
    @abstractmethod
    def model(self) -> str:
        """What it has in common with exactly those devices that behave like it."""

    @abstractmethod
    def allocate(self, nbytes: int) -> tuple[Any, int]:
        """An object that owns uninitialised memory, and that memory's aligned address."""

    @abstractmethod
    def upload(self, address: int, values: Tensor) -> None:
        """Store `values` in row-major order. The caller may change them afterwards."""

    @abstractmethod
    def download(self, address: int, values: Tensor) -> None:
        """Fill the contiguous `values`."""

    @abstractmethod
    def copy(self, address: int, source: Device, source_address: int, nbytes: int) -> None:
        """Copy from a device of the same kind, which may be this one."""

    @abstractmethod
    def select(self, array: Array, key: Key, always_copy: bool = False) -> Array:
        """`array[key]`: a view if the key has no arrays and picks adjacent elements, or a copy."""

    @abstractmethod
    def assign(self, target: Array, key: Key, source: Array | Tensor, add: bool = False) -> None:
        """`target[key] = source`, broadcast and cast. With `add`, it is NumPy's `add.at`."""

    def join(self, whole: Array, parts: Sequence[Array], axis: int) -> None:
        """Fill a new array with the concatenation of others."""
        start = 0
        for part in parts:
            place = slice(start, start := start + part.shape[axis])
            self.assign(whole, (*[slice(None)] * axis, place, ...), part)

    def take_rows(self, array: Array, rows: Tensor) -> Array:
        """A copy of the `rows`, which are all in range."""
        return self.select(array, (rows, ...), always_copy=True)

    def put_rows(self, array: Array, rows: Tensor, source: Array) -> None:
        """Overwrite the `rows`, which are in range and distinct, with those of `source`."""
        self.assign(array, (rows, ...), source)

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until the queue is empty."""

    @abstractmethod
    def release(self) -> None:
        """Give freed memory back to the system."""


class Host(Device):
    """The CPU, which has no queue: every call finishes its own work."""

    copy_in_threads: Callable[[int, int, int], None] | None = None
    copy_rows: Callable[[Array, Tensor, Array, bool], None] | None = None
    """Both are set once there is a pool. A copy alone is no reason to load LLVM and start one."""

    def __repr__(self) -> str:
        return "cpu"

    @property
    def model(self) -> str:
        from llvmlite import binding as llvm

        return str(llvm.get_host_cpu_name())

    def allocate(self, nbytes: int) -> tuple[Tensor, int]:
        if is_large := nbytes >= capacity.LARGE:
            capacity.require(nbytes)
        try:
            block = np.empty(nbytes + ALIGNMENT, UINT8)
        except (MemoryError, ValueError, OverflowError):
            raise MXNetError(f"cannot allocate {nbytes:,} bytes") from None
        if is_large:
            capacity.note(block, nbytes)
        address = _address_of(_first_byte(block.data))
        start = -address % ALIGNMENT
        return block[start:], address + start

    def upload(self, address: int, values: Tensor) -> None:
        values = np.ascontiguousarray(values)
        self.copy(address, self, values.ctypes.data, values.nbytes)

    def download(self, address: int, values: Tensor) -> None:
        self.copy(values.ctypes.data, self, address, values.nbytes)

    def copy(self, address: int, source: Device, source_address: int, nbytes: int) -> None:
        if self.copy_in_threads and LARGE_COPY <= nbytes <= abs(address - source_address):
            self.copy_in_threads(address, source_address, nbytes)
        else:
            ctypes.memmove(address, source_address, nbytes)

    def select(self, array: Array, key: Key, always_copy: bool = False) -> Array:
        whole = array.read()
        part = whole[key]
        if not always_copy and part.flags.c_contiguous and np.may_share_memory(part, whole):
            offset = part.__array_interface__["data"][0] - array.address
            return array.view(part.shape, offset // array.dtype.itemsize)
        return array.from_numpy(part)

    def assign(self, target: Array, key: Key, source: Array | Tensor, add: bool = False) -> None:
        values, dtype = source if isinstance(source, np.ndarray) else source.read(), target.dtype
        if add:
            target.change(lambda view: np.add.at(view, key, values))
        elif values.dtype == dtype:
            target.change(lambda view: view.__setitem__(key, values))
        else:
            converted = values if is_real(dtype) else convert(values, dtype)
            with np.errstate(over="ignore"):
                target.change(lambda view: view.__setitem__(key, converted))

    def join(self, whole: Array, parts: Sequence[Array], axis: int) -> None:
        views = [each.storage.numpy(each.shape, each.dtype, each.offset) for each in parts]
        np.concatenate(views, axis, out=whole.write())

    def take_rows(self, array: Array, rows: Tensor) -> Array:
        taken = type(array)((len(rows), *array.shape[1:]), array.dtype)
        if self.copy_rows and taken.nbytes >= MANY_ROWS:
            self.copy_rows(array, rows, taken, False)
        else:
            array.read().take(rows, 0, taken.write(), mode="clip")  # checking would copy twice
        return taken

    def put_rows(self, array: Array, rows: Tensor, source: Array) -> None:
        if (copy_rows := self.copy_rows) and source.nbytes >= MANY_ROWS:
            source = source.copy() if source.overlaps(array) else source
            array.change(lambda _: copy_rows(array, rows, source, True))
        else:
            super().put_rows(array, rows, source)

    def synchronize(self) -> None:
        return

    def release(self) -> None:
        return


HOST = Host()
