"""glassnet's optimizer state files.

All numbers are little-endian. A file is

    8 bytes MAGIC, u32 version, u64 length of the header, u64 length of the data
    the header   JSON
    the data     the elements of every array, in the order in which the header mentions them
    u32 CRC-32 of all that

In the header, null, booleans, numbers, text and lists stand for themselves. Anything else is an
object with one key:

    {"tuple": [items]}           {"dict": [[key, value], ...]}
    {"ndarray": [dtype, shape]}  likewise "numpy" and "scalar", for NumPy's arrays and numbers
    {"object": [module, class, attributes]}, for an optimizer or a scheduler
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from glassnet import context
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import NAMES, Tensor, is_supported, named
from glassnet.ndarray.ndarray import NDArray
from glassnet.runtime.memory.storage import Array

from . import _saved_objects

MAGIC = b"\x89GNOPT\r\n"
VERSION = 1

_START, _CHECKSUM = struct.Struct("<8sIQQ"), struct.Struct("<I")


def dumps(value: Any) -> bytes:
    blocks: list[bytes] = []
    header = json.dumps(_encode(value, blocks), separators=(",", ":")).encode()
    parts = [_START.pack(MAGIC, VERSION, len(header), sum(map(len, blocks))), header, *blocks]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def loads(file: bytes) -> Any:
    if len(file) < _START.size:
        raise MXNetError(f"it is cut short after {len(file)} bytes")
    _, version, header_length, data_length = _START.unpack_from(file)
    if version != VERSION:
        raise MXNetError(
            f"it has format version {version}, but this glassnet reads only version {VERSION}; "
            "it is damaged, or a newer glassnet wrote it"
        )
    data_start = _START.size + header_length
    end, view = data_start + data_length, memoryview(file)
    if len(file) != (length := end + _CHECKSUM.size):
        raise MXNetError(f"it is cut short or damaged: it has {len(file):,} bytes, not {length:,}")
    if _CHECKSUM.unpack_from(file, end) != (zlib.crc32(view[:end]),):
        raise MXNetError("it is damaged: its checksum does not match")
    return _Decoder(view[data_start:end]).decode(json.loads(file[_START.size : data_start]))


def _encode(value: Any, blocks: list[bytes]) -> Any:
    def array(values: Tensor) -> list[Any]:
        if not is_supported(values.dtype):
            raise MXNetError(f"a state file cannot hold an array of {values.dtype}")
        blocks.append(values.tobytes())
        return [values.dtype.name, values.shape]

    match value:
        case NDArray():
            return {"ndarray": array(value.asnumpy())}
        case np.ndarray():
            return {"numpy": array(value)}
        case np.number() | np.bool_():
            return {"scalar": array(np.asarray(value))}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, blocks) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), blocks)}
        case dict():
            return {"dict": _encode([list(item) for item in value.items()], blocks)}
        case _ if isinstance(value, _saved_objects.KINDS):
            attributes = _encode(_saved_objects.attributes_of(value), blocks)
            return {"object": [*_saved_objects.class_name(type(value)), attributes]}
    raise MXNetError(
        f"a state file cannot hold a {type(value).__name__}: only arrays, plain values, and "
        "subclasses of Optimizer and LRScheduler"
    )


class _Decoder:
    def __init__(self, data: memoryview) -> None:
        self._data = data

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(items)}:
                return dict(self.decode(items))
            case {"ndarray": [dtype, shape]}:
                return NDArray._wrap(Array.from_numpy(self._array(dtype, shape)), context.cpu())
            case {"numpy": [dtype, shape]}:
                return self._array(dtype, shape).copy()
            case {"scalar": [dtype, []]}:
                return self._array(dtype, [])[()]
            case {"object": [str(module), str(name), attributes]}:
                klass = _saved_objects.find_class(module, name)
                return _saved_objects.rebuild(klass, self.decode(attributes))
            case dict():
                raise MXNetError("it is damaged: its header has an entry of an unknown kind")
        return value

    def _array(self, dtype: str, shape: list[int]) -> Tensor:
        if min(shape, default=0) < 0:
            raise MXNetError(f"it is damaged: an array has the shape {tuple(shape)}")
        values = np.frombuffer(self._data, named(NAMES[NAMES.index(dtype)]), math.prod(shape))
        self._data = self._data[values.nbytes :]
        return values.reshape(shape)
