"""MXNet's parameter files, of every age.

All numbers are little-endian. A file is

    u64 0x112, u64 reserved, u64 count, count arrays, u64 count or 0, that many (u64 length, name)

and an array, in the four versions that its first word tells apart, is

    oldest        u32 rank, u32 sizes         then: i32 device type, i32 device, i32 dtype, elements
    0xF993FAC8    shape                       where a shape is: i32 rank, i64 sizes
    0xF993FAC9    i32 storage format, shape
    0xF993FACA    the same, under NumPy's rules: rank 0 is a scalar, and -1 is "no array"

A sparse array has the shape of its stored elements before its own, the dtype and shape of each
index array after its dtype, and the index arrays after its elements.
"""

from __future__ import annotations

import contextlib
import io
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from glassnet._formats import files, open_formats
from glassnet._formats.compressed import CSR, DENSE, ROW_SPARSE, Compressed
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT32,
    INT64,
    NAMES,
    UINT8,
    DType,
    Tensor,
    code_of,
    is_signed,
    named,
)
from glassnet.graph.limits import MOST_AXES
from glassnet.runtime import system, threads
from glassnet.runtime.memory import capacity
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array

_WIDE_SIZES, _WITH_FORMAT, _NUMPY_SHAPES = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_NO_FORMAT, _DENSE, _ROW_SPARSE, _CSR = -1, 0, 1, 2
_INDEX_ARRAYS = {_NO_FORMAT: 0, _DENSE: 0, _ROW_SPARSE: 1, _CSR: 2}
_STYPES = (DENSE, ROW_SPARSE, CSR)
_LEAST_ARRAY_BYTES = 4


Contents = Array | Compressed
Place = tuple[int, int]
"""MXNet's numbers for the kind of device that an array is saved from, and for which of them."""


def save(
    fname: files.FileName,
    names: Sequence[str] | None,
    arrays: Sequence[Contents],
    places: Sequence[Place],
    numpy_shapes: bool = False,
) -> None:
    """In MXNet's format, unless the suffix names an open one. Without `names` it is a list."""
    if open_formats.save(fname, names, arrays):
        return
    # MXNet reads the newest version in NumPy mode alone, and no other in that mode.
    is_newest = numpy_shapes or not all(array.shape for array in arrays)
    version = _NUMPY_SHAPES if is_newest else _WITH_FORMAT
    with files.atomic_write(fname) as file:
        file.write(files.PARAMETER_FILE_MAGIC + struct.pack("<QQ", 0, len(arrays)))
        for array, place in zip(arrays, places, strict=True):
            _write_array(file, array, version, place)
        file.write(struct.pack("<Q", len(names or ())))
        for name in names or ():
            encoded = name.encode(errors="surrogateescape")
            file.write(struct.pack("<Q", len(encoded)) + encoded)


def _write_array(file: BinaryIO, array: Contents, version: int, place: Place) -> None:
    stype = array.stype if isinstance(array, Compressed) else DENSE
    file.write(struct.pack("<Ii", version, _STYPES.index(stype)))
    if isinstance(array, Compressed):
        parts = array.ordered()
        values, indices = parts.values, [x for x in (parts.indptr, parts.indices) if x is not None]
        file.write(_packed_shape(values.shape))
    else:
        values, indices = array.read(), []
    file.write(_packed_shape(array.shape))
    file.write(struct.pack("<iii", *place, code_of(values.dtype)))
    for each in indices:
        file.write(struct.pack("<i", code_of(each.dtype)) + _packed_shape(each.shape))
    for each in values, *indices:
        file.write(_bytes_of(each))


