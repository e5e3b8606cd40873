"""Linux and macOS."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from glassnet.graph.limits import MOST_BYTES

assert sys.platform != "win32"

_libc = ctypes.CDLL(None)

# Machine code and its threads

HAS_JITLINK = True
"""Whether llvmlite has LLVM's newer linker, which keeps a kernel's sections close together."""

CLOCK = "clock_gettime", time.CLOCK_MONOTONIC
"""The function with which native code takes the time, and the number that it needs for that."""


def now() -> int:
    """Nanoseconds on `CLOCK`."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def allow_matrix_registers() -> bool:
    """Ask that this process may use the AMX of an x86-64 processor."""
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    return sys.platform == "linux" and not _libc.syscall(arch_prctl, request_permission, tile_data)


def has_arm_dot_products() -> bool:
    """Whether this 64-bit Arm processor has `sdot`, as all of Apple's do."""
    if sys.platform != "linux":
        return sys.platform == "darwin"
    hardware_capabilities, dot_products = 16, 1 << 20
    return bool(_libc.getauxval(ctypes.c_ulong(hardware_capabilities)) & dot_products)


def thread_functions() -> dict[str, int]:
    """The addresses of the functions that the pool calls, by their fields. It can do without 0s."""
    names = {
        "LOCK": "pthread_mutex_lock",
        "UNLOCK": "pthread_mutex_unlock",
        "WAIT": "pthread_cond_wait",
        "WAKE_ALL": "pthread_cond_broadcast",
        "GIVE_WAY": "sched_yield",
        "GET_CORE": "sched_getcpu",
        "GET_AFFINITY": "sched_getaffinity",
        "SET_AFFINITY": "sched_setaffinity",
    }
    return {
        field: ctypes.cast(getattr(_libc, name, 0), ctypes.c_void_p).value or 0
        for field, name in names.items()
    }


def initialize_lock(mutex: int, condition: int) -> None:
    """Make a mutex and a condition variable at these addresses, for the `thread_functions`."""
    _libc.pthread_mutex_init(ctypes.c_void_p(mutex), None)
    _libc.pthread_cond_init(ctypes.c_void_p(condition), None)


def start_thread(function: int, argument: int) -> None:
    """Call native code in a new thread, if there can be one."""
    thread = ctypes.byref(ctypes.c_void_p())
    _libc.pthread_create(thread, None, ctypes.c_void_p(function), ctypes.c_void_p(argument))


# Processes

START_METHOD = "fork"
"""How `multiprocessing` should start a worker."""

KILL = 9  # SIGKILL, without the import of `signal` at every start
"""With this, `os.kill` ends a process whatever it is doing."""


# Files

read_at = os.pread
"""Bytes from an offset of a descriptor that several threads may be reading in this way."""

read_into: Callable[[int, list[Any], int], int] | None = os.preadv
"""`os.preadv`, if the system has a read that leaves a descriptor's position alone."""

renamable: Callable[[str, int], int] | None = None
"""The `opener` for a file that may be renamed or deleted while it is open."""


def is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, or root, can have written a file."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def copy_access(source: str, destination: str) -> None:
    """Give a file the permissions and the owner of another."""
    status = os.stat(source)
    os.chmod(destination, status.st_mode & 0o7777)
    os.chown(destination, status.st_uid, status.st_gid)


# Limits. Linux states them in files, of which macOS has none.

_ROOT = ""


def allowed_cores(process: int) -> int:
    """How many cores a process may run on. This one is 0."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


@functools.cache
def level_2_bytes() -> int | None:
    """The size of that cache of a core, if it is known."""
    size = _text(f"{_ROOT}/sys/devices/system/cpu/cpu0/cache/index2/size").strip().removesuffix("K")
    return 1024 * int(size) if size.isdecimal() else None


def cpu_quota() -> float:
    """The cores' worth of time that this process may use. It may be infinite."""
    least = math.inf
    for folder in _cgroups("cpu"):
        words = _text(f"{folder}/cpu.max").split()  # version 2
        words = words or [_text(f"{folder}/cpu.cfs_{each}_us") for each in ("quota", "period")]
        with contextlib.suppress(ValueError):  # no such file, or the word "max"
            quota, period = map(int, words)
            if quota > 0:
                least = min(least, math.ceil(quota / period))
    return least


def can_map(nbytes: int) -> bool:
    """Whether the process's own limits, such as `ulimit -v`, leave room for so much more."""
    try:
        mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE).close()
    except OSError:
        return False
    return True


def discard(address: int, nbytes: int) -> None:
    """Give back the whole pages in a range of private memory. It stays usable, but undefined."""
    skipped = -address % mmap.PAGESIZE
    if (length := (nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        advice = mmap.MADV_DONTNEED if sys.platform == "linux" else mmap.MADV_FREE
        _libc.madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(length), advice)


def memory_budgets() -> Iterator[tuple[str, float, int]]:
    """Limits that kill a process: whose each is, its bytes, and those that cannot be dropped."""
    machine = {name: 1024 * size for name, size in _table(f"{_ROOT}/proc/meminfo").items()}
    swap = machine.get("SwapFree", 0)
    if "MemTotal" in machine:
        used = machine.get("AnonPages", 0) + machine.get("Shmem", 0)
        yield "this machine", machine["MemTotal"] + swap, used
    for folder in _cgroups("memory"):
        if (limit := _limit(f"{folder}/memory.max")) < math.inf:  # version 2
            total, names = limit + min(swap, _limit(f"{folder}/memory.swap.max")), ("anon", "shmem")
        else:
            limit = _limit(f"{folder}/memory.limit_in_bytes")
            total = min(limit + swap, _limit(f"{folder}/memory.memsw.limit_in_bytes"))
            names = "total_rss", "total_shmem"
        if total < MOST_BYTES:
            usage = _table(f"{folder}/memory.stat")
            yield "this process's cgroup", total, sum(usage.get(name, 0) for name in names)


def _cgroups(controller: str) -> Iterator[str]:
    """The folders of this process's group and of those above it. A container sees only the top."""
    for line in _text(f"{_ROOT}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = f"{_ROOT}/sys/fs/cgroup/{controllers and controller}"
            steps = path.rstrip("/").split("/")
            yield from ("/".join([top, *steps[1:end]]) for end in range(len(steps), 0, -1))


def _limit(path: str) -> float:
    return int(text) if (text := _text(path).strip()).isdecimal() else math.inf


def _table(path: str) -> dict[str, int]:
    rows = map(str.split, _text(path).replace(":", " ").splitlines())
    return {row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
