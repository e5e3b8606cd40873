"""Windows. `posix` says what each name means."""

from __future__ import annotations

import ctypes
import math
import mmap
import msvcrt
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p
from ctypes.wintypes import DWORD, HANDLE
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.CreateThread.restype = HANDLE

_THIS_PROCESS = _INVALID_HANDLE = HANDLE(-1)
_GENERIC_READ, _GENERIC_WRITE = 1 << 31, 1 << 30
_FILE_SHARE_ALL, _FILE_ATTRIBUTE_NORMAL = 0b111, 0x80
_CREATE_NEW, _CREATE_ALWAYS, _OPEN_EXISTING = 1, 2, 3
_LOCKFILE_EXCLUSIVE_LOCK = 2
_DACL_SECURITY_INFORMATION = 4
_ERROR_HANDLE_EOF = 38
_STACK_SIZE_PARAM_IS_A_RESERVATION = 0x10000
_STACK_BYTES = 2**23


def _check(succeeded: Any) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


# Machine code and its threads


def _ticks_per_second() -> int:
    _kernel.QueryPerformanceFrequency(byref(ticks := ctypes.c_int64()))
    return ticks.value


HAS_JITLINK = False
CLOCK = "QueryPerformanceCounter", _ticks_per_second()


def now() -> int:
    return time.perf_counter_ns()


def allow_matrix_registers() -> bool:
    return False


def has_arm_dot_products() -> bool:
    return False


def thread_functions() -> dict[str, int]:
    functions = {
        "LOCK": _kernel.AcquireSRWLockExclusive,
        "UNLOCK": _kernel.ReleaseSRWLockExclusive,
        "WAIT": _kernel.SleepConditionVariableSRW,
        "WAKE_ALL": _kernel.WakeAllConditionVariable,
        "GIVE_WAY": _kernel.SwitchToThread,
    }
    return {field: ctypes.cast(each, c_void_p).value or 0 for field, each in functions.items()}


def initialize_lock(mutex: int, condition: int) -> None:
    _kernel.InitializeSRWLock(c_void_p(mutex))
    _kernel.InitializeConditionVariable(c_void_p(condition))


def start_thread(function: int, argument: int) -> None:
    call = c_size_t(_STACK_BYTES), c_void_p(function), c_void_p(argument)
    if thread := _kernel.CreateThread(None, *call, _STACK_SIZE_PARAM_IS_A_RESERVATION, None):
        _kernel.CloseHandle(HANDLE(thread))


# Processes

START_METHOD = "spawn"
KILL = signal.SIGTERM


# Files


class _Overlapped(ctypes.Structure):
    _fields_ = (("status", c_size_t * 2), ("offset", ctypes.c_uint64), ("event", HANDLE))


def _handle(descriptor: int) -> HANDLE:
    return HANDLE(msvcrt.get_osfhandle(descriptor))


def read_at(descriptor: int, length: int, offset: int, /) -> bytes:
    buffer, count, place = ctypes.create_string_buffer(length), DWORD(), _Overlapped(offset=offset)
    succeeded = _kernel.ReadFile(_handle(descriptor), buffer, length, byref(count), byref(place))
    _check(succeeded or ctypes.get_last_error() == _ERROR_HANDLE_EOF)
    return ctypes.string_at(buffer, count.value)


read_into: Callable[[int, list[Any], int], int] | None = None


def renamable(path: str, flags: int) -> int:
    """Knows the flags of the modes "r", "w" and "x"."""
    if flags & os.O_WRONLY:
        access, creation = _GENERIC_WRITE, _CREATE_NEW if flags & os.O_EXCL else _CREATE_ALWAYS
    else:
        access, creation = _GENERIC_READ, _OPEN_EXISTING
    handle = _kernel.CreateFileW(
        path, DWORD(access), _FILE_SHARE_ALL, None, creation, _FILE_ATTRIBUTE_NORMAL, None
    )
    _check(handle != _INVALID_HANDLE.value)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def is_trusted(status: os.stat_result) -> bool:
    """A status does not tell. The user's own folders are private."""
    return True


def copy_access(source: str, destination: str) -> None:
    what, size = _DACL_SECURITY_INFORMATION, DWORD()
    _security.GetFileSecurityW(source, what, None, 0, byref(size))
    rules = ctypes.create_string_buffer(size.value)
    _check(_security.GetFileSecurityW(source, what, rules, size, byref(size)))
    _check(_security.SetFileSecurityW(destination, what, rules))


# Limits


def allowed_cores(process: int) -> int:
    """A mask covers one group of 64 cores, so only one that leaves some out is a limit."""
    own, every = c_size_t(), c_size_t()
    if not process:
        _kernel.GetProcessAffinityMask(_THIS_PROCESS, byref(own), byref(every))
    return own.value.bit_count() if own.value != every.value else os.cpu_count() or 1


def level_2_bytes() -> int | None:
    return None


def cpu_quota() -> float:
    return math.inf


def can_map(nbytes: int) -> bool:
    try:
        mmap.mmap(-1, nbytes).close()
    except OSError:
        return False
    return True


def discard(address: int, nbytes: int) -> None:
    skipped = -address % mmap.PAGESIZE
    if (length := (nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        _kernel.DiscardVirtualMemory(ctypes.c_void_p(address + skipped), ctypes.c_size_t(length))


def memory_budgets() -> Iterator[tuple[str, float, int]]:
    """There are none: Windows itself refuses a request that it could not honour."""
    yield from ()
