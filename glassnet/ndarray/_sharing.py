"""Arrays that share their memory with another library, through DLPack or as NumPy arrays.

NumPy makes and reads the capsules, or CuPy those of a GPU. Whether an array may be written is
decided here, because versions of NumPy differ on that.
"""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from glassnet import context as contexts
from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor, as_dtype
from glassnet.ndarray._creation import adopted
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.lending import CPU, CUDA, MANAGED, PINNED
from glassnet.runtime.memory.storage import Array, BorrowedStorage

from ._host import as_shape
from .ndarray import NDArray, _wrap

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]

_READS_VERSIONED = np.lib.NumpyVersion(np.__version__) >= "2.2.5"
"""Whether NumPy tells if a capsule of the newer form is read-only."""

_is_capsule_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
"""Where a `DLDevice` stands in each form of capsule."""
_FLAGS_OFFSET, _READ_ONLY = 24, 1
"""Where the newer form has its flags, and one of those."""


def from_numpy(ndarray: Tensor, zero_copy: bool = True) -> NDArray:
    """An array with the dtype and the very memory of a NumPy array, or else with a copy of it."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}")
    made: NDArray = _borrowed(ndarray, ndarray.flags.writeable) if zero_copy else adopted(ndarray)
    return made


def from_dlpack(dlpack: Any) -> NDArray:
    """An array on the memory of a DLPack capsule, or of an object such as a PyTorch tensor."""
    if isinstance(dlpack, np.ndarray):
        return from_numpy(dlpack)
    try:
        kind, number = _place_of(dlpack)
        if kind in (CUDA, MANAGED):
            return _borrowed_from_gpu(dlpack, number)
        if kind not in (CPU, PINNED):
            raise ArgumentError(f"it is on a kind of device, number {kind}, that is not supported")
        capsule = _capsule_of(dlpack) if hasattr(dlpack, "__dlpack__") else dlpack
        # The first form of capsule has no way to say that it is read-only.
        is_plain = _is_capsule_named(capsule, b"dltensor")
        exporter: Any = _Exporter(capsule)
        values = np.from_dlpack(exporter)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot share this {type(dlpack).__name__}: {error}") from None
    return _borrowed(values, bool(is_plain) or values.flags.writeable)


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule on the memory of `data`, whose user promises not to write to it."""
    return _checked(data).to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """A DLPack capsule on the memory of `data`. What is written through it is seen here."""
    return _checked(data).to_dlpack_for_write()


class _Exporter:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> object:
        return self._capsule


def _place_of(source: Any) -> tuple[int, int]:
    """The kind and the number of the device that an object's or a capsule's memory is on."""
    if hasattr(source, "__dlpack__"):
        kind, number = source.__dlpack_device__()
        return kind, number
    for name, offset in _DEVICE_OFFSETS.items():
        if _is_capsule_named(source, name):
            kind, number = (ctypes.c_int32 * 2).from_address(_contents(source, name) + offset)
            return kind, number
    raise ArgumentError("it is neither an unused DLPack capsule nor has __dlpack__")


def _capsule_of(source: Any) -> object:
    if _READS_VERSIONED:
        with contextlib.suppress(TypeError):  # its library is older than this keyword
            return source.__dlpack__(max_version=(1, 0))
    return source.__dlpack__()


def _checked(data: NDArray) -> NDArray:
    if not isinstance(data, NDArray):
        raise TypeError(f"DLPack capsules are made of NDArrays, not of {type(data).__name__}")
    return data


def _borrowed_from_gpu(source: Any, number: int) -> NDArray:
    context = contexts.gpu(number)
    gpu: Any = context._device
    capsule = gpu.capsule_of(source) if hasattr(source, "__dlpack__") else source
    is_read_only = _is_read_only(capsule)
    values = gpu.adopt(capsule)
    if not values.flags.c_contiguous:
        raise ArgumentError("it is not contiguous in row-major order; copy it first")
    if values.data.ptr % values.dtype.itemsize:
        raise ArgumentError("it is not aligned; copy it first")
    storage = BorrowedStorage(values, values.data.ptr, values.nbytes, gpu, is_read_only)
    # Its library may reuse the memory in any stream, so gets it back only after the queued work.
    weakref.finalize(storage, lambda kept: gpu.synchronize(), values).atexit = False
    array = Array(as_shape(values.shape), as_dtype(values.dtype), storage)
    return _wrap(array, context, not is_read_only)


def _is_read_only(capsule: object) -> bool:
    if not _is_capsule_named(capsule, name := b"dltensor_versioned"):
        return False
    flags = ctypes.c_uint64.from_address(_contents(capsule, name) + _FLAGS_OFFSET)
    return bool(flags.value & _READ_ONLY)


def _borrowed(values: Tensor, is_writable: bool) -> NDArray:
    shape, dtype = as_shape(values.shape), as_dtype(values.dtype)
    # Kernels count on dense rows, and on no more alignment than that of one element.
    if not (values.flags.c_contiguous and values.flags.aligned):
        flaw = "aligned" if values.flags.c_contiguous else "contiguous in row-major order"
        raise ArgumentError(f"an array that is not {flaw} cannot be shared; copy it first")
    if not values.size:
        return _wrap(Array(shape, dtype), contexts.cpu(), is_writable)
    address, nbytes = values.ctypes.data, values.nbytes
    layout = {"version": 3, "typestr": "|u1", "shape": (nbytes,), "data": (address, False)}
    block = np.asarray(SimpleNamespace(__array_interface__=layout, owner=values))
    storage = BorrowedStorage(block, address, nbytes, HOST, is_read_only=not is_writable)
    return _wrap(Array(shape, dtype, storage), contexts.cpu(), is_writable)
