"""Reads LibSVM files, whose lines are `label index:value index:value ...`, counting from 0.

A label may be written `label:weight`. As in MXNet, nothing gives out that weight.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from glassnet._formats.compressed import CSR, Compressed
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, INT64, Tensor

from .lines import Line, Lines, shown

_LARGEST = float(np.finfo(FLOAT32).max) * (1 + 2**-25)  # what is below this rounds to a float32


def read(names: Sequence[str], width: int) -> tuple[Tensor, Compressed]:
    """The labels, and the matrix with `width` columns, of all the files' lines."""
    labels, indptr = [], [0]
    columns: list[int] = []
    values: list[float] = []
    for line in (line for name in names for line in Lines(name)):
        label, *pairs = line.text.partition("#")[0].split()
        label, is_weighted, weight = label.partition(":")
        labels.append(_number(line, label, "the label"))
        if is_weighted:
            _number(line, weight, "the weight")
        features = _features(line, pairs, width)
        columns += (own := sorted(features))
        values += map(features.__getitem__, own)
        indptr.append(len(columns))
    if not labels:
        raise MXNetError(f"cannot read {', '.join(names)}: there are no examples")
    parts = np.array(values, FLOAT32), np.array(columns, INT64), np.array(indptr, INT64)
    return np.array(labels, FLOAT32), Compressed(CSR, (len(labels), width), *parts)


def _features(line: Line, pairs: Sequence[str], width: int) -> dict[int, float]:
    features = {}
    for pair in pairs:
        index, colon, value = pair.partition(":")
        if index == "qid":  # which query a ranked example belongs to
            continue
        if not (colon and index.isdecimal() and len(index) < 20):
            raise line.error(f"{shown(pair)} is not of the form index:value")
        if (column := int(index)) >= width:
            hint = "; indices count from 0, so use a shape one larger" if column == width else ""
            raise line.error(f"the index {column} is too large for the shape ({width},){hint}")
        if column in features:
            raise line.error(f"the index {column} is given twice")
        features[column] = _number(line, value, "the value")
    return features


def _number(line: Line, text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise line.error(f"{what} {shown(text)} is not a number") from None
    if _LARGEST < abs(value) < math.inf:
        raise line.error(f"{what} {shown(text)} does not fit in float32")
    return value
