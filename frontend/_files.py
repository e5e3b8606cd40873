"""Reading and saving users' files, with errors that name the file."""

from __future__ import annotations

import codecs
import contextlib
import enum
import os
import secrets
import stat
from collections.abc import Iterator
from io import BufferedReader
from typing import BinaryIO, TypeAlias

from glassnet.graph.errors import MXNetError

FileName: TypeAlias = "str | bytes | os.PathLike[str]"

PARAMETER_FILE_MAGIC = (0x112).to_bytes(8, "little")
HEAD_BYTES = 512
"""How much of a file `recognise` needs."""

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"(\xb5/\xfd")


class Kind(enum.Enum):
    """What a file turned out to be. The text completes the sentence "it is ..."."""

    EMPTY = "empty"
    LFS_POINTER = "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    HTML = "an HTML page, probably saved in place of the file by a failed download"
    ARCHIVE = "an archive; unpack it first"
    NUMPY = "a NumPy file; read it with numpy.load"
    JSON = "JSON, like a symbol file; read that with mx.sym.load"
    PARAMETERS = "a parameter file; read it with mx.nd.load"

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
    text = head[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return Kind.LFS_POINTER
    if text.startswith(b"<") and (b"<html" in text or b"<!doctype html" in text):
        return Kind.HTML
    if text.startswith(b"{"):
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
        return file.read()


@contextlib.contextmanager
def atomic_write(path: FileName) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once all of it is on the disk."""
    name = file_name(path)
    with _reported("write", name):
        mode = os.stat(name).st_mode if os.path.exists(name) else None
        if mode is not None and not stat.S_ISREG(mode):
            with open(name, "wb") as file:  # a pipe or a device must not be replaced
                yield file
            return
        target = os.path.realpath(name)  # a link stays a link
        temporary = os.path.join(os.path.dirname(target), f".glassnet-{secrets.token_hex(8)}.tmp")
        try:
            with open(temporary, "xb") as file:
                if mode is not None:
                    os.chmod(temporary, stat.S_IMODE(mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(temporary)
            raise


@contextlib.contextmanager
def _reported(action: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MXNetError(f"cannot {action} {name}: {error.strerror or error}") from error
