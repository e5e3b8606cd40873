"""Reading between an array's elements."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

from glassnet.graph import primitives as p
from glassnet.graph.ir import Value


def _neighbours(position: Value) -> list[tuple[Value, Value]]:
    """The whole positions on either side, each with its share."""
    below = p.floor(position)
    fraction = position - below
    return [(below, 1 - fraction), (below + 1, fraction)]


def _total(terms: Iterator[Value]) -> Value:
    return sum(terms, next(terms))


def _weighted(data: Value, axis: int, taps: Sequence[tuple[Value, Value]]) -> Value:
    """An element without a share adds nothing, even a NaN. So a size that stays is a copy."""

    def term(at: Value, shares: Value) -> Value:
        share = p.along(shares.astype(data.dtype), axis, data.ndim)
        return p.where(p.equal(share, 0), -0.0, p.take(data, at, axis) * share)

    return _total(itertools.starmap(term, taps))


def linear(data: Value, axis: int, positions: Value) -> Value:
    """Interpolate `axis` at a vector of positions. Beyond its ends, `data` repeats its edges."""
    return _weighted(data, axis, _neighbours(positions))


def cubic(data: Value, axis: int, positions: Value) -> Value:
    """As `linear`, with Keys's cubic kernel over four elements."""
    sharpness = -0.75  # OpenCV's choice
    taps = []
    for (near, share), outwards in zip(_neighbours(positions), (-1, 1)):
        distance = 1 - share
        taps.append(
            (near, ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1)
        )
        taps.append((near + outwards, sharpness * distance * share * share))
    return _weighted(data, axis, taps)


def bilinear(
    data: Value, leading: Sequence[Value], y: Value, x: Value, outside: Literal["edge", "zero"]
) -> Value:
    """`p.gather(data, [*leading, y, x])` for real `y` and `x`."""
    height, width = data.shape[len(leading) : len(leading) + 2]

    def corner(row: Value, column: Value) -> Value:
        found = p.gather(data, [*leading, row, column])
        if outside == "edge":
            return found
        return p.where((row >= 0) & (row < height) & (column >= 0) & (column < width), found, 0)

    corners = itertools.product(_neighbours(y), _neighbours(x))
    return _total(corner(row, column) * (up * left) for (row, up), (column, left) in corners)
