"""Record files, with the same bytes as MXNet's, and the labelled images that they usually hold.

A record is one or more parts. Each part has a magic number, a word with its place in the record
and its length, and bytes padded to a multiple of four. A record is cut wherever it contains the
magic number at a multiple of four, so that the number only ever starts a part.
"""

from __future__ import annotations

import enum
import io
import numbers
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glassnet._formats import files
from glassnet._formats.growing_files import GrowingFiles
from glassnet._formats.lines import Lines, shown
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import Tensor
from glassnet.runtime import system

__all__ = [
    "IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img",
]  # fmt: skip

_MAGIC = (0xCED7230A).to_bytes(4, "little")
_PART = struct.Struct("<4sI")
_LENGTH_LIMIT = 1 << 29
_HEADER = struct.Struct("<IfQQ")
_LABEL = np.dtype("<f4")


class _Place(enum.IntEnum):
    WHOLE, FIRST, MIDDLE, LAST = range(4)


def _framed(record: bytes) -> bytes:
    if len(record) >= _LENGTH_LIMIT:
        raise ArgumentError(f"a record must be under 512 MiB, not {len(record):,} bytes")
    words = np.frombuffer(record, "S4", len(record) // 4)
    cuts = (np.flatnonzero(words == _MAGIC) * 4).tolist()
    parts = [record[cut + 4 : end] for cut, end in zip([-4, *cuts], [*cuts, len(record)])]
    inner = [_Place.MIDDLE] * (len(cuts) - 1)
    places = [_Place.FIRST, *inner, _Place.LAST] if cuts else [_Place.WHOLE]
    return b"".join(
        _PART.pack(_MAGIC, place.value * _LENGTH_LIMIT + len(part)) + part + bytes(-len(part) % 4)
        for place, part in zip(places, parts)
    )


class MXRecordIO:
    """A file of byte strings, open for reading (`flag` "r") or writing ("w") them in order.

    A reader keeps its position to itself, so a forked or pickled copy reads on undisturbed.
    """

    is_open = False

    def __init__(self, uri: files.FileName, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ArgumentError(f"flag is 'r' or 'w', not {flag!r}")
        self.uri, self.flag, self.writable = files.file_name(uri), flag, flag == "w"
        self.open()

    def open(self) -> None:
        """Start at the beginning, or start a new file."""
        self.close()
        if self.writable:
            self._output = GrowingFiles(*self._names())
        else:
            with files._reported("read", self.uri):
                self._file = io.FileIO(self.uri, opener=system.renamable)
        self.is_open, self.pid, self._position = True, os.getpid(), 0

    def _names(self) -> list[str]:
        return [self.uri]

    def close(self) -> None:
        """A writer's records are now on the disk, and the file that they replace is gone."""
        if self.is_open:
            self.is_open = False
            (self._output if self.writable else self._file).close()

    def reset(self) -> None:
        """`close` and `open`."""
        self.open()

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable:
            raise MXNetError(f"the writer of {self.uri} cannot be copied or pickled")
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, is_open=False)
        if state["is_open"]:
            MXRecordIO.open(self)
            self._position = state["_position"]

    def write(self, buf: bytes) -> None:
        """Add a record."""
        self._require("w")
        try:
            framed = _framed(memoryview(buf).tobytes())
        except TypeError:
            raise ArgumentError(f"a record is bytes, not {type(buf).__name__}") from None
        self._output.append(framed)
        self._position += len(framed)

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        if self._position == self._size():
            return None
        record, self._position = self._record_at(self._position)
        return record

    def _require(self, flag: str) -> None:
        if not self.is_open or flag != self.flag:
            raise MXNetError(
                f"{self.uri} is not open for {'reading' if flag == 'r' else 'writing'}"
            )

    def _size(self) -> int:
        self._require("r")
        return os.fstat(self._file.fileno()).st_size

    def _bytes_at(self, offset: int, length: int) -> bytes:
        with files._reported("read", self.uri):
            return system.read_at(self._file.fileno(), length, offset)

    def _record_at(self, offset: int) -> tuple[bytes, int]:
        """The record that starts at `offset`, and where the next one does."""
        parts, end = self._parts_at(offset)
        return _MAGIC.join(self._bytes_at(*part) for part in parts), end

    def _offsets(self) -> Iterator[int]:
        """Where each record starts."""
        offset, size = 0, self._size()
        while offset < size:
            yield offset
            _, offset = self._parts_at(offset)

    def _parts_at(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each of a record's parts, and where the next record starts."""
        size = self._size()
        parts: list[tuple[int, int]] = []
        while True:
            if offset + _PART.size > size:
                raise self._damaged(offset, f"the file ends at byte {size:,}; it is cut short")
            magic, word = _PART.unpack(self._bytes_at(offset, _PART.size))
            place, length = divmod(word, _LENGTH_LIMIT)
            expected = (_Place.MIDDLE, _Place.LAST) if parts else (_Place.WHOLE, _Place.FIRST)
            if magic != _MAGIC or place not in expected:
                raise self._damaged(offset, "no record starts there; damage, or a wrong index")
            start = offset + _PART.size
            if start + length > size:
                raise self._damaged(offset, f"a record of {length:,} bytes is cut short")
            parts.append((start, length))
            offset = min(start + length + -length % 4, size)
            if place in (_Place.WHOLE, _Place.LAST):
                return parts, offset

    def _damaged(self, offset: int, problem: str) -> MXNetError:
        head = self._bytes_at(0, files.HEAD_BYTES)
        if not head.startswith(_MAGIC) and (kind := files.recognise(head)):
            return MXNetError(f"cannot read {self.uri}: it is {kind}")
        return MXNetError(f"cannot read {self.uri} at byte {offset:,}: {problem}")


class MXIndexedRecordIO(MXRecordIO):
    """A record file with an index: a text file with a key and an offset on each line.

    `keys` lists the keys in order, and `idx` maps them to offsets. Threads may share `read_idx`.
    """

    def __init__(
        self,
        idx_path: files.FileName,
        uri: files.FileName,
        flag: str,
        key_type: Callable[[Any], Any] = int,
    ) -> None:
        self.idx_path, self.key_type = files.file_name(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        if not self.writable and self._size():
            self._read_index()

    def _read_index(self) -> None:
        for line in Lines(self.idx_path):
            try:
                text, number = line.text.rsplit(maxsplit=1)
                key, offset = self.key_type(text), int(number)
                if offset < 0:
                    raise ValueError
            except ValueError:
                raise line.error(f"{shown(line.text)} is not a key and an offset") from None
            self.keys.append(key)
            self.idx[key] = offset

    def _names(self) -> list[str]:
        return [self.uri, self.idx_path]

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next to be read."""
        self._require("r")
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key. `read` goes on after it."""
        record, self._position = self._record_at(self.idx[idx])
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Add a record under a key."""
        key, offset = self.key_type(idx), self._position
        self.write(buf)
        self._output.append(b"", f"{key}\t{offset}\n".encode())
        self.keys.append(key)
        self.idx[key] = offset


class IRHeader(NamedTuple):
    """What precedes an image in a record. `flag` is the length of a `label` that is an array."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record with an IRHeader, whose `flag` is set here, and then the bytes `s`."""
    _, label, *ids = IRHeader(*header)
    if isinstance(label, numbers.Real):
        return _HEADER.pack(0, label, *ids) + s
    labels = np.asarray(label, _LABEL)
    return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + s


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the bytes that `pack` joined."""
    start = _HEADER.size + _LABEL.itemsize * int.from_bytes(s[:4], "little")
    if len(s) < start:
        raise MXNetError(f"a record of {len(s):,} bytes cannot hold its header of {start:,}")
    header = IRHeader(*_HEADER.unpack_from(s))
    if header.flag:
        header = header._replace(label=np.frombuffer(s, _LABEL, header.flag, _HEADER.size))
    return header, s[start:]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` an image whose channels are blue, green, red. For PNG, `quality` is the effort."""
    from glassnet._formats import images  # that package is built on this module

    return pack(header, images.encode(images.swap_red_and_blue(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, Tensor]:
    """The header and the image: blue, green, red (`iscolor` 1), grey (0), or as stored (-1)."""
    from glassnet._formats import images

    header, contents = unpack(s)
    pixels = images.swap_red_and_blue(images.decode(contents, iscolor))
    return header, np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels, order="C")
