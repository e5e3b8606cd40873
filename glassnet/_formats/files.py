"""Reading and saving users' files, with errors that name the file."""

from __future__ import annotations

import contextlib
import enum
import os
import re
import stat
from collections.abc import Iterator
from contextvars import ContextVar
from io import BufferedReader
from typing import BinaryIO, TypeAlias, cast

from glassnet._support.errors import MXNetError
from glassnet._support.text import decode
from glassnet.runtime import system
from glassnet.runtime.memory import capacity

FileName: TypeAlias = "str | bytes | os.PathLike[str]"

PARAMETER_FILE_MAGIC = (0x112).to_bytes(8, "little")
HEAD_BYTES = 512
"""How much of a file `recognise` needs."""

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"(\xb5/\xfd")
# A ModelProto starts with its small `ir_version`, and the tag of a later field follows.
_ONNX = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


class Kind(enum.Enum):
    """What a file turned out to be. The text completes the sentence "it is ..."."""

    EMPTY = "empty"
    LFS_POINTER = "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    HTML = "an HTML page, probably saved in place of the file by a failed download"
    XML = "XML, probably a server's error that a failed download saved in place of the file"
    ARCHIVE = "an archive; unpack it first"
    NUMPY = "a NumPy file; read it with numpy.load"
    JSON = "JSON, like a symbol file; read that with mx.sym.load"
    PARAMETERS = "a parameter file; read it with mx.nd.load"
    ONNX = "an ONNX model; read it with glassnet.load or mx.onnx.import_model"

    def __str__(self) -> str:
        return self.value


def recognise(head: bytes) -> Kind | None:
    """The kind of a file that starts with `head`, if it is one that users mistake for another."""
    if head.startswith(PARAMETER_FILE_MAGIC):
        return Kind.PARAMETERS
    if head.startswith(_ARCHIVES) or head[257:262] == b"ustar":
        return Kind.ARCHIVE
    if head.startswith(b"\x93NUMPY"):
        return Kind.NUMPY
    if _ONNX.match(head):
        return Kind.ONNX
    text = decode(head[:HEAD_BYTES]).lstrip().lower()
    if text.startswith("version https://git-lfs"):
        return Kind.LFS_POINTER
    if text.startswith("<") and ("<html" in text or "<!doctype html" in text):
        return Kind.HTML
    if text.startswith(("<?xml", "<error>")):
        return Kind.XML
    if text.startswith("{"):
        return Kind.JSON
    return None if head else Kind.EMPTY


def file_name(path: FileName) -> str:
    """`path` as text."""
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise MXNetError(f"a file name is text or a path, not {type(path).__name__}") from None
    if "\0" in name:
        raise MXNetError(f"{name[:80]!r} is not a file name")
    return name


@contextlib.contextmanager
def reading(path: FileName) -> Iterator[BufferedReader]:
    """The file, open for reading bytes."""
    name = file_name(path)
    with _reported("read", name), open(name, "rb") as file:
        yield file


def read_bytes(path: FileName) -> bytes:
    with reading(path) as file:
        return read_rest(file)


def read_rest(file: BufferedReader) -> bytes:
    """All that is left of an open file, unless that cannot fit in memory."""
    status, purpose = os.fstat(file.fileno()), f"the contents of {file.name}"
    if stat.S_ISREG(status.st_mode):
        capacity.require(status.st_size, purpose)
        return file.read()
    pieces: list[bytes] = []
    while piece := file.read(capacity.LARGE):  # a pipe or a device need never end
        pieces.append(piece)
        capacity.require(sum(map(len, pieces)), purpose)  # as joining them takes as much again
    return b"".join(pieces)


def read_symbol_text(path: str) -> bytes:
    with reading(path) as file:
        require_symbol(head := file.read(HEAD_BYTES), path)
        return head + read_rest(file)


def require_symbol(head: bytes, origin: str) -> None:
    if not head.startswith(b"{") and (kind := recognise(head)) not in (None, Kind.JSON):
        raise MXNetError(f"{origin} is not a symbol: it is {kind}")


class Replacement:
    """A new file, which takes the place of the one called `name` only when it is committed."""

    def __init__(self, name: str, buffering: int = -1) -> None:
        self.name, self.target = name, os.path.realpath(name)  # a link stays a link
        self._temporary = hidden_beside(self.target, ".tmp")
        with _reported("write", name):
            earlier = os.stat(name) if os.path.exists(name) else None
            # A pipe or a device must not be replaced.
            self.is_pending = earlier is None or stat.S_ISREG(earlier.st_mode)
            if self.is_pending and earlier is not None:
                os.close(os.open(name, os.O_WRONLY))  # renaming would ignore its protection
            path, flags = (self._temporary, "xb") if self.is_pending else (name, "wb")
            self.file = cast(BinaryIO, open(path, flags, buffering, opener=system.renamable))  # noqa: SIM115
        self._is_regular = self.is_pending
        if self.is_pending and earlier is not None:
            with contextlib.suppress(OSError):  # not every file system has modes and owners
                system.copy_access(name, path)

    def sync(self) -> None:
        with _reported("write", self.name):
            self.file.flush()
            if self._is_regular:
                os.fsync(self.file.fileno())

    def commit(self) -> None:
        """Give it its name. If it is open, it stays so."""
        if self.is_pending:
            with _reported("write", self.name):
                os.replace(self._temporary, self.target)
            self.is_pending = False

    def close(self) -> None:
        """Unless it is committed, it is deleted."""
        with contextlib.suppress(OSError):  # what cannot be flushed is not wanted
            self.file.close()
        if self.is_pending:
            self.is_pending = False
            with contextlib.suppress(OSError):
                os.remove(self._temporary)


def hidden_beside(path: str, ending: str) -> str:
    """An unused name in the folder of `path`."""
    return os.path.join(os.path.dirname(path), f".glassnet-{os.urandom(8).hex()}{ending}")


_unnamed: ContextVar[list[Replacement] | None] = ContextVar("unnamed files", default=None)


@contextlib.contextmanager
def saved_together() -> Iterator[list[Replacement]]:
    """No `atomic_write` in the block replaces a file unless the block, or one around it, ends."""
    if (outer := _unnamed.get()) is not None:
        yield outer
        return
    written: list[Replacement] = []
    token = _unnamed.set(written)
    try:
        yield written
        with contextlib.ExitStack() as renames:  # which goes on to the last, even after Ctrl-C
            for each in reversed(written):
                renames.callback(each.commit)
    finally:
        _unnamed.reset(token)
        for each in written:
            each.close()


@contextlib.contextmanager
def atomic_write(path: FileName) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once all of it is on the disk."""
    name = file_name(path)
    with saved_together() as written, _reported("write", name):
        replacement = Replacement(name)
        try:
            yield replacement.file
            replacement.sync()
            replacement.file.close()
            written.append(replacement)
        except BaseException:
            replacement.close()
            raise


@contextlib.contextmanager
def _reported(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MXNetError(f"cannot {action} {name}: {error.strerror or error}") from error
