"""Loops and branches that run at once, in Python. They take what those of symbols take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassnet._operators import nesting
from glassnet._support.errors import ArgumentError

from . import _functions
from ._creation import zeros
from .ndarray import NDArray


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any) -> tuple[Any, Any]:
    """Loop `body(items, states) -> (outputs, new states)` over the first axis of `data`.

    Returns the stacked outputs and the final states. All of these are arrays or nested lists. If
    `data` is empty, `body` is called once on zeros, only to learn the shapes of its outputs.
    """
    sequences = nesting.flatten(data, NDArray, "data")
    lengths = {len(sequence) for sequence in sequences}
    if len(lengths) != 1:
        raise ArgumentError(f"foreach needs data of one length, not of lengths {sorted(lengths)}")
    (length,) = lengths
    states, steps = init_states, []
    for index in range(max(length, 1)):
        items = [s[index] if length else _zeros_like(s, s.shape[1:] or (1,)) for s in sequences]
        result = body(nesting.regroup(items, data), states)
        outputs, states = _step(result, states, "the body of foreach")
        steps.append(outputs)
    return _stacked(steps, length), states if length else init_states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
) -> tuple[Any, Any]:
    """Repeat `func(*loop_vars) -> (outputs, new loop_vars)` while `cond(*loop_vars)` is true.

    Returns the stacked outputs and the final variables. The outputs have `max_iterations` rows, and
    those of the steps that did not run are zero. If no step runs there are no outputs.
    """
    limit = nesting.iteration_limit(max_iterations)
    if not nesting.flatten(loop_vars, NDArray, "loop_vars"):
        raise ArgumentError("while_loop needs at least one loop variable")
    steps: list[Any] = []
    while len(steps) < limit and cond(*nesting.as_arguments(loop_vars)):
        result = func(*nesting.as_arguments(loop_vars))
        outputs, following = _step(result, loop_vars, "the func of while_loop")
        loop_vars = nesting.regroup(nesting.flatten(following, NDArray, "states"), loop_vars)
        steps.append(outputs)
    return _stacked(steps, limit) if steps else [], loop_vars


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """`then_func()` if the one element of `pred` is not zero, else `else_func()`."""
    return then_func() if pred else else_func()


def _step(result: Any, states: Any, what: str) -> tuple[Any, Any]:
    outputs, following = nesting.outputs_and_states(result, what)
    counts = (len(nesting.flatten(each, NDArray, "the states")) for each in (states, following))
    nesting.require_states(next(counts), next(counts), what)
    return outputs, following


def _stacked(steps: Sequence[Any], length: int) -> Any:
    """Each output of the steps as an array of `length` rows, the missing ones zero."""
    flat = [nesting.flatten(outputs, NDArray, "the outputs") for outputs in steps]
    if len(counts := {len(outputs) for outputs in flat}) > 1:
        raise ArgumentError(f"the steps gave different numbers of outputs: {sorted(counts)}")
    stacks = []
    for rows in zip(*flat):
        parts = [_functions.call("stack", *rows)] if length else []
        if length != len(rows):
            parts.append(_zeros_like(rows[0], (max(length - len(rows), 0), *rows[0].shape)))
        stacks.append(_functions.call("concat", *parts, dim=0) if len(parts) > 1 else parts[0])
    return nesting.regroup(stacks, steps[0])


def _zeros_like(model: NDArray, shape: tuple[int, ...]) -> NDArray:
    return zeros(shape, model.context, model.dtype)
