"""Arrays in NumPy's .npz files and in safetensors files.

A save takes its format from the file's suffix. A load takes it from the content, because a file in
MXNet's format may have any name. Both formats name their arrays, so a list is stored as `arr_0`,
`arr_1` and so on, with a mark that tells it from a dict with those keys.
"""

from __future__ import annotations

import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from glassnet._formats import files
from glassnet._formats.compressed import Compressed
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, FLOAT32, UINT8, Tensor, holder, is_bfloat16, named
from glassnet.graph.limits import MOST_AXES, require_axes
from glassnet.runtime.memory.storage import Array

Loaded: TypeAlias = dict[str, Array] | list[Array]

_LIST_MARK = "glassnet.list"
_ZIP_MEMBER, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"
_ZIP_HEADER_BYTES, _LONGEST_ZIP_NAME = 30, 2**16 - 1
NPZ_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError, SyntaxError, TokenError,
    RuntimeError, OverflowError, TypeError, OSError,
)  # fmt: skip
"""What zipfile and NumPy raise on a damaged file."""

_SAFETENSORS_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4",
    "U64": "<u8", "I64": "<i8",
    "F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "bfloat16",
}  # fmt: skip


def load(file: io.BufferedIOBase, source: str) -> Loaded | None:
    """The arrays in `file`, or None if it has neither of the formats."""
    head = file.read(_ZIP_HEADER_BYTES + _LONGEST_ZIP_NAME)
    file.seek(0)
    if not (read := _read_npz if _is_npz(head) else _is_safetensors(head) and _read_safetensors):
        return None
    try:
        arrays, is_list = read(file)
    except MXNetError as error:
        raise MXNetError(f"cannot load {source}: {error}") from None
    names = _list_names(len(arrays))
    return [arrays[name] for name in names] if is_list and arrays.keys() == {*names} else arrays


def save(
    fname: files.FileName, names: Sequence[str] | None, arrays: Sequence[Array | Compressed]
) -> bool:
    """Save the arrays if the suffix names one of the formats, and say whether it does."""
    path = files.file_name(fname)
    suffix = os.path.splitext(path)[1].lower()
    if not (write := {".npz": write_npz, ".safetensors": _write_safetensors}.get(suffix)):
        return False
    by_name: dict[str, Tensor] = {}
    for name, array in zip(names or _list_names(len(arrays)), arrays):
        if isinstance(array, Compressed):
            problem = f"{name!r} is a {array.stype} array, which only MXNet's format holds"
            warnings.warn(f"{problem}, so {path} gets that format", stacklevel=4)
            return False
        by_name[name] = array.read()
    with files.atomic_write(path) as file:
        write(file, by_name, names is None)
    return True


def _list_names(count: int) -> list[str]:
    return [f"arr_{index}" for index in range(count)]


def _as_array(name: str, values: Tensor) -> Array:
    try:
        require_axes("it", values.ndim, MOST_AXES)
        if values.dtype == BOOL:  # a file may hold any byte, but compiled code counts on 0 and 1
            values = np.asarray(values.view(UINT8) != 0)
        return Array.from_numpy(values.astype(holder(values.dtype), copy=False))
    except MXNetError as error:
        raise MXNetError(f"array {name!r}: {error}") from None


def _is_utf8(name: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in name)


# .npz: a zip archive of .npy files.


def _is_npz(head: bytes) -> bool:
    """Whether this is a zip archive that is empty, or whose first member is an array."""
    name_end = _ZIP_HEADER_BYTES + int.from_bytes(head[26:28], "little")
    return head.startswith(_ZIP_END) or (
        head.startswith(_ZIP_MEMBER) and head[:name_end].endswith(b".npy")
    )


