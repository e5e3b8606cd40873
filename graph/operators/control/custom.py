"""`Custom`: an operator that the user wrote in Python, run as a host call.

User code infers shapes from numbers, not from symbols, so each new shape is traced anew.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from glassnet._support.errors import MXNetError, did_you_mean
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64, DType, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.control import ledger
from glassnet.graph.operators.control.ledger import Description, Ledger, Site, Types
from glassnet.graph.operators.control.wiring import Enclosing
from glassnet.graph.operators.registry import Role, Slot, operator

_KEPT_SHAPES = 16

registered: dict[str, Callable[[Mapping[str, str]], Description]] = {}
"""For each `op_type`, what describes it from a node's other attributes."""


class CustomNode:
    """The definition of one node."""

    def __init__(self, description: Description) -> None:
        self.description, self.outputs = description, description.outputs
        self.inputs = [
            *(Slot(name, Role.EXPOSED) for name in description.arguments),
            *(Slot(name, Role.AUXILIARY | Role.UPDATED) for name in description.states),
        ]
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
def custom(*inputs: Value, op_type: str, definition: CustomNode, call: Enclosing) -> list[Value]:
    """The operator that `mx.operator.register` knows as `op_type`.

    Any further attributes reach its `CustomOpProp` as text.
    """
    description, training = definition.description, call.training
    count, outputs = len(description.arguments), len(definition.outputs)
    holders = [call.holder(position) for position in range(count)]
    needed = sorted(description.needed_by_backward())
    site = Site(description, definition.types(inputs[:count]), holders, needed, call.is_enclosed)

    def forward(step: Tensor, *arrays: Tensor) -> list[Tensor]:
        calls = ledger.current.get(None) or Ledger()
        return [step, *calls.forward(site, int(step), training, arrays)]

    def backward(step: Tensor, *arrays: Tensor) -> list[Tensor]:
        states = arrays[len(needed) :]
        results = ledger.current.get().backward(site, int(step), dict(zip(needed, arrays)), states)
        unchanged = (a.tobytes() == b.tobytes() for a, b in zip(states, results[count:]))
        if site.is_enclosed and not all(unchanged):
            raise MXNetError(
                f"in a loop or a branch, {op_type}'s backward cannot change its states"
            )
        return results

    def gradients(*values: Value) -> Sequence[Value]:
        rest = iter(values)
        heads, results, given, states, arguments = (
            list(itertools.islice(rest, length))
            for length in (outputs, outputs, len(inputs), len(inputs) - count, count)
        )
        offered = [*(h.astype(r.dtype) for h, r in zip(heads, results)), *arguments, *results]
        operands = [next(rest), *(offered[position] for position in needed), *states]
        found = p.host_call(backward, operands, [value.type for value in given])
        for state, value in () if site.is_enclosed else zip(given[count:], found[count:]):
            call.after_backward(state, value)
        return found[:count]

    # A number that differs at each step also keeps the call inside its loop. Backward takes it from
    # forward's results, so that forward is sure to have run.
    step = call.random_bits(()) if site.is_enclosed else p.scalar(0, INT64)
    types = [step.type, *(Type(*each) for each in (*site.types[count:], *site.types[:count]))]
    step, *results = p.host_call(forward, [step, *inputs], types)
    states, arguments = results[outputs : len(results) - count], results[len(results) - count :]
    for position, value in enumerate(arguments):
        call.overwrite(position, value)
    operands, is_loss = [*inputs, *states, *arguments, step], not any(i < outputs for i in needed)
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
