"""Lets one thread have a device to itself, at nearly no cost to the others until it does."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from glassnet._support import forking


class Gate:
    def __init__(self) -> None:
        self._open()
        forking.register(after_in_child=self._open)

    def _open(self) -> None:
        self._lock = threading.Lock()
        self._owner: int | None = None
        self._inside: set[int] = set()  # of threads, so that Ctrl-C cannot upset a count

    def let_through(self, run: Callable[[int], int], position: int) -> int:
        """Call `run`, once no other thread has the device to itself."""
        inside, thread = self._inside, threading.get_ident()
        while True:
            try:
                inside.add(thread)
                if self._owner is None or self._owner == thread:
                    return run(position)
            finally:
                inside.discard(thread)
            with self._lock:
                pass

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        """Wait for the calls that are under way, and hold back those of other threads."""
        with self._lock:
            try:
                self._owner = threading.get_ident()
                while self._inside:
                    time.sleep(0.001)
                yield
            finally:
                self._owner = None
