"""The interface through which everything else sees a device, and the host as one."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.codegen.target import ALIGNMENT
from glassnet.graph.dtypes import UINT8, Tensor
from glassnet.runtime.memory import capacity
from glassnet.runtime.memory.gate import Gate

LARGE_COPY = 2**20
"""From so many bytes on, a copy is worth waking the other threads for."""

_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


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
    def synchronize(self) -> None:
        """Wait until the queue is empty."""

    @abstractmethod
    def release(self) -> None:
        """Give freed memory back to the system."""


class Host(Device):
    """The CPU, which has no queue: every call finishes its own work."""

    copy_in_threads: Callable[[int, int, int], None] | None = None
    """Is set once there is a pool. A copy alone is no reason to load LLVM and start one."""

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

    def synchronize(self) -> None:
        return

    def release(self) -> None:
        return


HOST = Host()
