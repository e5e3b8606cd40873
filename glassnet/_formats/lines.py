"""The bytes and lines of data files, however they were saved."""

from __future__ import annotations

import csv
import gzip
import io
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glassnet._formats import files
from glassnet._formats.files import HEAD_BYTES, FileName, file_name, recognise
from glassnet._formats.files import read_bytes as read_file
from glassnet._support.errors import MXNetError
from glassnet._support.text import decode
from glassnet.graph.dtypes import FLOAT64, Tensor
from glassnet.runtime.memory import capacity

_GZIP, _BEST_COMPRESSION = b"\x1f\x8b", 1032
_TYPOGRAPHY = {"\ufeff": "", "\u2212": "-", "\u00a0": " ", "\r\n": "\n", "\r": "\n"}
_PIECE = re.compile(r".{1,65536}(?:(?<=\r)\n?|[^\r\n]*\r?\n?)", re.DOTALL)
"""Some whole lines."""
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ZERO_FRACTION = re.compile(r"\.0*\s*$")

SPREADSHEET_ERROR = re.compile(r"#[A-Z]+(/0)?[!?]|#N/A|###+[,;\t]")
"""A cell such as `#DIV/0!`. It starts like a comment, but stands for a value."""


class Line(NamedTuple):
    file: str
    number: int
    text: str

    def error(self, problem: str) -> MXNetError:
        return MXNetError(f"{self.file}, line {self.number}: {problem}")


def files_in(path: FileName) -> list[str]:
    """`path` itself or, for a folder, its visible files in the order of their names."""
    name = file_name(path)
    if not os.path.isdir(name):
        return [name]
    paths = [os.path.join(name, each) for each in sorted(os.listdir(name)) if each[0] not in "._"]
    if not (files := [each for each in paths if os.path.isfile(each)]):
        raise MXNetError(f"cannot read {name}: the folder has no files")
    return files


def read_bytes(name: str) -> bytes:
    """A file's contents, unpacked if it is gzip'd. One of a kind that is no data is refused."""
    contents = read_file(name)
    if contents.startswith(_GZIP):
        try:
            _require_room_to_unpack(name, contents)
            contents = gzip.decompress(contents)
        except (OSError, EOFError, zlib.error, MemoryError) as error:
            raise MXNetError(f"cannot unpack {name}: {str(error) or 'it is too large'}") from None
    if kind := recognise(contents[:HEAD_BYTES]):
        raise MXNetError(f"cannot read {name}: it is {kind}")
    return contents


def _require_room_to_unpack(name: str, packed: bytes) -> None:
    """A gzip file does not say how large it is, so one that might not fit is measured."""
    most, size = _BEST_COMPRESSION * len(packed), 0
    if most >= capacity.LARGE and most > (room := capacity.room()[0]):
        with gzip.open(io.BytesIO(packed)) as file:
            while size <= room and (piece := file.read(2**20)):
                size += len(piece)
        capacity.require(size, f"the unpacked contents of {name}")


class Lines:
    """Those of a file that are neither blank nor comments. They are made anew for each reader."""

    def __init__(self, name: str) -> None:
        self._name, self._text = name, decode(read_bytes(name)).rstrip("\x1a")

    def __iter__(self) -> Iterator[Line]:
        numbers = itertools.count(1)
        for piece in _PIECE.finditer(self._text):
            text = piece[0]
            for typed, plain in _TYPOGRAPHY.items():
                text = text.replace(typed, plain)
            for line, number in zip(text.removesuffix("\n").split("\n"), numbers):
                if line.lstrip()[:1] not in ("", "#") or SPREADSHEET_ERROR.match(line.lstrip()):
                    yield Line(self._name, number, line)


def shown(field: str) -> str:
    return repr(field if len(field) <= 40 else f"{field[:40]}...")


def shows_decimal_comma(fields: Iterable[str]) -> bool:
    """Whether some comma cannot be one between thousands."""
    return any("," in field and not _WITH_THOUSANDS.fullmatch(field.strip()) for field in fields)


def ambiguous_comma(field: str) -> str:
    return (
        f"the comma in {shown(field)} may mark decimals or thousands; "
        "save the numbers with a decimal point, and without thousands separators"
    )


def read_image_list(path: files.FileName) -> dict[int, tuple[Tensor, str]]:
    """Each key's labels and path, in the order of the lines."""
    entries = {}
    lines = list(Lines(files.file_name(path)))
    commas: dict[str, Line] = {}
    has_points = False
    for line in list(itertools.dropwhile(_is_heading, lines)) or lines:
        try:
            *numbers, name = _fields(line.text.strip())
            commas |= {each: line for each in numbers if "," in each}
            has_points |= any("." in each for each in numbers)
            number, first, *others = (each.replace(",", ".") for each in numbers)
            key, labels = int(_ZERO_FRACTION.sub("", number)), np.array([first, *others], FLOAT64)
        except (ValueError, csv.Error):
            problem = "is not a key, labels and a path with tabs between them"
            raise line.error(f"{shown(line.text)} {problem}") from None
        if key in entries:
            raise line.error(f"the key {key} is given twice")
        entries[key] = labels, name
    if commas and (has_points or not shows_decimal_comma(commas)):
        field, line = next(iter(commas.items()))
        raise line.error(ambiguous_comma(field))
    return entries


def _is_heading(line: Line) -> bool:
    return line.text.replace("\t", " ").isprintable() and not any(map(str.isdigit, line.text))


def _fields(text: str) -> list[str]:
    """A spreadsheet may quote every field, or put semicolons or commas between them."""
    delimiter = next((each for each in "\t;," if each in text), "\t")
    if delimiter == "\t" and not text.startswith('"'):
        return text.split("\t")  # a quote is a part of the path
    return next(csv.reader([text], delimiter=delimiter))
