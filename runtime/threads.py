"""Shares work that mostly runs without the GIL, such as compiling, among Python threads."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> dict[Item, Result]:
    """The result for each item, from up to `threads` threads, of which the caller is one.

    Unlike `concurrent.futures`, it leaves no thread behind and still works while Python exits.
    """
    waiting = collections.deque(items)
    results: dict[Item, Result] = {}

    def work() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            results[item] = function(item)

    def assist() -> None:
        with contextlib.suppress(Exception):  # the caller repeats what has failed, and raises
            work()

    helpers = [threading.Thread(target=assist) for _ in range(min(threads, len(items)) - 1)]
    try:
        for helper in helpers:
            with contextlib.suppress(RuntimeError):  # no thread can be started now
                helper.start()
        work()
    finally:
        waiting.clear()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
    return {item: results[item] if item in results else function(item) for item in items}
