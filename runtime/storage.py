"""Memory that knows when it was written, and the arrays that live in it."""

from __future__ import annotations

import ctypes
import itertools
import math

import numpy as np

from glassnet.graph.dtypes import UINT8, DType, Tensor
from glassnet.graph.errors import MXNetError

ALIGNMENT = 64

_versions = itertools.count()
_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


class Storage:
    """A block of memory that starts on a cache line.

    No two states of any two blocks share a `version`, so a result that was computed from some
    blocks is still valid exactly when their versions are the same as then.
    """

    __slots__ = ("_block", "_start", "address", "nbytes", "version")

    def __init__(self, nbytes: int) -> None:
        try:
            self._block = np.empty(nbytes + ALIGNMENT, UINT8)
        except (MemoryError, ValueError, OverflowError):
            raise MXNetError(f"cannot allocate {nbytes:,} bytes") from None
        address = _address_of(_first_byte(self._block.data))
        self._start = -address % ALIGNMENT
        self.address, self.nbytes = address + self._start, nbytes
        self.version = next(_versions)

    def touch(self) -> None:
        """Note that the contents change."""
        self.version = next(_versions)

    def numpy(self, shape: tuple[int, ...], dtype: DType, offset: int = 0) -> Tensor:
        return np.ndarray(shape, dtype, self._block, self._start + offset)


class Array:
    """A dense row-major array, `offset` bytes into a storage."""

    __slots__ = ("address", "dtype", "nbytes", "offset", "shape", "storage")

    def __init__(
        self, shape: tuple[int, ...], dtype: DType, storage: Storage | None = None, offset: int = 0
    ) -> None:
        """Without a `storage` the array gets a new, uninitialised one."""
        if shape and min(shape) < 0:
            raise MXNetError(f"the shape {shape} has a negative size")
        self.shape, self.dtype, self.offset = shape, dtype, offset
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.storage = storage or Storage(self.nbytes)
        if offset < 0 or offset + self.nbytes > self.storage.nbytes:
            raise MXNetError(f"an array of shape {shape} does not fit in its storage")
        self.address = self.storage.address + offset

    @staticmethod
    def from_numpy(source: Tensor) -> Array:
        """A copy of `source`, whose dtype must be a supported one."""
        array = Array(source.shape, source.dtype)
        array.storage.numpy(source.shape, source.dtype)[...] = source
        return array

    def read(self) -> Tensor:
        """The elements, as a read-only NumPy view."""
        view = self.storage.numpy(self.shape, self.dtype, self.offset)
        view.flags.writeable = False
        return view

    def write(self) -> Tensor:
        """The elements, as a NumPy view to be written at once. Keeping it hides later writes."""
        self.storage.touch()
        return self.storage.numpy(self.shape, self.dtype, self.offset)

    def copy_to_numpy(self) -> Tensor:
        return self.storage.numpy(self.shape, self.dtype, self.offset).copy()

    def copy_from(self, source: Array) -> None:
        """Overwrite this array with one of the same shape and dtype, which may overlap it."""
        self.storage.touch()
        ctypes.memmove(self.address, source.address, min(self.nbytes, source.nbytes))

    def view(self, shape: tuple[int, ...], first: int = 0) -> Array:
        """An array that shares this one's elements, from the flat position `first` on."""
        return Array(shape, self.dtype, self.storage, self.offset + first * self.dtype.itemsize)

    def overlaps(self, other: Array) -> bool:
        return (
            self.address < other.address + other.nbytes
            and other.address < self.address + self.nbytes
        )
