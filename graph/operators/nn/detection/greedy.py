"""The greedy choices of detectors: each one depends on all those before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.tensor.unary import real
from glassnet.graph.primitives.sequential import Suppress


def best_first(scores: Value, is_valid: Value, most: int = 0) -> Value:
    """The valid positions along the last axis by falling score, and then -1s.

    There are no more than `most`, if that is positive.
    """
    count = dims.minimum(scores.shape[-1], most) if most > 0 else None
    order = p.sorting_order(p.where(is_valid, scores, -math.inf), -1, False, count)
    return p.where(p.take_along_axis(is_valid, order, -1), order, -1)


def survivors(
    corners: Value, order: Value, limit: float, classes: Value | None = None, most: int = 2**62
) -> Value:
    """Which boxes in each image's `order` overlap no earlier survivor by more than `limit`."""
    bounds = p.scalar(limit, corners.dtype), p.scalar(most, INT64)
    rest = () if classes is None else (classes,)
    return p.squeeze(Suppress()(corners, p.expand_dims(order, 1), *bounds, *rest), 1)


def true_first(conditions: Value) -> Value:
    """The positions along the last axis at which `conditions` hold, and then the others."""
    return p.sorting_order(conditions, -1, ascending=False)


def rows_at(table: Value, positions: Value) -> Value:
    """Of each image's `(row, column)` table."""
    return p.take_along_axis(table, p.expand_dims(positions, 2), 1)


def on_host(
    choose: Callable[..., Sequence[Tensor]], operands: Sequence[Value], shapes: Sequence[Shape]
) -> list[Value]:
    """A host call for positions. It gets reals: negating would wrap integers, and fail on bools."""
    return p.host_call(choose, list(map(real, operands)), [Type(each, INT64) for each in shapes])


def matches(scores: Tensor, threshold: float) -> Iterator[tuple[int, int]]:
    """Pair rows with columns, best score first, for as long as the score exceeds `threshold`."""
    left = np.where(scores > threshold, scores, -np.inf)
    for _ in range(min(scores.shape)):
        row, column = divmod(int(left.argmax()), left.shape[1])
        if left[row, column] == -np.inf:
            return
        left[row, :] = left[:, column] = -np.inf
        yield row, column
