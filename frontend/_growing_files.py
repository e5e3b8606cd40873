"""Files that are written piece by piece, by a writer that its program may never close."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import weakref
from collections.abc import Iterator

from glassnet import _files
from glassnet.graph.errors import MXNetError

_open: weakref.WeakSet[GrowingFiles] = weakref.WeakSet()


class GrowingFiles:
    """Files that belong together, such as records and their index.

    Earlier files of these names stay whole until `close`, or for good if a write fails. Where there
    is nothing to lose, the files appear at once. No buffer is kept, as a fork would write it twice.
    """

    def __init__(self, *names: str) -> None:
        self._process = os.getpid()
        self._parts: list[tuple[str, _files.Replacement]] = []
        with self._abandoned_on_failure():
            for name in names:
                with _files._reported("write", name):
                    self._parts.append((name, _files.Replacement(name, buffering=0)))
            if not any(os.path.isfile(name) and os.path.getsize(name) for name in names):
                self._commit()
        self._first = names[0]
        _open.add(self)

    def append(self, *pieces: bytes) -> None:
        """Add a piece to each of the first files."""
        if self._process != os.getpid():
            raise MXNetError(f"only the process that opened {self._first} can write to it")
        if not self._parts:
            raise MXNetError(f"cannot write {self._first}: an earlier write failed")
        with self._abandoned_on_failure():
            for (name, part), piece in zip(self._parts, pieces):
                rest = memoryview(piece)
                with _files._reported("write", name):
                    while rest:
                        rest = rest[part.file.write(rest) :]

    def close(self) -> None:
        if self._process == os.getpid():
            with self._abandoned_on_failure():
                self._commit()
            self._abandon()

    def _commit(self) -> None:
        # All are on the disk before the first is renamed.
        for action in _files.Replacement.sync, _files.Replacement.commit:
            for name, part in self._parts:
                with _files._reported("write", name):
                    action(part)

    def _abandon(self) -> None:
        while self._parts:
            self._parts.pop()[1].close()

    @contextlib.contextmanager
    def _abandoned_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._abandon()
            raise


def reveal(name: str) -> None:
    """Let a reader of `name` see what this process has written to it, closed or not."""
    for files in _own():
        if any(part.target == os.path.realpath(name) for _, part in files._parts):
            files._commit()


def _own() -> list[GrowingFiles]:
    return [files for files in list(_open) if files._process == os.getpid()]


@atexit.register
def _finish() -> None:
    """A program that ends in an exception, as on Ctrl-C, has not written all that it meant to."""
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for files in _own():
        files._abandon() if has_failed else files.close()
