"""The loop and the branch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import ir, sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, Tensor, is_real
from glassnet.graph.gradients import pullback
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Sizer, Type, Value
from glassnet.graph.primitives.compound import (
    Compound,
    Gradients,
    or_zeros,
    pass_through,
    results_of,
    with_gradient,
)
from glassnet.graph.primitives.contraction import MatMul, matrix_gradient
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.sources import placeholder
from glassnet.graph.primitives.views import flip

T = TypeVar("T")
LoopBody = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


class Scan(Compound):
    """Runs `body` once for each position along the first axis of some sequences.

    The operands, like the body's inputs, are the states, the sequences and the values that the body
    captures. The results, like the body's outputs, are the states and then what is collected.

    If it `stops`, the first state is a bool, and once that is false a step changes no state. Such
    steps are skipped, and collect zeros.
    """

    body: Graph
    states: int
    sequences: int
    length: Dim
    stops: bool = False

    def split(self, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        captured = self.states + self.sequences
        return operands[: self.states], operands[self.states : captured], operands[captured:]

    def result_types(self, *operands: Value) -> Sequence[Type]:
        collected = self.body.outputs[self.states :]
        return [
            *(state.type for state in operands[: self.states]),
            *(Type((self.length, *value.shape), value.dtype) for value in collected),
        ]

    def evaluate(self, size: Sizer, *operands: Tensor) -> list[Tensor]:
        states, sequences, captured = self.split(operands)
        collected = [
            np.zeros([size(dim) for dim in (self.length, *value.shape)], value.dtype)
            for value in self.body.outputs[self.states :]
        ]
        for step in range(size(self.length)):
            if self.stops and not states[0]:
                break
            items = [sequence[step, ...] for sequence in sequences]
            results = interpret(self.body, [*states, *items, *captured], size)
            states = results[: self.states]
            for array, result in zip(collected, results[self.states :]):
                array[step] = result
        return [*states, *collected]

    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
        return _ReverseScan(self, handle, gradients, wanted).run()


def _worth_recording(body: Graph, states: int) -> list[Value]:
    """What the reverse loop needs from each step, so that it repeats only cheap arithmetic."""
    costly = (v for v in body.values if v.primitive.is_product)
    return [*body.inputs[:states], *costly]


class _ReverseScan:
    """The loop that carries gradients from a scan's last step back to its first."""

    def __init__(
        self, forward: Scan, handle: Value, gradients: Gradients, wanted: Sequence[bool]
    ) -> None:
        self._forward, self._handle, self._gradients = forward, handle, gradients
        states, sequences, captured = forward.split(range(len(wanted)))
        self._states = [i for i in states if is_real(handle.operands[i].dtype)]
        self._sequences = [i for i in sequences if wanted[i]]
        self._captured = [i for i in captured if wanted[i]]
        self._seeded = [
            i for i in range(forward.states, len(gradients)) if gradients[i] is not None
        ]
        self._recorded = _worth_recording(forward.body, forward.states)

    def run(self) -> Gradients:
        operands, results = self._handle.operands, results_of(self._handle)
        histories = results[len(results) - len(self._recorded) :]
        seeds = [or_zeros(self._gradients[i], results[i]) for i in self._seeded]
        sequences = [*histories, *self._forward.split(operands)[1], *seeds]
        carried = [or_zeros(self._gradients[i], results[i]) for i in self._states]
        self._summed: list[int] = []
        self._multiplied: list[int] = []
        carried += [or_zeros(None, operands[i]) for i in self._captured]
        final, stacked = scan(self._step, carried, [flip(each, 0) for each in sequences])

        found: dict[int, Value] = dict(zip(self._states, final))
        found.update((i, flip(each, 0)) for i, each in zip(self._sequences, stacked))
        sums = dict(zip(self._captured, final[len(self._states) :]))
        found.update((i, sums[i]) for i in self._summed)
        factors = stacked[len(self._sequences) :]
        for i, left, right in zip(self._multiplied, factors[::2], factors[1::2]):
            product = matrix_gradient(operands[i], left, right)
            found[i] = found[i] + product if i in found else product
        return [found.get(i) for i in range(len(operands))]

    def _step(self, carried: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        forward, count = self._forward, len(self._recorded)
        recorded = dict(zip(self._recorded, items))
        captured = [each.mark() for each in forward.split(self._handle.operands)[2]]
        inputs = [*items[: forward.states], *items[count : count + forward.sequences], *captured]
        outputs = _replay(forward.body, inputs, recorded)
        seeds = [*carried[: len(self._states)], *items[count + forward.sequences :]]
        asked = [*self._states, *self._sequences, *self._captured]
        seeded = [outputs[i] for i in (*self._states, *self._seeded)]
        found = dict(zip(asked, pullback(seeded, seeds, [inputs[i] for i in asked], inputs)))

        following = [or_zeros(found[i], inputs[i]) for i in self._states]
        collected = [or_zeros(found[i], inputs[i]) for i in self._sequences]
        for i, total in zip(self._captured, carried[len(self._states) :]):
            # A weight's gradient is one large product after the loop, not a thin one in each step.
            for part in _summands(found[i]):
                if isinstance(part.primitive, MatMul) and part.operands[0].ndim == 2:
                    collected += [part.operands[0].transpose(1, 0), part.operands[1]]
                    self._multiplied.append(i)
                else:
                    total += part
                    self._summed.append(i)
            following.append(total)
        return following, collected


def _summands(value: Value | None) -> list[Value]:
    waiting, found = [] if value is None else [value], []
    while waiting:
        part = waiting.pop()
        if part.primitive == Map("add") and any(
            isinstance(each.primitive, MatMul) for each in part.operands
        ):
            waiting += part.operands
        else:
            found.append(part)
    return found


def _replay(body: Graph, inputs: Sequence[Value], recorded: Mapping[Value, Value]) -> list[Value]:
    """Copy `body` onto `inputs`. What is `recorded` is differentiated, but not computed again."""
    copies = dict(zip(body.inputs, inputs, strict=True))
    for value in body.values:
        if value not in copies:
            copy = value.with_operands(tuple(copies[each] for each in value.operands))
            known = recorded.get(value)
            copies[value] = copy if known is None else with_gradient(known, [copy], pass_through)
    return [copies[value] for value in body.outputs]


def scan(
    step: LoopBody, states: Sequence[Value], sequences: Sequence[Value], stops: bool = False
) -> tuple[list[Value], list[Value]]:
    """Loop `step(states, items) -> (new states, outputs)` over the sequences' first axis.

    Returns the final states and the stacked outputs. `step` may use any outer value; whatever it
    computes from such values alone is computed once, before the loop.
    """
    length = sequences[0].shape[0]
    for sequence in sequences[1:]:
        length = sizes.require_equal(length, sequence.shape[0], "sequence lengths {} and {} differ")
    current = [placeholder("state", state.type) for state in states]
    items = [placeholder("item", Type(each.shape[1:], each.dtype)) for each in sequences]
    following, outputs = step(list(current), list(items))
    following = _conforming(following, current, "a step turns a state of {} into one of {}")
    body, captured = _close(Graph((*current, *items), (*following, *outputs)))
    # Unless a gradient comes to use these records, they are pruned again.
    body = Graph(body.inputs, (*body.outputs, *_worth_recording(body, len(states))))
    results = Scan(body, len(states), len(sequences), length, stops).results(
        *states, *sequences, *captured
    )
    return results[: len(states)], results[len(states) : len(states) + len(outputs)]


def _conforming(values: Sequence[Value], models: Sequence[Value], complaint: str) -> list[Value]:
    for model, value in zip(models, values, strict=True):
        sizes.require_same_shape(model.shape, value.shape, complaint)
        if model.dtype != value.dtype:
            raise MXNetError(complaint.format(model.dtype, value.dtype))
    return [value.reshape(*model.shape) for model, value in zip(models, values)]


def _close(body: Graph) -> tuple[Graph, list[Value]]:
    """Turn the outer values that `body` uses into further inputs, and list them."""
    inner = {value: value for value in body.inputs}
    captured: dict[Value, Value] = {}

    def translated(value: Value) -> Value:
        if value not in inner and value not in captured:
            captured[value] = placeholder("captured", value.type)
        return inner[value] if value in inner else captured[value]

    first = min((value.serial for value in body.inputs), default=0)
    for value in ir.ancestors(body.outputs, known=ir.OlderThan(first)):
        if any(operand in inner for operand in value.operands):
            inner[value] = value.with_operands(tuple(map(translated, value.operands)))
    outputs = tuple(map(translated, body.outputs))
    return Graph((*body.inputs, *captured.values()), outputs), list(captured)


class Branch(Compound):
    """Runs one of two graphs. The operands are a bool of rank 0, and then both graphs' inputs."""

    then: Graph
    otherwise: Graph

    def result_types(self, *operands: Value) -> Sequence[Type]:
        return [value.type for value in self.then.outputs]

    def evaluate(self, size: Sizer, *operands: Tensor) -> list[Tensor]:
        return interpret(self.then if operands[0] else self.otherwise, operands[1:], size)

    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
        condition, *operands = handle.operands
        asked = [i for i in range(len(operands)) if wanted[i + 1]]
        seeds = {i: gradient for i, gradient in enumerate(gradients) if gradient is not None}

        def reverse(body: Graph) -> Arm:
            def arm(given: list[Value]) -> list[Value]:
                outputs = _replay(body, given[: len(operands)], {})
                inputs = [given[i] for i in asked]
                found = pullback([outputs[i] for i in seeds], given[len(operands) :], inputs)
                return list(map(or_zeros, found, inputs))

            return arm

        given = [*operands, *seeds.values()]
        found = dict(
            zip(asked, branch(condition, reverse(self.then), reverse(self.otherwise), given))
        )
        return [None, *map(found.get, range(len(operands)))]


Arm = Callable[[list[Value]], Sequence[Value]]


def branch(condition: Value, then: Arm, otherwise: Arm, operands: Sequence[Value]) -> list[Value]:
    """`then(operands)` if the one element of `condition` is not zero, else `otherwise(operands)`.

    What an arm computes from `operands` runs only if the arm does. It may use outer values too.
    """
    inputs = tuple(placeholder("operand", operand.type) for operand in operands)
    first = then(list(inputs))
    second = _conforming(otherwise(list(inputs)), first, "one branch gives {}, the other {}")
    both, captured = _close(Graph(inputs, (*first, *second)))
    arms = (
        Graph(both.inputs, arm) for arm in (both.outputs[: len(first)], both.outputs[len(first) :])
    )
    return Branch(*arms).results(condition.reshape().astype(BOOL), *operands, *captured)
