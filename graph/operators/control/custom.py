"""`Custom`: an operator that the user wrote in Python, run as a host call.

User code infers shapes from numbers, not from symbols, so each new shape is traced anew.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import BOOL, DType, Tensor
from glassnet.graph.errors import MXNetError, did_you_mean
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Call, Role, Slot, operator

Sizes = tuple[int, ...]
Types = tuple[tuple[Sizes, DType], ...]

_KEPT_SHAPES = 16


class Implementation(Protocol):
    """Computes a node at one set of types. Both methods also return the states, last."""

    def forward(
        self, training: bool, arguments: Sequence[Tensor], states: Sequence[Tensor]
    ) -> list[Tensor]: ...

    def backward(self, needed: Mapping[int, Tensor], states: Sequence[Tensor]) -> list[Tensor]:
        """The arguments' gradients, from the arrays at `Description.needed_by_backward`."""


class Description(Protocol):
    """A custom operator with its attributes. Types come as arguments, outputs, then states."""

    arguments: Sequence[str]
    outputs: Sequence[str]
    states: Sequence[str]

    def infer_shapes(self, arguments: tuple[Sizes, ...]) -> Sequence[Sizes]:
        """`()` stands for an unknown shape."""

    def infer_dtypes(self, arguments: Sequence[DType | None]) -> Sequence[DType | None]: ...

    def needed_by_backward(self) -> Collection[int]:
        """Positions among the outputs' gradients, the arguments and the outputs."""

    def implement(self, types: Types) -> Implementation: ...


registered: dict[str, Callable[[Mapping[str, str]], Description]] = {}
"""For each `op_type`, what describes it from a node's other attributes."""


class CustomNode:
    """The definition of one node. Its forward and backward passes share an implementation."""

    def __init__(self, description: Description) -> None:
        self.description, self.outputs = description, description.outputs
        self.inputs = [
            *(Slot(name, Role.DATA) for name in description.arguments),
            *(Slot(name, Role.AUXILIARY | Role.UPDATED) for name in description.states),
        ]
        self.implementation = functools.lru_cache(_KEPT_SHAPES)(description.implement)
        self._infer_shapes = functools.lru_cache(_KEPT_SHAPES)(description.infer_shapes)
        self._count, inputs = len(description.arguments), len(self.inputs)
        outputs = range(inputs, inputs + len(self.outputs))
        self._ports = [*range(self._count), *outputs, *range(self._count, inputs)]

    def shapes(self, known: Sequence[Shape | None]) -> Iterator[tuple[int, Shape]]:
        given = tuple(
            tuple(map(sizes.concrete, shape)) if shape and all(map(sizes.is_known, shape)) else ()
            for shape in known[: self._count]
        )
        if all(given[:1]):  # user code takes the first shape for granted
            for port, shape in zip(self._ports, self._infer_shapes(given)):
                if shape and min(shape) >= (0 if all(given) else 1):
                    yield port, shape

    def dtypes(self, known: Sequence[DType | None]) -> Iterator[tuple[int, DType]]:
        if not self._count or known[0] is not None:
            found = self.description.infer_dtypes(known[: self._count])
            yield from ((port, each) for port, each in zip(self._ports, found) if each is not None)

    def types(self, arguments: Sequence[Value]) -> Types:
        shapes = tuple(tuple(map(sizes.concrete, value.shape)) for value in arguments)
        found = self.description.infer_dtypes([value.dtype for value in arguments])
        dtypes = [dtype for dtype in found if dtype is not None]
        if len(dtypes) < len(found):
            raise MXNetError("infer_type leaves a dtype unknown")
        return tuple(zip(self._infer_shapes(shapes), dtypes))


@operator("Custom", moves_data=True)
def custom(*inputs: Value, op_type: str, definition: CustomNode, call: Call) -> list[Value]:
    """The operator that `mx.operator.register` knows as `op_type`.

    Any further attributes reach its `CustomOpProp` as text.
    """
    count, outputs = len(definition.description.arguments), len(definition.outputs)
    types, training = definition.types(inputs[:count]), call.training
    needed = sorted(definition.description.needed_by_backward())

    def forward(*arrays: Tensor) -> list[Tensor]:
        states = arrays[count : len(inputs)]
        results = definition.implementation(types).forward(training, arrays[:count], states)
        return [*results, np.array(True)]

    def backward(has_run: Tensor, *arrays: Tensor) -> list[Tensor]:
        states = arrays[len(needed) :]
        results = definition.implementation(types).backward(dict(zip(needed, arrays)), states)
        unchanged = (a.tobytes() == b.tobytes() for a, b in zip(states, results[count:]))
        if call.is_enclosed and not all(unchanged):
            raise MXNetError(
                f"in a loop or a branch, {op_type}'s backward cannot change its states"
            )
        return results

    def gradients(*values: Value) -> Sequence[Value]:
        heads, results, given = (
            values[:outputs],
            values[outputs : 2 * outputs],
            values[2 * outputs :],
        )
        *states, has_run = given[len(inputs) :]
        offered = [*(h.astype(r.dtype) for h, r in zip(heads, results)), *given[:count], *results]
        operands = [has_run, *(offered[position] for position in needed), *states]
        found = p.host_call(backward, operands, [value.type for value in given[: len(inputs)]])
        for state, value in () if call.is_enclosed else zip(given[count:], found[count:]):
            call.after_backward(state, value)
        return found[:count]

    # `has_run` makes a loop repeat each step's forward, which may leave something for its backward.
    result_types = [*(Type(*each) for each in types[count:]), Type((), BOOL)]
    # User code need not be pure. An operand that differs at each step keeps it inside its loop.
    anchor = [call.random_bits(())] if call.is_enclosed else []
    *results, has_run = p.host_call(forward, [*inputs, *anchor], result_types)
    states, is_loss = results[outputs:], not any(position < outputs for position in needed)
    operands = [*inputs, *states, has_run]
    return [*p.with_gradients(results[:outputs], operands, gradients, is_loss), *states]


@custom.defined_by
def _custom_node(op_type: str, texts: Mapping[str, str]) -> CustomNode:
    if op_type not in registered:
        hint = did_you_mean(op_type, registered)
        raise MXNetError(
            f"the custom operator {op_type!r} is not registered{hint}; "
            "import the module that registers it, or take the graph above it from get_internals()"
        )
    own = {k: text for k, text in texts.items() if k != "op_type" and k[:2] + k[-2:] != "____"}
    return CustomNode(registered[op_type](own))


custom.is_defined_for = lambda texts: texts.get("op_type") in registered
