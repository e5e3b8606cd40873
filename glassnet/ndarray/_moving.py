"""The operators that a device carries out without a program, as their forms change too often.

Each gives None for a call that it leaves to the operator, which may then refuse it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet._support.errors import MXNetError
from glassnet.graph.network.nodes import Entry, Node
from glassnet.name import NameManager
from glassnet.runtime.memory.storage import Array

from . import _indexing, _linear
from ._tape import Gradients, TapeNode, mode
from .ndarray import NDArray

MOST_COMPILED = 4
"""A program joins so many arrays, on all cores. Longer lists tend to have ever new lengths."""


def _slicer(key_of: Callable[..., _indexing.Key | None]) -> Callable[..., NDArray | None]:
    def sliced(inputs: Sequence[NDArray], **attributes: Any) -> NDArray | None:
        whole = inputs[0]._array
        if (key := key_of(whole.shape, **attributes)) is None:
            return None
        copy = whole.device.select(whole, (*key, ...), always_copy=True)
        part = inputs[0]._wrap(copy, inputs[0]._context)
        if mode.recording:
            _linear.selected(inputs[0], part, (*key, ...))
        return part

    return sliced


def _reshape(
    inputs: Sequence[NDArray], shape: tuple[int, ...], reverse: bool, **older: Any
) -> NDArray | None:
    with contextlib.suppress(MXNetError):
        return NDArray.reshape(inputs[0], shape=shape, reverse=reverse).copy() if shape else None
    return None


def _concat(inputs: Sequence[NDArray], dim: int) -> NDArray | None:
    arrays = [each._array for each in inputs]
    rank, dtype, device = len(arrays[0].shape), arrays[0].dtype, arrays[0].device
    if not -rank <= dim < rank:
        return None
    axis, kinds = dim % rank, {(each.shape, each.dtype, each.device) for each in arrays}
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    common = rank, before, after, dtype, device
    if any((len(s), s[:axis], s[axis + 1 :], *rest) != common for s, *rest in kinds):
        return None
    whole = Array((*before, sum(each.shape[axis] for each in arrays), *after), dtype, device=device)
    device.join(whole, arrays, axis)
    result = inputs[0]._wrap(whole, inputs[0]._context)
    if mode.recording:
        _Joined(inputs, result, axis)
    return result


def _stack(inputs: Sequence[NDArray], axis: int) -> NDArray | None:
    shape = inputs[0].shape
    is_valid = -len(shape) - 1 <= axis <= len(shape) and all(x.shape == shape for x in inputs)
    if not is_valid:
        return None
    axis %= len(shape) + 1
    return _concat([x._reshaped((*shape[:axis], 1, *shape[axis:])) for x in inputs], axis)


class _Joined(TapeNode):
    __slots__ = ("_axis", "_bounds")

    def __init__(self, inputs: Sequence[NDArray], output: NDArray, axis: int) -> None:
        super().__init__(inputs)
        self._axis = axis
        self._bounds = [0, *itertools.accumulate(each.shape[axis] for each in inputs)]
        self.produce([output])

    def pull(self, gradients: Gradients, targets: Sequence[Array | None]) -> Gradients:
        if (whole := gradients[0]) is None:
            return ()
        return [whole.slice_axis(self._axis, *self._bounds[at : at + 2]) for at in self.wanted]

    def rebuild(self, inputs: Sequence[Any]) -> Sequence[Any]:
        attrs = {"dim": str(self._axis), "num_args": str(len(inputs))}
        name = NameManager.current.get(None, "concat")
        node = Node("Concat", name, attrs, tuple(each._entry() for each in inputs))
        return [type(inputs[0])([Entry(node)])]


MOVES: dict[str, Callable[..., NDArray | None]] = {
    **{name: _slicer(key_of) for name, key_of in _indexing.KEYS.items()},
    "Concat": _concat,
    "Reshape": _reshape,
    "stack": _stack,
}
