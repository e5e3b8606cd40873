"""Memory that knows when it was written, and the arrays that live in it."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np

from glassnet._support import forking
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import DType, Tensor
from glassnet.runtime.memory.devices import HOST, LARGE_COPY, Device

_versions = itertools.count()
sharing = forking.lock()
latest_watched_change = next(_versions)
"""Is new whenever a storage that `is_watched` has been written, moved or lent."""
allocation_listeners: list[Callable[[Storage], None]] = []
"""Each is shown every storage that has just got a block of its own."""


class Listener(Protocol):
    def before_write(self) -> None: ...


class Storage:
    """A block of a device's memory that starts on a cache line.

    Storages with the same contents may share a block until one is written. So whoever writes calls
    `make_writable` before reading `address`, and `touch` afterwards.

    Attributes:
        block: owns the memory. Whoever works at `address` without the GIL holds on to it, because
            another thread may make the storage move.
        last_write: changes with each write of glassnet's own, and so proves that there was one.
    """

    # Every eager call makes a storage, and most never need values of their own for these.
    is_borrowed = is_read_only = is_shared = is_watched = _is_sealed = False
    _loans = 0
    _listeners: set[weakref.ref[Listener]] | None = None

    def __init__(
        self, nbytes: int, device: Device = HOST, memory: tuple[Any, int] | None = None
    ) -> None:
        """`memory` is a block and an address such as `device` allocates, in place of new ones."""
        self.block, self.address = memory or device.allocate(nbytes)
        self.nbytes, self.device = nbytes, device
        self._version = self.last_write = next(_versions)
        if allocation_listeners and not memory:
            self._announce_block()

    def part(self, offset: int, nbytes: int) -> Storage:
        """Some of this host memory, as a storage of its own. The whole is not to be used again."""
        return Storage(nbytes, self.device, (self.block[offset:][:nbytes], self.address + offset))

    @property
    def version(self) -> int:
        """No two states of any two blocks share one, so a result is valid while this is unchanged.

        While another library can write to the block, it is new every time.
        """
        return next(_versions) if self._loans else self._version

    @property
    def identity(self) -> Hashable:
        """Living storages with the same one have the same contents."""
        return id(self)

    @property
    def is_lent(self) -> bool:
        return self._loans > 0

    def touch(self) -> None:
        """Note that the contents change."""
        self._version = self.last_write = next(_versions)
        if self.is_watched:
            _tell_watchers()

    def seal(self) -> None:
        """Note that the contents are complete. Until the next write, `share` may use them."""
        self._is_sealed = self.device is HOST

    def share(self, source: Storage) -> bool:
        """Take over the contents of `source`, which is as large, if that is sealed."""
        if self._listeners:
            self._announce_write(self._listeners)
        with sharing:
            if self._loans or not source._is_sealed or self.device is not HOST:
                return False
            self._move_to(source.block, source.address)
            self._is_sealed = self.is_shared = source.is_shared = True
        self.touch()
        return True

    def twin(self) -> Storage | None:
        """A new storage with these contents, if there is a better way to make one than to copy."""
        return None

    def _move_to(self, block: Any, address: int) -> None:
        self.block, self.address = block, address

    def make_writable(self) -> None:
        """Move to a block of its own, if the present one has ever been shared."""
        if self._listeners:
            self._announce_write(self._listeners)
        if self._is_sealed:
            self._unseal()
        elif self.is_read_only:
            raise MXNetError("this would write to memory that another library shares as read-only")

    def announce_to(self, listener: Listener) -> None:
        """Tell `listener` of the next write before it happens, if it lives that long."""
        listeners = vars(self).setdefault("_listeners", set())
        listeners.add(weakref.ref(listener, listeners.discard))

    @staticmethod
    def _announce_write(listeners: set[weakref.ref[Listener]]) -> None:
        for reference in listeners.copy():
            if (listener := reference()) is not None:
                listener.before_write()
            listeners.discard(reference)

    def _announce_block(self) -> None:
        for listen in allocation_listeners:
            listen(self)

    def _unseal(self) -> None:
        with sharing:
            if has_moved := self.is_shared:
                block, address = HOST.allocate(self.nbytes)
                HOST.copy(address, HOST, self.address, self.nbytes)
                self._move_to(block, address)
                if self.is_watched:
                    _tell_watchers()
            self._is_sealed = self.is_shared = False
        if has_moved:
            self._announce_block()

    def lend(self, holder: object) -> None:
        """Note that the contents may change unannounced for as long as `holder` lives."""
        self._loans += 1
        _tell_watchers()
        weakref.finalize(holder, self._take_back)

    def _take_back(self) -> None:
        self._version = next(_versions)
        self._loans -= 1

    def numpy(self, shape: tuple[int, ...], dtype: DType, offset: int = 0) -> Tensor:
        if self.device is not HOST:
            raise MXNetError(f"this needs an array on the cpu, not one on {self.device}")
        return np.ndarray(shape, dtype, self.block, offset)


def _tell_watchers() -> None:
    global latest_watched_change
    latest_watched_change = next(_versions)


class BorrowedStorage(Storage):
    """Another library's memory. It may overlap any storage, and is only aligned to its elements."""

    is_borrowed = True

    def __init__(
        self, block: Any, address: int, nbytes: int, device: Device, is_read_only: bool
    ) -> None:
        """`block` keeps the memory alive, and is of the kind that `device` allocates."""
        super().__init__(nbytes, device, (block, address))
        self.is_read_only, self._loans = is_read_only, 1


