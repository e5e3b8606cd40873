"""DLPack for emulated devices: NumPy's capsules, on addresses that NumPy never follows."""

import ctypes
from types import SimpleNamespace

import numpy as np

from emulation import memory
from glassnet.ndarray._sharing import _DEVICE_OFFSETS, _Exporter, _is_capsule_named

_CPU, _CUDA = 1, 2
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _placed(capsule, kind, number):
    for name, offset in _DEVICE_OFFSETS.items():
        if _is_capsule_named(capsule, name):
            (ctypes.c_int32 * 2).from_address(_contents(capsule, name) + offset)[:] = kind, number
    return capsule


class Shared:
    """Stands in for `cupy.ndarray`."""

    kind = _CUDA

    def __init__(self, shape, dtype, memptr):
        address, owner = memptr
        layout = {"version": 3, "typestr": dtype.str, "shape": shape, "data": (address, False)}
        self._view = view = np.asarray(SimpleNamespace(__array_interface__=layout, owner=owner))
        self.shape, self.dtype, self.nbytes, self.flags = shape, dtype, view.nbytes, view.flags
        self.data = SimpleNamespace(ptr=address)

    def __dlpack_device__(self):
        return self.kind, memory.split(self.data.ptr)[0]

    def __dlpack__(self, *, stream=None, max_version=None):
        return _placed(self._view.__dlpack__(max_version=max_version), *self.__dlpack_device__())

    def fill(self, value):
        on_host = memory.split(self.data.ptr)[1], self
        Shared(self.shape, self.dtype, on_host)._view.fill(value)


def from_dlpack(array):
    capsule = _placed(array.__dlpack__() if hasattr(array, "__dlpack__") else array, _CPU, 0)
    view = np.from_dlpack(_Exporter(capsule))
    return Shared(view.shape, view.dtype, (view.ctypes.data, view))