def _packed_shape(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _bytes_of(values: Tensor) -> memoryview:
    return values.reshape(-1).view(UINT8).data


class _Block(NamedTuple):
    """Elements that lie in the file, from the byte `start` on."""

    shape: tuple[int, ...]
    dtype: DType
    start: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class _Saved(NamedTuple):
    """Where an array's parts lie in the file."""

    shape: tuple[int, ...]
    format: int
    elements: _Block
    indices: list[_Block]


class _Reader:
    """Reads a file of known length, and trusts no size in it before comparing the two."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._length = file, file.seek(0, io.SEEK_END)
        self._ahead: dict[_Block, Array | None] = {}
        self.place = "the header"
        """What is being read, for error messages."""
        file.seek(0)

    def contents(self) -> tuple[list[_Saved], list[str]]:
        """The layout of the whole file. No element is read, and nothing large is allocated."""
        kind = files.recognise(self._file.read(files.HEAD_BYTES))
        if kind is not files.Kind.PARAMETERS:
            raise MXNetError(f"it is {kind}" if kind else "it is not an MXNet parameter file")
        self._file.seek(len(files.PARAMETER_FILE_MAGIC))
        _, count = self._numbers("Q", 2)
        self._require(count * _LEAST_ARRAY_BYTES, f"a list of {count:,} arrays")
        arrays = [self._array() for _ in self._each("array", count)]
        self.place = "the names"
        if (named := self._number("Q")) not in (0, count):
            raise MXNetError(f"there are {named:,} names for {count:,} arrays")
        return arrays, [self._name() for _ in self._each("name", named)]

    def read_ahead(self, blocks: Sequence[_Block]) -> None:
        """Have several threads read the large blocks. `read` reports whatever goes wrong."""
        large = [block for block in blocks if block.nbytes >= threads.LARGE_BYTES]
        count = threads.threads_for_filling(total := sum(block.nbytes for block in large))
        if count > 1 and isinstance(self._file, io.BufferedReader) and system.read_into:
            slabs = Slabs(total)
            self._ahead = {x: Array(x.shape, x.dtype, slabs.take(x.nbytes)) for x in large}
            self._ahead = threads.in_threads(self._read_beside_others, large, count)

    def _read_beside_others(self, block: _Block) -> Array | None:
        with contextlib.suppress(OSError, MXNetError):
            array = self._ahead[block]
            assert array is not None
            place = self._file.fileno(), [_bytes_of(array.write())], block.start
            if system.read_into and system.read_into(*place) == array.nbytes:
                return array
        return None

    def read(self, block: _Block) -> Array:
        if (array := self._ahead.pop(block, None)) is None:
            array = Array(block.shape, block.dtype)
            self._file.seek(block.start)
            if array.nbytes and self._file.readinto(_bytes_of(array.write())) != array.nbytes:
                raise MXNetError("the file became shorter while it was read")
        if block.dtype == BOOL and array.nbytes and array.read().view(UINT8).max() > 1:
            raise MXNetError("it holds booleans that are neither 0 nor 1")
        array.storage.seal()
        return array

    def _each(self, what: str, count: int) -> Iterator[int]:
        for index in range(count):
            self.place = f"{what} {index + 1} of {count}"
            yield index

    def _array(self) -> _Saved:
        version = self._number("I")
        format = self._number("i") if version in (_WITH_FORMAT, _NUMPY_SHAPES) else _DENSE
        if format not in _INDEX_ARRAYS:
            raise MXNetError(f"{format} is not a storage format")
        if _INDEX_ARRAYS[format]:
            self._shape()  # of the stored elements, but MXNet can write it before it knows them
        if version in (_WIDE_SIZES, _WITH_FORMAT, _NUMPY_SHAPES):
            rank, size_code = self._number("i"), "q"
        else:
            rank, size_code = version, "I"
        if rank == (-1 if version == _NUMPY_SHAPES else 0):  # MXNet's array without a value
            return _Saved((0,), _DENSE, _Block((0,), FLOAT32, 0), [])
        shape = self._sizes(rank, size_code)
        self._numbers("i", 2)  # the device that it was saved from
        dtype = self._dtype()
        index_types = [(self._dtype(), self._shape()) for _ in range(_INDEX_ARRAYS[format])]
        # One stored element, or row, belongs to each position in the last index array.
        stored = (*index_types[-1][1], *shape[len(index_types) :]) if index_types else shape
        elements = self._block(dtype, stored)
        return _Saved(shape, format, elements, [self._block(*each) for each in index_types])

    def _shape(self) -> tuple[int, ...]:
        return self._sizes(self._number("i"), "q")

    def _sizes(self, rank: int, code: str) -> tuple[int, ...]:
        if not 0 <= rank <= MOST_AXES:
            raise MXNetError(f"it claims {rank:,} axes, but the limit is {MOST_AXES}")
        shape = self._numbers(code, rank)
        # Beside an empty axis the others are backed by no bytes, but must still be addressable.
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
            raise MXNetError(f"the shape {shape} is impossible")
        return shape

    def _dtype(self) -> DType:
        code = self._number("i")
        if not 0 <= code < len(NAMES):
            raise MXNetError(f"its dtype has the code {code}, which is not a supported one")
        return named(NAMES[code])

    def _block(self, dtype: DType, shape: tuple[int, ...]) -> _Block:
        nbytes = math.prod(shape) * dtype.itemsize
        self._require(nbytes, f"{dtype} data of shape {shape}")
        return _Block(shape, dtype, self._file.seek(nbytes, io.SEEK_CUR) - nbytes)

    def _name(self) -> str:
        return self._bytes(self._number("Q")).decode(errors="surrogateescape")

    def _number(self, code: str) -> int:
        return self._numbers(code, 1)[0]

    def _numbers(self, code: str, count: int) -> tuple[int, ...]:
        layout = f"<{count}{code}"
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))

    def _bytes(self, count: int) -> bytes:
        self._require(count, "the next field")
        return self._file.read(count)

    def _require(self, nbytes: int, what: str) -> None:
        if nbytes > (left := self._length - self._file.tell()):
            raise MXNetError(
                f"{what} needs {nbytes:,} bytes, but only {left:,} are left; "
                "the file is cut short or damaged"
            )


def load_file(path: files.FileName) -> Mapping[str, Contents] | Sequence[Contents]:
    with files.reading(path) as file:
        readable = file if file.seekable() else io.BytesIO(files.read_rest(file))
        return load(readable, files.file_name(path))


def load(file: io.BufferedIOBase, source: str) -> Mapping[str, Contents] | Sequence[Contents]:
    """From a file in MXNet's format or an open one. `source` names it in errors."""
    if (loaded := open_formats.load(file, source)) is not None:
        return loaded
    reader, arrays = _Reader(file), list[Contents]()
    try:
        saved, names = reader.contents()
        reader.place = "the arrays"
        blocks = [block for entry in saved for block in (entry.elements, *entry.indices)]
        capacity.require(sum(block.nbytes for block in blocks))
        reader.read_ahead(blocks)
        labels = [repr(name) for name in names] or [str(i + 1) for i in range(len(saved))]
        for label, entry in zip(labels, saved):
            reader.place = f"array {label}"
            array = reader.read(entry.elements)
            if entry.indices:
                indices = [reader.read(block).read() for block in entry.indices]
                arrays.append(_sparse(entry, array.read(), indices))
            else:
                arrays.append(array)
        reader.place = "the names"
        return _by_name(names, arrays) if names else arrays
    except MXNetError as error:
        raise MXNetError(f"cannot load {source}: {reader.place}: {error}") from None


def load_pickled(content: bytes | bytearray) -> Array:
    """The one array, made dense, whose bytes MXNet puts into a pickle."""
    whole = files.PARAMETER_FILE_MAGIC + struct.pack("<QQ", 0, 1) + content + struct.pack("<Q", 0)
    (array,) = load(io.BytesIO(whole), "a pickled array")
    assert not isinstance(array, str)
    return array if isinstance(array, Array) else array.to_dense()


def _by_name(names: list[str], arrays: list[Contents]) -> dict[str, Contents]:
    named: dict[str, Contents] = {}
    for name, array in zip(names, arrays):
        if (first := named.setdefault(name, array)) is not array and _saved(first) != _saved(array):
            raise MXNetError(f"two different arrays are called {name!r}")
    return named


def _saved(array: Contents) -> bytes:
    _write_array(file := io.BytesIO(), array, _NUMPY_SHAPES, (0, 0))
    return file.getvalue()


def _sparse(saved: _Saved, values: Tensor, indices: list[Tensor]) -> Contents:
    """It takes no more memory than its parts do in the file, whatever its shape claims."""
    if any(not is_signed(each.dtype) or each.ndim != 1 for each in indices):
        raise MXNetError("its sparse indices are not lists of integers")
    *indptr, positions = (each.astype(INT64) for each in indices)
    if indptr and indptr[0].size:  # where elements cancelled, MXNet leaves unused room at the end
        values, positions = values[: indptr[0][-1]], positions[: indptr[0][-1]]
    return Compressed(_STYPES[saved.format], saved.shape, values, positions, *indptr).ordered()
