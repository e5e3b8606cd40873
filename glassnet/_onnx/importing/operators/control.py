"""Branches and loops."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing import sizes
from glassnet._onnx.importing.bodies import Body, Enclosure, Type
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sequences import Datum, Growing, Items, Padded, Stacked
from glassnet._onnx.importing.tensors import (
    DependsOnData,
    Tensor,
    emit,
    from_elements,
    only,
    scalar,
)
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, INT64

_MOST_COUNTED = 2**24
"""A greater constant number of steps only means that the condition decides."""


def _type(tensor: Tensor) -> Type:
    return tensor.shape, tensor.dtype


def _either(first: Type, second: Type) -> Type:
    return tuple(a if a == b else None for a, b in zip(first[0], second[0])), first[1]


@converts("If")
def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> Sequence[Tensor]:
    """Sizes choose an arm now, and the first if they are open. Data chooses one in each run."""
    if condition.contents is not None:
        element = only(condition.elements("the condition"), "the condition")
        holds = sizes.declared(element) != 0
        results = then_branch() if holds else else_branch()
        if not (sizes.is_number(element) or all(isinstance(each, Tensor) for each in results)):
            raise unsupported("a sequence that sizes choose")
        return [f.assuming(each, [element], [holds]) for each in results]
    node = Enclosure([condition])
    node.add(lambda given: [given], [_type(condition)])
    first, second = node.add(then_branch), node.add(else_branch)
    if [each.ndim for each in first.results] != [each.ndim for each in second.results]:
        raise DependsOnData("a choice between numbers of axes", condition.entry)
    types = list(map(_either, map(_type, first.results), map(_type, second.results)))
    is_ragged = not node.have_equal_sizes(first.network.heads, second.network.heads)
    reads = {"then_reads": first.reads, "else_reads": second.reads}
    return node.emit("_onnx_if", types, ragged=is_ragged, **reads)


class _Ragged(Exception):
    """Sizes may change from step to step, so the loop is no scan."""


def scanned(body: Body, states: Sequence[Tensor], sequences: Sequence[Tensor]) -> list[Tensor]:
    """`body` takes the states and the items. It gives the states and then what is collected."""
    count = len(sequences)

    def step(*given: Tensor) -> list[Tensor]:
        items = (x if whole.ndim > 1 else f.squeeze(x, 0) for x, whole in zip(given, sequences))
        results = body(*given[count:], *items)
        _require_alike(states, results)
        return [*results[len(states) :], *results[: len(states)]]

    node = Enclosure([*sequences, *states])
    items = [(each.shape[1:] or (1,), each.dtype) for each in sequences]
    cut = node.add(step, [*items, *map(_type, states)])
    rows = cut.results[: len(cut.results) - len(states)]
    if not node.have_equal_sizes(range(count, count + len(states)), cut.network.heads[len(rows) :]):
        raise _Ragged
    types = [((sequences[0].shape[0], *row.shape), row.dtype) for row in rows]
    counts = {"sequences": count, "states": len(states), "collected": len(rows)}
    results = node.emit("_onnx_scan", [*types, *map(_type, states)], reads=cut.reads, **counts)
    return [*results[len(rows) :], *results[: len(rows)]]


def _require_alike(states: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    if len(results) < len(states):
        raise MXNetError(f"its body gives {len(results)} results for {len(states)} states")
    if any((old.ndim, old.dtype) != (new.ndim, new.dtype) for old, new in zip(states, results)):
        raise unsupported("a state that changes its number of axes or its dtype")


@converts("Scan")
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    opset: int,
) -> list[Tensor]:
    def directed(x: Tensor, backwards: int) -> Tensor:
        return emit("reverse", x, axis=(0,)) if backwards else x

    def numbered_step(number: Tensor, goes_on: Tensor, *current: Tensor) -> list[Tensor]:
        return [goes_on, *body(*current, *(emit("_onnx_gather", x, number) for x in sequences))]

    if opset < 9:
        raise unsupported("the batched form of opset 8")
    states, given = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    forms = itertools.zip_longest(given, scan_input_axes, scan_input_directions, fillvalue=None)
    sequences = [directed(f.move_axis(x, axis or 0, 0), back or 0) for x, axis, back in forms if x]
    try:
        results = scanned(body, states, sequences)
    except _Ragged:
        trips = from_elements(sequences[0].axes[0], INT64)
        results, _ = _loop(trips, None, *states, body=numbered_step)
    forms = itertools.zip_longest(results[len(states) :], scan_output_axes, scan_output_directions)
    stacks = [f.move_axis(directed(x, back or 0), 0, axis or 0) for x, axis, back in forms if x]
    return [*results[: len(states)], *stacks]


@converts("Loop")
def loop_with_sequences(
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *states: Datum,
    body: Callable[..., Sequence[Any]],
) -> list[Datum]:
    """What a step appends to a sequence is collected, like an output."""
    growing = {i: each for i, each in enumerate(states) if isinstance(each, Items)}
    counts: dict[int, int] = {}

    def step(number: Tensor, goes_on: Tensor, *given: Tensor) -> list[Tensor]:
        others = iter(given)
        current = (Growing(i) if i in growing else next(others) for i in range(len(states)))
        verdict, *results = body(number, goes_on, *current)
        if not all(isinstance(results[i], Growing) and results[i].state == i for i in growing):
            raise unsupported("a step that does more to a sequence than append to it")
        counts.update((i, len(results[i].appended)) for i in growing)
        appended = [each for i in growing for each in results[i].appended]
        rows = [row for each in appended for row in (each, from_elements(each.axes or [1], INT64))]
        return [verdict, *(x for i, x in enumerate(results) if i not in growing), *rows]

    tensors = [each for each in states if isinstance(each, Tensor)]
    found, is_ragged = _loop(trips, condition, *tensors, body=step)
    first = len(found) - 2 * sum(counts.values())
    results: list[Datum] = [*found[:first]]
    collected = zip(found[first::2], found[first + 1 :: 2])
    for i, items in growing.items():
        if parts := list(itertools.islice(collected, counts[i])):
            items = _extended(items, parts, is_ragged)
        results.insert(i, items)
    return results


def _extended(items: Items, parts: Sequence[tuple[Tensor, Tensor]], is_ragged: bool) -> Items:
    """Each of `parts` has what all steps appended at one place in the body, and the shapes."""
    if is_ragged and None in parts[0][0].shape[1:]:
        if len(parts) > 1 or items.length != 0:
            raise unsupported("appending tensors of changing sizes to a sequence that has others")
        return Padded(*parts[0])
    grown = Stacked(f.concatenate([f.unsqueeze(rows, 1) for rows, _ in parts], 1)).joined(0)
    return Stacked(f.concatenate([items.stacked(), grown], 0) if items.length != 0 else grown)


def _loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *states: Tensor, body: Body
) -> tuple[list[Tensor], bool]:
    """The final states and what is collected, and whether sizes may change from step to step."""
    true, trips = scalar(True, BOOL), trips and f.reshape(trips, ())
    has_condition, condition = condition is not None, f.reshape(condition or true, ())
    verdicts: list[Tensor] = []

    def counted_step(*given: Tensor) -> Sequence[Tensor]:
        verdict, *results = body(given[-1], true, *given[:-1])
        verdicts.append(verdict)
        return results

    is_known = trips is not None and trips.contents is not None and condition.literal
    if trips is not None and is_known and (trips.literal or 0) <= _MOST_COUNTED:
        with contextlib.suppress(_Ragged):
            results = scanned(
                counted_step, states, [f.iota(f.size_in(trips, "trips", clamped=True))]
            )
            if not has_condition or verdicts[0].literal:
                return results, False

    def step(_: Tensor, number: Tensor, *given: Tensor) -> list[Tensor]:
        verdict, *results = body(number, true, *given)
        _require_alike(states, results)
        goes_on = within(f.reshape(verdict, ()) if has_condition else true, number + 1)
        return [*results[len(states) :], goes_on, number + 1, *results[: len(states)]]

    def within(goes_on: Tensor, number: Tensor) -> Tensor:
        return goes_on if trips is None else goes_on & (number < trips)

    return _while([within(condition, zero := scalar(0, INT64)), zero, *states], step)


def _while(states: Sequence[Tensor], step: Body) -> tuple[list[Tensor], bool]:
    """The first two states are the condition and the step's number."""
    assumed, types = list[Type](), list(map(_type, states))
    while assumed != types:  # a size that a step changes is left open in the next conversion
        node, assumed = Enclosure(states), types
        node.add(lambda goes_on: [goes_on], types[:1])
        cut = node.add(step, types)
        rows, following = cut.results[: -len(states)], cut.results[-len(states) :]
        types = list(map(_either, types, map(_type, following)))
    heads = cut.network.heads[len(rows) :]
    is_ragged = bool(rows) or not node.have_equal_sizes(range(len(states)), heads)
    results = node.emit(
        "_onnx_while", [*(((None, *row.shape), row.dtype) for row in rows), *types],
        states=len(states), reads=cut.reads, collected=len(rows), ragged=is_ragged,
    )  # fmt: skip
    stacks = [_with_known_sizes(stack) for stack in results[: len(rows)]]
    return [*results[len(rows) + 2 :], *stacks], is_ragged


def _with_known_sizes(stack: Tensor) -> Tensor:
    """A loop that makes no step cannot tell the sizes of its rows, but the model may."""
    pairs = zip(stack.axes, stack.shape)
    return f.reshape(stack, [axis if size is None else size for axis, size in pairs])
