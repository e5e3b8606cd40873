"""How many threads to use, and Python threads for work that mostly runs without the GIL."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from glassnet._support.errors import MXNetError
from glassnet.runtime import system

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGE_BYTES = 2**18
"""From this size on, filling new memory takes much longer than handing the task to a thread."""
PATIENCE = 1.5
"""Seconds."""
_BYTES_PER_THREAD, _MOST_FILLING_THREADS = 2**23, 4
_ADDRESS_SPACE_PER_THREAD = 2**28
"""For a stack, the C library's heap for that thread, and the work."""


def threads_for_filling(nbytes: int) -> int:
    """How many should fill so much new memory, which costs mostly page faults."""
    wanted = min(nbytes // _BYTES_PER_THREAD, _MOST_FILLING_THREADS)
    return min(wanted, thread_count()) if wanted > 1 else 1


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str = ""
) -> dict[Item, Result]:
    """The result for each item, from up to `threads` threads, of which the caller is one.

    Unlike `concurrent.futures`, it leaves no thread behind and still works while Python exits.
    With a `title`, a terminal is shown the progress of work that lasts.
    """
    waiting = collections.deque(items)
    results: dict[Item, Result] = {}

    bar = (
        _progress(title, len(items))
        if title and items and sys.stderr and sys.stderr.isatty()
        else None
    )

    def work() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            results[item] = function(item)
            if bar is not None:
                bar.update()

    def assist() -> None:
        with contextlib.suppress(Exception):  # the caller repeats what has failed, and raises
            work()

    threads = min(threads, len(items))
    if threads > 1 and not system.can_map(threads * _ADDRESS_SPACE_PER_THREAD):
        threads = 1  # one would take the room that another has just found to be free
    helpers = [threading.Thread(target=assist) for _ in range(threads - 1)]
    try:
        for helper in helpers:
            with contextlib.suppress(RuntimeError):  # no thread can be started now
                helper.start()
        work()
    finally:
        waiting.clear()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
        if bar is not None:
            bar.close()
    return {item: results[item] if item in results else function(item) for item in items}


def _progress(title: str, total: int) -> Any:
    from tqdm import tqdm

    return tqdm(desc=title, total=total, unit="", delay=PATIENCE, leave=False)


def in_background(action: Callable[[], object]) -> None:
    """Start work that only saves time later, so that its failure, or an exit, loses nothing."""

    def attempt() -> None:
        with contextlib.suppress(Exception):
            action()

    if system.can_map(2 * _ADDRESS_SPACE_PER_THREAD):
        with contextlib.suppress(RuntimeError):  # no thread can be started now
            threading.Thread(target=attempt, name="glassnet", daemon=True).start()


_LOCAL_RANK_COUNTS = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else this process's share of what affinity and cgroup allow."""
    if asked := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip():
        if not (asked.isdecimal() and 1 <= int(asked) <= 1024):
            raise MXNetError(f"OMP_NUM_THREADS={asked} is not a number from 1 to 1024")
        return int(asked)
    own, ranks = system.allowed_cores(0), _local_ranks()
    # A launcher may have bound each rank to cores of its own, so its mask is the one to divide.
    cores = max(own, system.allowed_cores(os.getppid())) if ranks > 1 else own
    shared = int(min(cores, system.cpu_quota()))
    return max(1, min(own, shared // ranks))


def _local_ranks() -> int:
    """How many processes an MPI launcher has started on this machine."""
    counts = (os.environ.get(name, "") for name in _LOCAL_RANK_COUNTS)
    return next((int(count) for count in counts if count.isdecimal()), 1) or 1