def _read_npz(file: io.BufferedIOBase) -> tuple[dict[str, Array], bool]:
    try:
        archive = zipfile.ZipFile(file)
    except NPZ_DAMAGE:
        raise MXNetError("this .npz file is cut short or damaged") from None
    arrays: dict[str, Array] = {}
    with archive:
        for name, values in _members(archive):
            if name in arrays:
                raise MXNetError(f"two arrays are called {name!r}")
            arrays[name] = _as_array(name, values)
        if len(arrays) < (count := _stated_count(file)):
            raise MXNetError(
                f"this .npz file's directory is damaged after {len(arrays)} of {count}"
            )
        return arrays, archive.comment == _LIST_MARK.encode()


def _stated_count(file: io.BufferedIOBase) -> int:
    """How many members there are at least. zipfile does not compare that with those it finds."""
    file.seek(0)
    least = int(file.read(len(_ZIP_MEMBER)) == _ZIP_MEMBER)
    file.seek(max(file.seek(0, io.SEEK_END) - 2 * _LONGEST_ZIP_NAME, 0))
    count = int.from_bytes(file.read().rpartition(_ZIP_END)[2][6:8], "little")
    return max(count % 0xFFFF, least)  # 0xFFFF says that the count stands in a zip64 record


def _members(archive: zipfile.ZipFile) -> Iterator[tuple[str, Tensor]]:
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        try:
            with archive.open(member) as file:
                values = np.lib.format.read_array(file, allow_pickle=False)
                if file.read(1):  # reaching the end also has the checksum compared
                    raise ValueError("it has more bytes than its shape accounts for")
        except NPZ_DAMAGE as error:
            raise MXNetError(f"{name!r:.200} cannot be read as an array: {error!s:.200}") from None
        yield name, values


def write_npz(file: BinaryIO, arrays: Mapping[str, Tensor], is_list: bool = False) -> None:
    """Unlike `numpy.savez`, this takes names such as `file`. NumPy has no name for bfloat16."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _LIST_MARK.encode() if is_list else b""
        for name, values in arrays.items():
            stored = f"{name}.npy"
            if "\0" in name or not _is_utf8(name) or len(stored.encode()) > _LONGEST_ZIP_NAME:
                raise MXNetError(f"an .npz file cannot hold the name {name[:80]!r}")
            with archive.open(zipfile.ZipInfo(stored), "w", force_zip64=True) as member:
                known = values.astype(FLOAT32) if is_bfloat16(values.dtype) else values
                np.lib.format.write_array(member, known, allow_pickle=False)


# safetensors: the length of a JSON header in 64 bits, the header, and the elements.


def _is_safetensors(head: bytes) -> bool:
    """MXNet's magic number is a valid length too, but zeros follow it."""
    return head[4:8] == bytes(4) and head[8:].lstrip(b" \t\n\r").startswith(b"{")


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise MXNetError(
            "safetensors files need the safetensors package: pip install 'glassnet[safetensors]'"
        ) from None
    return safetensors


def _read_safetensors(file: io.BufferedIOBase) -> tuple[dict[str, Array], bool]:
    library, content = _safetensors(), file.read()
    try:
        # The library's NumPy interface knows no bfloat16, so this takes the elements as bytes.
        entries = dict(library.deserialize(content))
    except library.SafetensorError as error:
        raise MXNetError(f"this safetensors file is cut short or damaged: {error}") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    del content
    arrays = {name: _from_entry(name, **entries.pop(name)) for name in sorted(entries)}
    return arrays, _LIST_MARK in (header.get("__metadata__") or ())


def _from_entry(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype not in _SAFETENSORS_DTYPES:
        raise MXNetError(f"array {name!r}: an NDArray cannot hold values of type {dtype}")
    values = np.frombuffer(data, named(_SAFETENSORS_DTYPES[dtype]))
    try:
        return _as_array(name, values.reshape(shape))
    except ValueError:
        raise MXNetError(f"array {name!r}: its shape is impossible") from None


def _write_safetensors(file: BinaryIO, arrays: Mapping[str, Tensor], is_list: bool) -> None:
    for name in arrays:
        if name == "__metadata__" or not _is_utf8(name):
            raise MXNetError(f"a safetensors file cannot hold the name {name[:80]!r}")
    file.write(_safetensors().numpy.save(arrays, {_LIST_MARK: ""} if is_list else None))
