"""The greedy choices of detectors, in NumPy: each one depends on all those before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT64, INT64, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.tensor.unary import real

# Rows of the table of overlaps that are computed at once. Suppressed boxes then cost little.
_BLOCK = 128


def on_host(
    choose: Callable[..., Sequence[Tensor]], operands: Sequence[Value], results: Sequence[Type]
) -> list[Value]:
    """A host call on reals: negating and subtracting would wrap integers, and fail on bools."""
    found = p.host_call(choose, list(map(real, operands)), [_real(each) for each in results])
    return [value.astype(wanted.dtype) for value, wanted in zip(found, results)]


def _real(result: Type) -> Type:
    return (
        result if result.dtype.kind == "f" or result.dtype == INT64 else Type(result.shape, FLOAT64)
    )


def overlaps(left: Tensor, right: Tensor) -> Tensor:
    """The intersection over union of each box in `left` with each in `right`, given by corners."""
    (x0, y0, x1, y1), (u0, v0, u1, v1) = left.T[:, :, None], np.ascontiguousarray(right.T)
    with np.errstate(all="ignore"):
        shared = np.maximum(np.minimum(x1, u1) - np.maximum(x0, u0), 0)
        shared *= np.maximum(np.minimum(y1, v1) - np.maximum(y0, v0), 0)
        union = (x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - shared
        return np.where(union > 0, shared / union, 0)


def best_first(scores: Tensor, limit: int) -> Tensor:
    """The positions of the `limit` highest scores, or of all unless `limit` is positive."""
    return np.argsort(-scores, kind="stable")[: limit if limit > 0 else None]


def survivors(
    boxes: Tensor,
    too_close: Callable[[Tensor], Tensor],
    classes: Tensor | None = None,
    enough: int | None = None,
) -> Tensor:
    """The positions of the boxes whose overlap with no earlier survivor is `too_close`.

    Boxes of different `classes` do not compete. The search stops when it has found `enough`.
    """
    alive = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _BLOCK):
        if enough is not None and alive[:start].sum() >= enough:
            break
        rows = start + np.flatnonzero(alive[start : start + _BLOCK])
        spared = ~too_close(overlaps(boxes[rows], boxes[start:]))
        if classes is not None:
            spared |= classes[rows, None] != classes[start:]
        for row, others in zip(rows.tolist(), spared):
            if alive[row]:
                alive[row + 1 :] &= others[row + 1 - start :]
    return np.flatnonzero(alive)[:enough]


def matches(scores: Tensor, threshold: float) -> Iterator[tuple[int, int]]:
    """Pair rows with columns, best score first, for as long as the score exceeds `threshold`."""
    left = np.where(scores > threshold, scores, -np.inf)
    for _ in range(min(scores.shape)):
        row, column = divmod(int(left.argmax()), left.shape[1])
        if left[row, column] == -np.inf:
            return
        left[row, :] = left[:, column] = -np.inf
        yield row, column
