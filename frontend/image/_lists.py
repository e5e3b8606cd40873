"""Reads image lists, whose lines have a key, labels and a path, with tabs between them."""

from __future__ import annotations

import numpy as np

from glassnet import _files
from glassnet.graph.dtypes import FLOAT64, Tensor
from glassnet.io._sources import read_lines, shown


def read(path: _files.FileName) -> dict[int, tuple[Tensor, str]]:
    """Each key's labels and path, in the order of the lines."""
    entries = {}
    for line in read_lines(_files.file_name(path)):
        try:
            number, first, *others, name = line.text.strip().split("\t")
            key, labels = int(number), np.array([first, *others], FLOAT64)
        except ValueError:
            problem = "is not a key, labels and a path with tabs between them"
            raise line.error(f"{shown(line.text)} {problem}") from None
        if key in entries:
            raise line.error(f"the key {key} is given twice")
        entries[key] = labels, name
    return entries
