"""Lends arrays to other libraries, as DLPack capsules."""

from __future__ import annotations

from typing import Any

from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
"""DLPack's numbers for kinds of memory."""


class _Loan:
    def __init__(self, array: Array) -> None:
        self._array = array
        array.storage.lend(self)


def capsule_on(array: Array, is_writable: bool, **options: Any) -> Any:
    """For as long as it or what is made of it lives, anyone may write to the array."""
    if array.device is HOST:
        if not array.storage.is_borrowed:
            array.storage.make_writable()  # a view must go on showing this array and no other
        view = array.storage.numpy(array.shape, array.dtype, array.offset)
        array.storage.lend(view)
        view.flags.writeable = is_writable
        return view.__dlpack__(**options)
    if not is_writable:
        raise BufferError("a read-only array on a GPU cannot be shared; copy it first")
    gpu: Any = array.device
    return gpu.export(array.address, array.shape, array.dtype, _Loan(array), **options)
