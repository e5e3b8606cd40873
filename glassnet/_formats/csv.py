"""Reads a table of numbers. Titles and headers above it are skipped, and nothing is guessed."""

from __future__ import annotations

import contextlib
import csv
import decimal
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT64, DType, Tensor, is_real

from .lines import SPREADSHEET_ERROR, Line, Lines, ambiguous_comma, shown, shows_decimal_comma

_DELIMITERS = ";\t|, "  # a comma may be a decimal one, and a space may be padding
_FILLER = _DELIMITERS + '"'
_NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_NOT_HEADINGS = {"na", "n/a", "null", "none", "true", "false"}
_ROWS_AT_ONCE = 1024


def read(name: str, width: int, dtype: DType) -> Tensor:
    """The rows of the file `name`, each of which must have `width` numbers."""
    lines = Lines(name)

    def filled() -> Iterator[Line]:
        return (line for line in lines if line.text.strip(_FILLER))

    def rows() -> Iterator[Line]:
        return itertools.dropwhile(_is_heading, filled())

    if (first := next(rows(), None)) is None:
        raise MXNetError(f"cannot read {name}: it has no rows of numbers")
    if first == next(filled()):
        _warn_of_numbered_columns(rows())
    table, waiting, count = _Table(rows, width, dtype), rows(), 0
    values = np.empty((0, width), dtype)
    while some := list(itertools.islice(waiting, _ROWS_AT_ONCE)):
        parsed = table.parse(some)
        if count + len(some) > len(values):  # it grows in place where the system can do that
            values.resize((count + len(some) + count // 8, width), refcheck=False)
        values[count : (count := count + len(some))] = parsed
    values.resize((count, width), refcheck=False)
    return values


def _is_heading(line: Line) -> bool:
    """Whether a line has words, and no field that could be a value."""
    if _CONTROL.search(line.text):  # a row that was overwritten must not be skipped
        return False
    fields = [field.strip("\"' ") for field in re.split(r"[;\t|,]", line.text)]
    if any(map(_could_be_value, fields)) or all(map(_NUMBER.fullmatch, line.text.split())):
        return False
    return any(re.match(r"[^\d.+-]", field) for field in fields)


def _could_be_value(field: str) -> bool:
    is_word = field.lower() in _NOT_HEADINGS
    return is_word or bool(_NUMBER.fullmatch(field) or SPREADSHEET_ERROR.match(field))


def _warn_of_numbered_columns(rows: Iterator[Line]) -> None:
    """pandas heads unnamed columns 0, 1, 2, ..., which could as well be a row of data."""
    first, second = next(rows), next(rows, None)
    fields = re.split(r"[;\t|,]", first.text.strip())
    is_count = fields == [str(number) for number in range(len(fields))]
    points = (row.text.count(".") for row in itertools.chain([second or first], rows))
    if is_count and all(count == len(fields) for count in points):
        message = "it is read as data, but looks like column numbers; if so, save with header=False"
        warnings.warn(str(first.error(message)), stacklevel=5)


class _Table:
    """How one file spells its rows."""

    def __init__(self, rows: Callable[[], Iterator[Line]], width: int, dtype: DType) -> None:
        self._rows, self._width, self._dtype = rows, width, dtype
        first = next(rows())
        present = [each for each in _DELIMITERS if each in first.text.strip()] or [","]
        fitting = (each for each in present if self._fits(first, each))
        self._delimiter = next(fitting, present[0])

    def parse(self, lines: Sequence[Line]) -> Tensor:
        if not is_real(self._dtype):
            return np.array([self._integers(line) for line in lines], self._dtype)
        exact = self._parse_plain(lines)
        if exact is None:
            exact = np.array([list(map(float, self._numbers(line))) for line in lines], FLOAT64)
        with np.errstate(over="ignore"):
            values = exact.astype(self._dtype)
        for row, column in np.argwhere(np.isinf(values) & np.isfinite(exact))[:1]:
            raise lines[row].error(f"{exact[row, column]} does not fit in {self._dtype}")
        return values

    def _parse_plain(self, lines: Sequence[Line]) -> Tensor | None:
        """The rows, if NumPy's faster and stricter parser reads them."""
        with contextlib.suppress(ValueError):
            texts = [line.text for line in lines]
            values = np.loadtxt(texts, FLOAT64, None, self._delimiter, ndmin=2)
            if values.shape == (len(lines), self._width):
                return values
        return None

    def _fits(self, line: Line, delimiter: str) -> bool:
        fields = self._fields(line, delimiter)
        return len(fields) == self._width and all(map(_NUMBER.fullmatch, fields))

    def _fields(self, line: Line, delimiter: str) -> list[str]:
        try:
            fields = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise line.error(str(error)) from None
        fields = [field.strip().strip("'") for field in fields]
        while len(fields) > self._width and not fields[-1]:
            fields.pop()
        return fields

    def _numbers(self, line: Line) -> list[str]:
        """A row's numbers, spelt as Python reads them."""
        fields = self._fields(line, self._delimiter)
        if len(fields) != self._width:
            raise line.error(f"it has {len(fields)} values, but the shape asks for {self._width}")
        for column, field in enumerate(fields, 1):
            if not _NUMBER.fullmatch(field):
                problem = f"{shown(field)} is not a number" if field else "the value is missing"
                raise line.error(f"column {column}: {problem}")
            if "," in field and not self._has_decimal_commas:
                raise line.error(f"column {column}: {ambiguous_comma(field)}")
        return [field.replace(",", ".") for field in fields]

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether no number has a point, and some comma cannot be one between thousands."""
        fields = (field for row in self._rows() for field in self._fields(row, self._delimiter))
        return not any("." in row.text for row in self._rows()) and shows_decimal_comma(fields)

    def _integers(self, line: Line) -> list[int]:
        limits, integers = np.iinfo(self._dtype), []
        for column, field in enumerate(self._numbers(line), 1):
            try:
                value = decimal.Decimal(field)  # a float would round large integers
                fits = limits.min <= value <= limits.max and value == int(value)
            except decimal.DecimalException:
                fits = False
            if not fits:
                raise line.error(f"column {column}: {shown(field)} does not fit in {self._dtype}")
            integers.append(int(value))
        return integers
