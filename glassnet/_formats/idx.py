"""Reads MNIST's IDX files: two zero bytes, a type, a rank, big-endian u32 sizes, the elements."""

from __future__ import annotations

import math
import struct

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import UINT8, Tensor

from .lines import read_bytes

_UNSIGNED_BYTES = b"\0\0\x08"
_KINDS = {1: "labels", 3: "images"}


def read(name: str, rank: int) -> Tensor:
    """The labels (`rank` 1) or images (`rank` 3) in a file."""
    contents, start = read_bytes(name), 4 + 4 * rank
    if not contents.startswith(_UNSIGNED_BYTES) or len(contents) < 8:
        raise MXNetError(f"cannot read {name}: it is not an MNIST (IDX) file of bytes")
    if contents[3] != rank:
        holds = _KINDS.get(contents[3], f"an array with {contents[3]} axes")
        raise MXNetError(f"cannot read {name}: it holds {holds}, not {_KINDS[rank]}")
    shape = struct.unpack(f">{rank}I", contents[4:start].ljust(4 * rank, b"\0"))
    if (size := start + math.prod(shape)) != len(contents) or 0 in shape:
        raise MXNetError(
            f"cannot read {name}: {_KINDS[rank]} of shape {shape} make {size:,} bytes, "
            f"but it has {len(contents):,}; the file is empty, cut short or damaged"
        )
    return np.frombuffer(contents, UINT8, offset=start).reshape(shape)
