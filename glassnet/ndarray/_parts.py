"""Operators that only take a part of an array. Like indexing, they copy it and compile nothing.

Their bounds change from call to call, so a program for each would mostly be used once.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

Key: TypeAlias = tuple[slice, ...]
Bounds: TypeAlias = Sequence[int | None]


def _slice(shape: tuple[int, ...], begin: Bounds, end: Bounds, step: Bounds) -> Key | None:
    if not len(begin) == len(end) <= len(shape) or len(step) not in (0, len(begin)) or 0 in step:
        return None
    return tuple(itertools.starmap(slice, itertools.zip_longest(begin, end, step)))


def _slice_axis(shape: tuple[int, ...], axis: int, begin: int, end: int | None) -> Key | None:
    if not -len(shape) <= axis < len(shape):
        return None
    size = shape[axis]
    start, stop = (at + size if at < 0 else at for at in (begin, size if end is None else end))
    if not 0 <= start <= stop <= size:
        return None
    return (*[slice(None)] * (axis % len(shape)), slice(start, stop))


KEYS: dict[str, Callable[..., Key | None]] = {"slice": _slice, "slice_axis": _slice_axis}
"""By operator, the index for a shape and attributes. None leaves the operator to refuse them."""
