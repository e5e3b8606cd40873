"""Refuses memory that the machine or the container could not provide.

Linux grants nearly any request, and kills the process when it touches a page too many. So large
requests are compared beforehand with the most that there could be, were every cache dropped.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from glassnet.graph.errors import MXNetError
from glassnet.graph.limits import MOST_BYTES

LARGE = 2**26
"""Bytes from which a request is checked. Looking costs far less than touching so many."""

_ROOT = Path("/")
_granted: dict[int, int] = {}
"""The large blocks that are alive. Until one is touched, the system does not count it."""


class Budget(NamedTuple):
    owner: str
    total: float
    used: int
    """What cannot be dropped, by any process."""


def room() -> tuple[int, str]:
    """How many more bytes there can be at most, and whose memory decides that."""
    granted = sum(_granted.copy().values())
    left = ((each.total - max(each.used, granted), each.owner) for each in _budgets())
    nbytes, owner = min([(MOST_BYTES, "the address space"), *left])
    return max(int(nbytes), 0), owner


def require(nbytes: int, purpose: str = "") -> None:
    if nbytes >= LARGE and nbytes > (found := room())[0]:
        raise MXNetError(
            f"cannot allocate {nbytes:,} bytes{purpose and f' for {purpose}'}: "
            f"{found[1]} has room for {found[0]:,}"
        )


def can_map(nbytes: int) -> bool:
    """Whether the process's own limits, such as `ulimit -v`, leave room for so much more."""
    try:
        mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE).close()
    except OSError:
        return False
    return True


def require_address_space(nbytes: int, purpose: str) -> None:
    """For a library that ends the process when an allocation fails, as LLVM does."""
    if not can_map(nbytes):
        raise MXNetError(
            f"cannot allocate {nbytes:,} bytes for {purpose}: the process has too little address "
            "space left; see `ulimit -v` and `ulimit -d`"
        )


def note(block: object, nbytes: int) -> None:
    """Count a large block for as long as it lives."""
    _granted[id(block)] = nbytes
    weakref.finalize(block, _granted.pop, id(block)).atexit = False


def _budgets() -> Iterator[Budget]:
    machine = {name: 1024 * size for name, size in _table(_ROOT / "proc/meminfo").items()}
    swap = machine.get("SwapFree", 0)
    if "MemTotal" in machine:
        used = machine.get("AnonPages", 0) + machine.get("Shmem", 0)
        yield Budget("this machine", machine["MemTotal"] + swap, used)
    for folder in _cgroups():
        if (limit := _limit(folder / "memory.max")) < math.inf:  # version 2
            total, names = limit + min(swap, _limit(folder / "memory.swap.max")), ("anon", "shmem")
        else:
            limit = _limit(folder / "memory.limit_in_bytes")
            total = min(limit + swap, _limit(folder / "memory.memsw.limit_in_bytes"))
            names = "total_rss", "total_shmem"
        if total < MOST_BYTES:
            usage = _table(folder / "memory.stat")
            yield Budget("this process's cgroup", total, sum(usage.get(n, 0) for n in names))


def _cgroups() -> Iterator[Path]:
    """The folders of this process's group and of those above it. A container sees only the top."""
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_ROOT / "sys/fs/cgroup" / controllers / g for g in (group, *group.parents))


def _limit(path: Path) -> float:
    return int(text) if (text := _text(path).strip()).isdecimal() else math.inf


def _table(path: Path) -> dict[str, int]:
    rows = map(str.split, _text(path).replace(":", " ").splitlines())
    return {row[0]: int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return ""
