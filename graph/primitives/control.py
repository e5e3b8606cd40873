"""Primitives with several results: the loop, and the call of a Python function."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, Tensor
from glassnet.graph.errors import MXNetError
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Primitive, Sizer, Type, Value, ancestors
from glassnet.graph.primitives.sources import placeholder

T = TypeVar("T")


class Compound(Primitive):
    """A primitive with several results. Its own value is only a handle for `Result`."""

    @abstractmethod
    def result_types(self, *operands: Value) -> Sequence[Type]: ...

    def result_type(self, *operands: Value) -> Type:
        return Type((), BOOL)

    def results(self, *operands: Value) -> list[Value]:
        handle = self(*operands)
        types = self.result_types(*operands)
        return [Value(Result(index), (handle,), type) for index, type in enumerate(types)]


@dataclass(frozen=True)
class Result(Primitive):
    index: int

    def result_type(self, *operands: Value) -> Type:
        (handle,) = operands
        assert isinstance(handle.primitive, Compound)
        return handle.primitive.result_types(*handle.operands)[self.index]

    def evaluate(self, size: Sizer, *operands: Sequence[Tensor]) -> Tensor:
        return operands[0][self.index]


@dataclass(frozen=True)
class Scan(Compound):
    """Runs `body` once for each position along the first axis of some sequences.

    The operands, like the body's inputs, are the states, the sequences and the values that the body
    captures. The results, like the body's outputs, are the states and then what is collected.
    """

    body: Graph
    states: int
    sequences: int
    length: Dim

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
            np.empty([size(dim) for dim in (self.length, *value.shape)], value.dtype)
            for value in self.body.outputs[self.states :]
        ]
        for step in range(size(self.length)):
            items = [sequence[step, ...] for sequence in sequences]
            results = interpret(self.body, [*states, *items, *captured], size)
            states = results[: self.states]
            for array, result in zip(collected, results[self.states :]):
                array[step] = result
        return [*states, *collected]


@dataclass(frozen=True, eq=False)
class HostCall(Compound):
    """Calls a pure function from NumPy arrays, which it must not change, to NumPy arrays."""

    function: Callable[..., Sequence[Any]]
    types: tuple[Type, ...]

    def result_types(self, *operands: Value) -> Sequence[Type]:
        return self.types

    def evaluate(self, size: Sizer, *operands: Tensor) -> list[Tensor]:
        return [
            np.asarray(result, type.dtype).reshape([size(dim) for dim in type.shape])
            for result, type in zip(self.function(*operands), self.types, strict=True)
        ]


def host_call(
    function: Callable[..., Sequence[Any]], operands: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    return HostCall(function, tuple(types)).results(*operands)


Step = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


def scan(
    step: Step, states: Sequence[Value], sequences: Sequence[Value]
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
    for old, new in zip(current, following, strict=True):
        sizes.require_same_shape(old.shape, new.shape, "a step changes a state's shape {} to {}")
        if old.dtype != new.dtype:
            raise MXNetError(f"a step changes a state's dtype {old.dtype} to {new.dtype}")
    body, captured = _close(Graph((*current, *items), (*following, *outputs)))
    loop = Scan(body, len(states), len(sequences), length)
    results = loop.results(*states, *sequences, *captured)
    return results[: len(states)], results[len(states) :]


def _close(body: Graph) -> tuple[Graph, list[Value]]:
    """Turn the outer values that `body` uses into further inputs, and list them."""
    inner = {value: value for value in body.inputs}
    captured: dict[Value, Value] = {}

    def translated(value: Value) -> Value:
        if value not in inner and value not in captured:
            captured[value] = placeholder("captured", value.type)
        return inner[value] if value in inner else captured[value]

    for value in ancestors(body.outputs):
        if any(operand in inner for operand in value.operands):
            inner[value] = Value(
                value.primitive, tuple(map(translated, value.operands)), value.type
            )
    outputs = tuple(map(translated, body.outputs))
    return Graph((*body.inputs, *captured.values()), outputs), list(captured)
