"""Records what NDArray does without operators: views, copies, indexing and assignment."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet.runtime.memory.storage import Array

from ._tape import Linear, mode

if TYPE_CHECKING:
    from .ndarray import NDArray


def copied(input: NDArray, output: NDArray) -> None:
    """`output` has the elements of `input`, perhaps in another shape, dtype or context."""
    shape, dtype, context = input.shape, input.dtype, input._context
    made, made_dtype = output.shape, output.dtype

    def adjoint(gradient: NDArray) -> NDArray:
        return gradient._reshaped(shape).astype(dtype, copy=False).as_in_context(context)

    def symbolic(symbol: Any) -> Any:
        symbol = symbol if made == shape else symbol.reshape(made)
        return symbol if made_dtype == dtype else symbol.astype(made_dtype)

    Linear(input, output, adjoint, symbolic)


def selected(input: NDArray, output: NDArray, key: tuple[Any, ...]) -> None:
    """`output` is `input[key]`, for a NumPy key."""
    shape, made = input.shape, output.shape

    def symbolic(symbol: Any) -> Any:
        parts = [slice(k, k + 1 or None) if isinstance(k, int) else k for k in key[:-1]]
        begin, end, step = zip(*((part.start, part.stop, part.step) for part in parts))
        return symbol.slice(begin=begin, end=end, step=step).reshape(made)

    is_plain = len(key) > 1 and all(isinstance(item, (int, slice)) for item in key[:-1])
    is_plain = is_plain and key[-1] is ...
    Linear(input, output, lambda g: _scattered(g, shape, key), symbolic if is_plain else None)


def assigned(value: NDArray, target: NDArray, key: tuple[Any, ...]) -> None:
    """`target[key]` has become `value`, and the rest of `target` is constant."""
    shape, dtype, context = value.shape, value.dtype, value._context
    # Assigning the elements' numbers tells where each went, however it was broadcast or repeated.
    origins = np.full(target.shape, -1)
    origins[key] = np.arange(value.size).reshape(shape)
    places = np.flatnonzero(origins >= 0)
    numbers = origins.ravel()[places]

    def adjoint(gradient: NDArray) -> NDArray:
        flat = _scattered(
            gradient._reshaped((gradient.size,))[places], (math.prod(shape),), (numbers,)
        )
        return flat._reshaped(shape).astype(dtype, copy=False).as_in_context(context)

    Linear(value, target, adjoint)


def _scattered(part: NDArray, shape: tuple[int, ...], key: tuple[Any, ...]) -> NDArray:
    """Zeros, with `part` added at `key`."""
    source, made = part._array, part.shape
    whole = Array(shape, source.dtype, device=source.device).fill(0)
    addends = source.view(np.broadcast_to(False, shape)[key].shape)
    may_repeat = any(isinstance(item, np.ndarray) for item in key)
    whole.device.assign(whole, key, addends, add=may_repeat)
    result = part._wrap(whole, part._context)
    if mode.recording:
        Linear(part, result, lambda gradient: gradient[key]._reshaped(made))
    return result
