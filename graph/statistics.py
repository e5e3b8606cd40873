"""The statistics of a tensor, written on primitives so that they take one pass over it.

The tensor comes in pieces whose first axis counts rows. Rows are folded in parallel, each in one
sweep, and their partial results are folded again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT64, INT32, INT64, is_real, widened
from glassnet.graph.ir import Value
from glassnet.graph.primitives.reductions import Fold

COUNT = 7
"""How many numbers `summarize` gives."""


def summarize(first: Value, pieces: Sequence[Value]) -> Value:
    """The min, max, mean and deviation of the finite elements; the zeros, NaNs and infinities.

    `first` holds one of the elements, if there is any. Sums are taken around it, so a small spread
    around a large mean does not cancel.
    """
    first = first.astype(FLOAT64)
    origin = p.where(abs(first) < math.inf, first, 0).sum()
    lowest, highest, total, squares, zeros, nans, finite = (
        p.reduce(column[0][0], p.concatenate([rows for _, rows in column], 0), keepdims=True)
        for column in zip(*(_fold_rows(piece, origin) for piece in pieces))
    )
    lowest, highest, zeros, nans, finite = (
        each.astype(FLOAT64) for each in (lowest, highest, zeros, nans, finite)
    )
    extremes = [p.where(finite > 0, each, math.nan) for each in (lowest, highest)]
    offset = total / finite
    deviation = p.sqrt(p.maximum(squares / finite - offset * offset, 0))
    infinities = p.scalar(dims.total(piece.size for piece in pieces), FLOAT64) - finite - nans
    return p.concatenate([*extremes, origin + offset, deviation, zeros, nans, infinities], 0)


def _fold_rows(piece: Value, origin: Value) -> list[tuple[Fold, Value]]:
    """Each partial result as a vector over the rows, with the fold that completes it."""
    x = piece.astype(widened(piece.dtype) if is_real(piece.dtype) else FLOAT64)
    magnitude = abs(x)  # all else is computed from it, which makes the reductions one group
    is_finite = magnitude < math.inf
    centred = p.where(is_finite, x.astype(FLOAT64) - origin, 0)
    length = dims.product(piece.shape[1:])
    counter = INT32 if isinstance(length, int) and length < 2**31 else INT64

    def folded(fold: Fold, terms: Value) -> tuple[Fold, Value]:
        rows = p.reduce(fold, terms, range(1, piece.ndim), keepdims=True)
        return fold, (rows if is_real(rows.dtype) else rows.astype(INT64)).reshape(rows.shape[0])

    return [
        folded("minimum", p.where(is_finite, x, math.inf)),
        folded("maximum", p.where(is_finite, x, -math.inf)),
        folded("add", centred),
        folded("add", centred * centred),
        folded("add", p.equal(magnitude, 0).astype(counter)),
        folded("add", p.not_equal(magnitude, magnitude).astype(counter)),
        folded("add", is_finite.astype(counter)),
    ]
