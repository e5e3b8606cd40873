"""All that glassnet uses of llvmlite's private parts. Its import fails if one has changed."""

from __future__ import annotations

import ctypes
from typing import Any

import llvmlite
from llvmlite.binding import ffi

from glassnet._support.errors import MXNetError

try:
    LOCK = ffi.lib._lock._lock
    """The one that llvmlite holds during every call into LLVM."""
    _emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
    _machine, _module, _is_object, _error = _emit.argtypes
    _ = ffi.ObjectRef._owned
except (AttributeError, ValueError) as error:
    raise MXNetError(f"llvmlite {llvmlite.__version__} is not supported yet: {error}") from None


def keep_for_ever(reference: Any) -> None:
    """llvmlite does not free what it takes to be owned by something else."""
    reference._owned = True


def emit_object(module: Any, machine: Any) -> bytes:
    """`machine.emit_object(module)`, without `LOCK`.

    LLVM needs none between threads that share neither a context nor a target machine, and this one
    call is four fifths of a kernel's cost.
    """
    with ffi.OutputString() as error:
        if not (buffer := _emit(machine, module, 1, error)):
            raise RuntimeError(str(error))
    start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    code = ctypes.string_at(start, size)
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code
