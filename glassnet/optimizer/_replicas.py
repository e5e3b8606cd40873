"""States that MXNet kept for each context apart, as it does when its kvstore does not update."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet.ndarray import NDArray


def merged(states: dict[Any, Any], shapes: Mapping[int, Sequence[int]]) -> dict[Any, Any]:
    """One state for the weight at each position of `shapes`; or `states`, if of another form.

    With `n` contexts, the weight at position `i` has the keys from `n * i` on. Their states are
    equal if a kvstore summed the gradients. Otherwise they are averaged, as the saved weights are.
    """
    count = len(states) // max(len(shapes), 1)
    keys = {position: range(count * position, count * (position + 1)) for position in shapes}
    if count < 2 or states.keys() != {key for run in keys.values() for key in run}:
        return states
    try:
        return {i: _mean([states[key] for key in keys[i]], shape) for i, shape in shapes.items()}
    except ValueError:
        return states


def _mean(states: Sequence[Any], shape: Sequence[int]) -> Any:
    """Raises a ValueError unless all are states of a weight of this shape."""
    first = states[0]
    if any(type(each) is not type(first) for each in states):
        raise ValueError
    if isinstance(first, (tuple, list)):
        return type(first)(_mean(parts, shape) for parts in zip(*states, strict=True))
    if not isinstance(first, NDArray):
        return first
    if first.shape[:1] != shape[:1]:
        raise ValueError
    mean = np.stack([each.asnumpy() for each in states]).mean(0, np.float64)
    return ndarray.array(mean, first.context, first.dtype)
