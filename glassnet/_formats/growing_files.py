"""Files that are written piece by piece, by a writer that its program may never close."""

from __future__ import annotations

import contextlib
import multiprocessing.util
import os
from collections.abc import Iterator

from glassnet._formats import files
from glassnet._support.errors import MXNetError

_ENDING = 40
"""How many characters of its name a file keeps when it is set aside."""


class GrowingFiles:
    """Files that belong together, such as records and their index.

    They have their names from the start and keep no buffer, so no way of ending a process loses a
    piece, and a fork writes none twice. Earlier files of these names are set aside until `close` or
    the end of the process, and come back if a write fails.
    """

    def __init__(self, *names: str) -> None:
        self._process, self._first = os.getpid(), names[0]
        self._parts: list[files.Replacement] = []
        self._earlier: dict[str, str] = {}
        """Where each earlier file is kept, by its own path."""
        with self._undone_on_failure():
            for name in names:
                self._parts.append(files.Replacement(name, buffering=0))
            for part in self._parts:
                self._set_aside(part)
                part.commit()
        # Unlike `atexit`, this also runs when a child of `multiprocessing` ends.
        self._at_exit = multiprocessing.util.Finalize(None, self._settle, exitpriority=0)

    def append(self, *pieces: bytes) -> None:
        """Add a piece to each of the first files."""
        if self._process != os.getpid():
            raise MXNetError(f"only the process that opened {self._first} can write to it")
        if not self._parts:
            raise MXNetError(f"cannot write {self._first}: an earlier write failed")
        with self._undone_on_failure():
            for part, piece in zip(self._parts, pieces):
                rest = memoryview(piece)
                with files._reported("write", part.name):
                    while rest:
                        rest = rest[part.file.write(rest) :]

    def close(self) -> None:
        if self._process == os.getpid():
            self._at_exit.cancel()
            self._settle()
            self._close_parts()

    def _set_aside(self, part: files.Replacement) -> None:
        if part.is_pending and os.path.exists(part.target):
            place = files.hidden_beside(part.target, f"-{os.path.basename(part.target)[-_ENDING:]}")
            with files._reported("write", part.name):
                os.replace(part.target, place)
            self._earlier[part.target] = place

    def _settle(self) -> None:
        """Delete the earlier files, once all that replaces them is on the disk."""
        with self._undone_on_failure():
            for part in self._parts:
                part.sync()
        while self._earlier:
            with contextlib.suppress(OSError):
                os.remove(self._earlier.popitem()[1])

    def _close_parts(self) -> None:
        while self._parts:
            self._parts.pop().close()

    @contextlib.contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        try:
            yield
        except MXNetError:
            self._close_parts()
            while self._earlier:
                path, place = self._earlier.popitem()
                with contextlib.suppress(OSError):
                    os.replace(place, path)
            raise
