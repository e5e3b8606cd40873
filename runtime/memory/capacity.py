"""Refuses memory that the machine or the container could not provide.

Linux grants nearly any request, and kills the process when it touches a page too many. So large
requests are compared beforehand with the most that there could be, were every cache dropped.
"""

from __future__ import annotations

import weakref

from glassnet._support.errors import MXNetError
from glassnet.graph.limits import MOST_BYTES
from glassnet.runtime import system

LARGE = 2**26
"""Bytes from which a request is checked. Looking costs far less than touching so many."""

_granted: dict[int, int] = {}
"""The large blocks that are alive. Until one is touched, the system does not count it."""


def room() -> tuple[int, str]:
    """How many more bytes there can be at most, and whose memory decides that."""
    granted = sum(_granted.copy().values())
    left = ((total - max(used, granted), owner) for owner, total, used in system.memory_budgets())
    nbytes, owner = min([(MOST_BYTES, "the address space"), *left])
    return max(int(nbytes), 0), owner


def require(nbytes: int, purpose: str = "") -> None:
    if nbytes >= LARGE and nbytes > (found := room())[0]:
        raise MXNetError(
            f"cannot allocate {nbytes:,} bytes{purpose and f' for {purpose}'}: "
            f"{found[1]} has room for {found[0]:,}"
        )


def require_address_space(nbytes: int, purpose: str) -> None:
    """For a library that ends the process when an allocation fails, as LLVM does."""
    if not system.can_map(nbytes):
        raise MXNetError(
            f"cannot allocate {nbytes:,} bytes for {purpose}: the process has too little address "
            "space left; see `ulimit -v` and `ulimit -d`"
        )


def note(block: object, nbytes: int) -> None:
    """Count a large block for as long as it lives."""
    _granted[id(block)] = nbytes
    weakref.finalize(block, _granted.pop, id(block)).atexit = False