class Array:
    """A dense row-major array, `offset` bytes into a storage."""

    __slots__ = ("device", "dtype", "nbytes", "offset", "shape", "storage")

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        storage: Storage | None = None,
        offset: int = 0,
        device: Device = HOST,
    ) -> None:
        """Without a `storage` the array gets a new, uninitialised one on `device`."""
        self.shape, self.dtype, self.offset = shape, dtype, offset
        self.nbytes = nbytes = math.prod(shape) * dtype.itemsize
        if shape and min(shape) < 0:
            raise MXNetError(f"the shape {shape} has a negative size")
        if storage is None:
            self.storage, self.device = Storage(offset + nbytes, device), device
        elif 0 <= offset <= storage.nbytes - nbytes:
            self.storage, self.device = storage, storage.device
        else:
            raise MXNetError(f"an array of shape {shape} does not fit in its storage")

    @property
    def address(self) -> int:
        return self.storage.address + self.offset

    def pinned(self) -> tuple[object, int]:
        """The present block, and an address that is valid for as long as that is held."""
        storage = self.storage
        return storage.block, storage.address + self.offset

    @staticmethod
    def from_numpy(source: Tensor, device: Device = HOST) -> Array:
        """A copy of `source`, whose dtype must be a supported one."""
        array = Array(source.shape, source.dtype, None, 0, device)
        if device is HOST and (array.nbytes < LARGE_COPY or not source.flags.c_contiguous):
            np.ndarray(array.shape, array.dtype, array.storage.block)[...] = source
        else:
            device.upload(array.address, source)
        array.storage.seal()
        return array

    def like(self) -> Array:
        """An uninitialised array of the same type on the same device."""
        return Array(self.shape, self.dtype, None, 0, self.device)

    def read(self) -> Tensor:
        """The elements, read-only: a NumPy view on the host, and a copy from any other device."""
        if self.device is HOST:
            values = self.storage.numpy(self.shape, self.dtype, self.offset)
        else:
            values = self.copy_to_numpy()
        values.flags.writeable = False
        return values

    def write(self) -> Tensor:
        """A host array that nothing else uses yet, as a NumPy view to be written at once."""
        self.storage.make_writable()
        self.storage.touch()
        return self.storage.numpy(self.shape, self.dtype, self.offset)

    def change(self, action: Callable[[Tensor], object]) -> None:
        """Have `action` write to a view of a host array, which other threads may be using."""
        try:
            action(self.write())
        finally:
            self.storage.touch()  # whatever they have derived from it meanwhile is out of date

    def assign(self, source: Array | Tensor) -> Array:
        """Set every element from `source`, broadcast and cast, and return this array."""
        self.device.assign(self, (...,), source)
        return self

    def fill(self, value: int) -> Array:
        return self.assign(np.array(value, self.dtype))

    def copy_to_numpy(self) -> Tensor:
        if self.device is HOST and self.nbytes < LARGE_COPY:
            return np.ndarray(self.shape, self.dtype, self.storage.block, self.offset).copy()
        values, (_held, address) = np.empty(self.shape, self.dtype), self.pinned()
        self.device.download(address, values)
        return values

    def copy_from(self, source: Array) -> None:
        """Overwrite this array with one of the same type, on any device, which may overlap it."""
        device, nbytes = self.device, min(self.nbytes, source.nbytes)
        if device is not HOST and self.overlaps(source):
            source = source.copy()
        self.storage.make_writable()
        (_held, address), (_also_held, source_address) = self.pinned(), source.pinned()
        try:
            if (device is HOST) == (source.device is HOST):
                device.copy(address, source.device, source_address, nbytes)
            elif device is HOST:
                source.device.download(source_address, self.write())
            else:
                device.upload(address, source.read())
        finally:
            self.storage.touch()

    def take_from(self, source: Array) -> None:
        """Like `copy_from`, but it may put off the copying until one of the two is written."""
        is_whole = self.nbytes == self.storage.nbytes == source.nbytes == source.storage.nbytes
        if not (is_whole and self.storage.share(source.storage)):
            self.copy_from(source)

    def copy(self, device: Device | None = None) -> Array:
        """A new array with these elements, on `device` or else beside this one."""
        if device in (None, self.device) and (twin := self._twin()):
            return Array(self.shape, self.dtype, twin)
        array = Array(self.shape, self.dtype, None, 0, device or self.device)
        array.copy_from(self)
        return array

    def adopt(self, source: Array) -> None:
        """`take_from`, for a whole storage of which no other view exists."""
        if self.device is source.device and (twin := source._twin()):
            self.storage = twin
        else:
            self.take_from(source)

    def _twin(self) -> Storage | None:
        return self.storage.twin() if self.nbytes == self.storage.nbytes else None

    def on(self, device: Device) -> Array:
        """This array if it is on `device`, or else a copy there."""
        return self if self.device is device else self.copy(device)

    def view(self, shape: tuple[int, ...], first: int = 0) -> Array:
        """An array that shares this one's elements, from the flat position `first` on."""
        return Array(shape, self.dtype, self.storage, self.offset + first * self.dtype.itemsize)

    def overlaps(self, other: Array) -> bool:
        """All devices share one address space, so arrays on two of them never do."""
        return (
            self.address < other.address + other.nbytes
            and other.address < self.address + self.nbytes
        )
