"""Branches and loops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing import sizes
from glassnet._onnx.importing.bodies import Body, Enclosure, Type
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sequences import Datum, Growing, Items, Listed, Stacked
from glassnet._onnx.importing.tensors import DependsOnData, Tensor, emit, only, scalar
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, INT64

_MOST_COUNTED = 2**24
"""A greater constant number of steps only means that the condition decides."""


def _type(tensor: Tensor) -> Type:
    return tensor.shape, tensor.dtype


def _either(first: Tensor, second: Tensor) -> Type:
    return tuple(a if a == b else None for a, b in zip(first.shape, second.shape)), first.dtype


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
    test = node.add(lambda given: [given], [_type(condition)])
    first, second = node.add(then_branch), node.add(else_branch)
    if [each.ndim for each in first.results] != [each.ndim for each in second.results]:
        raise DependsOnData("a choice between numbers of axes", condition.entry)
    types = list(map(_either, first.results, second.results))
    return node.emit(
        "_cond", types, num_outputs=len(types),
        cond_input_locs=test.reads, then_input_locs=first.reads, else_input_locs=second.reads,
    )  # fmt: skip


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

    if opset < 9:
        raise unsupported("the batched form of opset 8")
    states, given = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    forms = itertools.zip_longest(given, scan_input_axes, scan_input_directions, fillvalue=None)
    sequences = [directed(f.move_axis(x, axis or 0, 0), back or 0) for x, axis, back in forms if x]
    results = scanned(body, states, sequences)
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
        appended = (Listed(results[i].appended).stacked() for i in growing if counts[i])
        return [verdict, *(x for i, x in enumerate(results) if i not in growing), *appended]

    tensors = [each for each in states if isinstance(each, Tensor)]
    results: list[Any] = _loop(trips, condition, *tensors, body=step)
    grown = {i: Stacked(results.pop()).joined(0) for i in reversed(growing) if counts[i]}
    for i, items in growing.items():
        if i in grown:
            whole = [items.stacked(), grown[i]] if items.length != 0 else [grown[i]]
            items = Stacked(f.concatenate(whole, 0))
        results.insert(i, items)
    return results


def _loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *states: Tensor, body: Body
) -> list[Tensor]:
    """With a known number of steps it is a scan. Otherwise a first loop finds that number."""
    true, trips = scalar(True, BOOL), trips and f.reshape(trips, ())
    has_condition, condition = condition is not None, f.reshape(condition or true, ())
    verdicts: list[Tensor] = []

    def counted_step(*given: Tensor) -> Sequence[Tensor]:
        verdict, *results = body(given[-1], true, *given[:-1])
        verdicts.append(verdict)
        return results

    def counted(count: Tensor) -> list[Tensor]:
        return scanned(counted_step, states, [f.iota(f.size_in(count, "trips"))])

    is_known = trips is not None and trips.contents is not None and condition.literal
    if trips is not None and is_known and (trips.literal or 0) <= _MOST_COUNTED:
        results = counted(trips)
        if not has_condition or verdicts[0].literal:
            return results

    collects: list[bool] = []

    def step(_: Tensor, number: Tensor, *given: Tensor) -> list[Tensor]:
        verdict, *results = body(number, true, *given)
        _require_alike(states, results)
        collects.append(len(results) > len(states))
        goes_on = f.reshape(verdict, ()) if has_condition else true
        return [within(goes_on, number + 1), number + 1, *results[: len(states)]]

    def within(goes_on: Tensor, number: Tensor) -> Tensor:
        return goes_on if trips is None else goes_on & (number < trips)

    carried = [within(condition, zero := scalar(0, INT64)), zero, *states]
    node, types = Enclosure(carried), list(map(_type, carried))
    node.add(lambda goes_on: [goes_on], types[:1])
    cut = node.add(step, types)
    _, steps, *final = node.emit("_onnx_while", types, states=len(carried), reads=cut.reads)
    if not collects[0]:
        return final
    if any(each.op.startswith(("_random", "_sample")) for each in cut.network.nested_nodes):
        raise unsupported("a loop that collects outputs until random numbers stop it")
    return counted(steps)
