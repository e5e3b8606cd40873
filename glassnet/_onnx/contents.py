"""An ONNX file as a small skeleton and the large tensors, which no parser ever copies.

The skeleton is a valid model, in which those tensors look like external data.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from glassnet._formats import files
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, UINT8, DType
from glassnet.graph.limits import DEEPEST_NESTING
from glassnet.runtime import system, threads
from glassnet.runtime.memory import capacity
from glassnet.runtime.memory.expendable import Expendable
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array

LARGE = 2**15
"""Bytes. An import never looks at the elements of a larger tensor."""
ITSELF = "\0"
"""The location of the model's own file."""

_LARGEST_MESSAGE = 2**31
"""Protocol Buffers' own limit. Larger models keep their tensors in other files."""
_WINDOW, _PIECE, _LONGEST_HEAD = 2**16, 2**23, 20
_LEADS_TO: Mapping[str, Mapping[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": dict.fromkeys((4, 9, 10), "elements"),
}
"""For each message of onnx.proto, the numbers of the fields that may hold large tensors."""
_EXTERNAL_DATA, _IS_EXTERNAL = 13, b"\x70\x01"


class Placed(NamedTuple):
    """A tensor whose elements are not in the skeleton."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    location: str
    offset: int

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Contents:
    """All that an import needs of a model's files, which may change once `fetch` has read them."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.arrays: dict[Placed, Array] = {}
        if (size := file.seek(0, io.SEEK_END)) > _LARGEST_MESSAGE:
            raise MXNetError(f"{path} is not an ONNX model: none is larger than 2 GiB")
        self.head = self._bytes(0, files.HEAD_BYTES)
        try:
            self.skeleton = self._skimmed("model", 0, size, 0)
        except (IndexError, ValueError):
            self.skeleton = b""  # which has no graph, and is refused for that

    @staticmethod
    @contextlib.contextmanager
    def of(model_file: files.FileName) -> Iterator[Contents]:
        with files.reading(model_file) as file:
            readable = file if file.seekable() else io.BytesIO(files.read_rest(file))
            yield Contents(files.file_name(model_file), readable)

    @property
    def digest(self) -> str:
        """Of all that an import may look at."""
        small = [x.read().tobytes() for place, x in self.arrays.items() if place.nbytes <= LARGE]
        return hashlib.sha256(b"".join([self.skeleton, *small])).hexdigest()

    def fetch(self, tensors: Sequence[Placed]) -> None:
        """Read them, on several cores."""
        with contextlib.ExitStack() as opened:
            sources = {ITSELF: self._file}
            for tensor in tensors:
                with _named(self.path, tensor):
                    if tensor.location not in sources:
                        sources[tensor.location] = opened.enter_context(self._open(tensor.location))
                    _require_inside(tensor, sources[tensor.location])
            slabs = Slabs(total := sum(each.nbytes for each in tensors))
            capacity.require(total, f"the tensors of {self.path}")
            storages = {each: slabs.take(each.nbytes) for each in tensors}
            pieces = [(each, at) for each in tensors for at in range(0, each.nbytes, _PIECE)]
            in_place = system.read_into if isinstance(self._file, io.BufferedReader) else None

            def read(piece: tuple[Placed, int]) -> None:
                tensor, at = piece
                view = storages[tensor].block[at : min(at + _PIECE, tensor.nbytes)]
                if in_place:
                    count = in_place(sources[tensor.location].fileno(), [view], tensor.offset + at)
                else:
                    sources[tensor.location].seek(tensor.offset + at)
                    count = sources[tensor.location].readinto(view)  # type: ignore[attr-defined]
                if count != len(view):
                    raise MXNetError(f"{self.path}: a file became shorter while it was read")
                if tensor.dtype == BOOL:  # compiled code counts on 0 and 1
                    view.clip(0, 1, view, dtype=UINT8)

            count = threads.threads_for_filling(total) if in_place else 1
            threads.in_threads(read, pieces, count)
        del self._file
        self.arrays = {x: Array(x.shape, x.dtype, Expendable(storages[x])) for x in tensors}

    def _open(self, location: str) -> contextlib.AbstractContextManager[BinaryIO]:
        path = _beside(self.path, location)
        if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
            raise MXNetError(f"its data should be in {path}, which is not a file")
        return files.reading(path)

    def _bytes(self, start: int, count: int) -> bytes:
        self._file.seek(start)
        return self._file.read(count)

    def _skimmed(self, message: str, start: int, end: int, depth: int) -> bytes:
        """The message between two positions of the file."""
        pieces, inner = [], _LEADS_TO[message] if depth < 4 * DEEPEST_NESTING else {}
        ending = b""  # the last value of a field counts, and the file may have another
        while start < end:
            window, at = self._bytes(start, min(end - start, _WINDOW)), 0
            last = len(window) if start + len(window) == end else len(window) - _LONGEST_HEAD
            field, body, stop = _field_at(window, at)
            while not (is_large := stop - body > LARGE and field in inner) and (at := stop) < last:
                field, body, stop = _field_at(window, at)
            if start + stop > end:
                raise ValueError
            pieces.append(window[:at] if at <= len(window) else self._bytes(start, at))
            if is_large and inner[field] == "elements":
                place = {"location": ITSELF, "offset": start + body, "length": stop - body}
                for key, value in place.items():
                    entry = _field(1, key.encode()) + _field(2, str(value).encode())
                    pieces.append(_field(_EXTERNAL_DATA, entry))
                ending = _IS_EXTERNAL
            elif is_large:
                nested = self._skimmed(inner[field], start + body, start + stop, depth + 1)
                pieces.append(_field(field, nested))
            start += stop
        return b"".join([*pieces, ending])


def _field_at(data: bytes, at: int) -> tuple[int, int, int]:
    """A field's number, and where its content starts and ends."""
    tag, at = _varint_at(data, at)
    if tag & 7 == 2:
        length, at = _varint_at(data, at)
        return tag >> 3, at, at + length
    if tag < 8 or tag & 7 not in (0, 1, 5):
        raise ValueError
    return tag >> 3, at, at + {1: 8, 5: 4}[tag & 7] if tag & 7 else _varint_at(data, at)[1]


def _varint_at(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number, at = number | (data[at] & 127) << shift, at + 1
        if data[at - 1] < 128:
            return number, at
    raise ValueError


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


@contextlib.contextmanager
def _named(path: str, tensor: Placed) -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        raise MXNetError(f"{path}: the tensor {tensor.name!r}: {error}") from None


def _require_inside(tensor: Placed, file: BinaryIO) -> None:
    size, end = file.seek(0, io.SEEK_END), tensor.offset + tensor.nbytes
    if tensor.offset < 0 or end > size:
        name = getattr(file, "name", "the file")
        raise MXNetError(f"it is at bytes {tensor.offset} to {end}, but {name} has {size}")


def _beside(model_path: str, location: str) -> str:
    """The file that a model names, which must lie in the model's folder once links are followed.

    Download caches link every file into one store, so where a linked model really is counts too.
    """
    folder = os.path.realpath(os.path.dirname(model_path))
    homes = folder, os.path.dirname(os.path.realpath(model_path))
    is_plain = not os.path.isabs(location) and os.pardir not in location.replace("\\", "/").split(
        "/"
    )
    path = os.path.realpath(os.path.join(folder, files.file_name(location)))
    if not (is_plain and any(path.startswith(os.path.join(home, "")) for home in homes)):
        raise MXNetError(f"its data is said to be in {location!r}, outside the model's folder")
    return path
