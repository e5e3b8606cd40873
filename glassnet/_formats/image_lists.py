"""Reads image lists, whose lines have a key, labels and a path, with tabs between them."""

from __future__ import annotations

import csv
import itertools

import numpy as np

from glassnet._formats import files
from glassnet._formats.lines import Line, read_lines, shown
from glassnet.graph.dtypes import FLOAT64, Tensor


def read(path: files.FileName) -> dict[int, tuple[Tensor, str]]:
    """Each key's labels and path, in the order of the lines."""
    entries = {}
    lines = read_lines(files.file_name(path))
    for line in list(itertools.dropwhile(_is_heading, lines)) or lines:
        try:
            number, first, *others, name = _fields(line.text.strip())
            key, labels = int(number), np.array([first, *others], FLOAT64)
        except (ValueError, csv.Error):
            problem = "is not a key, labels and a path with tabs between them"
            raise line.error(f"{shown(line.text)} {problem}") from None
        if key in entries:
            raise line.error(f"the key {key} is given twice")
        entries[key] = labels, name
    return entries


def _is_heading(line: Line) -> bool:
    return line.text.replace("\t", " ").isprintable() and not any(map(str.isdigit, line.text))


def _fields(text: str) -> list[str]:
    """A spreadsheet may quote every field, or put semicolons or commas between them."""
    delimiter = next((each for each in "\t;," if each in text), "\t")
    if delimiter == "\t" and not text.startswith('"'):
        return text.split("\t")  # a quote is a part of the path
    return next(csv.reader([text], delimiter=delimiter))
