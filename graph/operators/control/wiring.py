"""How the inputs and outputs of a loop or a branch meet those of the graphs inside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from glassnet._support.errors import MXNetError
from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.control.ledger import PER_STEP
from glassnet.graph.operators.registry import Call, Role, Slot

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network


class Enclosing(Call, Protocol):
    """The `call` of an operator that runs other code: a subgraph, or the user's."""

    def run(
        self, body: Network, arguments: Sequence[Value], holders: Sequence[str | None], key: Value
    ) -> tuple[list[Value], dict[str, Value]]:
        """A subgraph's outputs and its variables' new values. `key` seeds its random numbers."""

    def holder(self, position: int) -> str | None:
        """The outermost variable that an input is, `PER_STEP`, or None for a node's output."""

    def overwrite(self, position: int, value: Value) -> None:
        """Give later nodes `value` in the place of an input. Gradients pass it unchanged."""


@dataclass(eq=False)
class Wiring:
    """The definition of a control-flow node. Inputs and outputs are given by their positions."""

    bodies: Sequence[Network]
    reads: Sequence[Sequence[int]]
    """For each body, the input that each of its variables stands for."""
    input_count: int
    output_count: int
    has_condition: bool
    """Whether the first body decides, rather than gives the outputs."""
    sequences: Sequence[int] = ()
    """The inputs of which a step sees one item."""
    states: Sequence[int] = ()
    """The inputs that each step replaces. The last outputs are their final values."""
    collected: int = 0
    """How many outputs stack what each step gives."""
    steps: int | None = None
    is_ragged: bool = False
    """Whether sizes may differ between steps or arms. Collected rows are padded with zeros."""

    def __post_init__(self) -> None:
        if len(self.bodies) != len(self.reads):
            raise MXNetError(f"it has {len(self.bodies)} subgraphs, but takes {len(self.reads)}")
        for index, (body, reads) in enumerate(zip(self.bodies, self.reads)):
            heads = 1 if self._is_condition(index) else self.output_count
            if (len(body.variables), len(body.heads)) != (len(reads), heads):
                raise MXNetError(
                    f"subgraph {index} has {len(body.variables)} inputs and {len(body.heads)} "
                    f"outputs, but the attributes say {len(reads)} and {heads}"
                )
            if not all(0 <= position < self.input_count for position in reads):
                raise MXNetError(f"subgraph {index} reads inputs {reads} of {self.input_count}")

    def _is_condition(self, body: int) -> bool:
        return self.has_condition and body == 0

    @cached_property
    def outputs(self) -> list[str]:
        count = self.output_count
        return ["output"] if count == 1 else [f"output{index}" for index in range(count)]

    @cached_property
    def inputs(self) -> list[Slot]:
        """An input that every step sees whole has the role that it has in the bodies."""
        roles, not_weights = [Role.DATA] * self.input_count, set()
        for body, reads in zip(self.bodies, self.reads):
            weights = body.variables_only_behind(Role.WEIGHT)
            for (name, role), position in zip(body.variable_roles.items(), reads):
                if Role.AUXILIARY in role:
                    roles[position] |= Role.AUXILIARY | Role.ENCLOSED
                roles[position] |= role & (Role.UPDATED | Role.EXPOSED)
                if name not in weights:
                    not_weights.add(position)
        for position in set(range(self.input_count)) - not_weights:
            roles[position] |= Role.WEIGHT
        for position in (*self.sequences, *self.states):
            roles[position] = Role.DATA
        return [Slot(f"arg{position}", role) for position, role in enumerate(roles)]

    # Inference

    @cached_property
    def _groups(self) -> list[list[int]]:
        """The ports that have one type, but for the first axis of those that are stacked."""
        count = self.input_count + self.output_count
        groups = {port: [port] for port in range(count)}
        for index, (body, reads) in enumerate(zip(self.bodies, self.reads)):
            for port, position in enumerate(reads, count):
                groups[position].append(port)
            count += len(reads)
            for output in () if self._is_condition(index) else range(self.output_count):
                groups[self.input_count + output].append(count + output)
            count += len(body.heads)
        for output, position in enumerate(self.states, self.collected):
            groups[position] += groups.pop(self.input_count + output)
        return list(groups.values())

    def dtypes(self, known: Sequence[DType | None]) -> Iterator[tuple[int, DType]]:
        for group in self._groups:
            dtype = next((known[port] for port in group if known[port] is not None), None)
            if dtype is not None:
                yield from ((port, dtype) for port in group)

    def shapes(self, known: Sequence[Shape | None]) -> Iterator[tuple[int, Shape]]:
        stacked = [*self.sequences, *range(self.input_count, self.input_count + self.collected)]
        for port, shape in self._equal_shapes(known, stacked):
            if not self.is_ragged:
                yield port, shape
            elif known[port] is None:  # only the number of axes carries over
                yield port, tuple(dims.symbol("?") for _ in shape)

    def _equal_shapes(
        self, known: Sequence[Shape | None], stacked: Sequence[int]
    ) -> Iterator[tuple[int, Shape]]:
        lengths = (shape[0] for port in stacked if (shape := known[port]))
        steps: Dim = next(lengths, dims.symbol("?")) if self.steps is None else self.steps
        for group in self._groups:
            source = next((port for port in group if known[port] is not None), None)
            if source is None:
                continue
            whole = known[source] or ()
            item = whole[1:] if source in stacked else whole
            for port in group:
                if port not in stacked:
                    # The items of a vector have shape (1,), as do those of a column.
                    yield port, item or (1,) * (source in self.sequences)
                elif port == source or port not in self.sequences or item != (1,):
                    yield port, (steps, *item)

    # Lowering

    def changing(self, call: Call) -> list[int]:
        """The inputs that operators inside overwrite, in this run or in its backward pass."""
        overwritten = Role.UPDATED | Role.EXPOSED | (Role.AUXILIARY if call.training else Role.DATA)
        return [position for position, slot in enumerate(self.inputs) if slot.role & overwritten]

    def run(self, call: Enclosing, index: int, inputs: Sequence[Value], key: Value) -> list[Value]:
        """A body's outputs, and then the values that it leaves in the `changing` inputs."""
        body, reads = self.bodies[index], self.reads[index]
        arguments = [inputs[position] for position in reads]
        stepped = {*self.sequences, *self.states}
        holders = [PER_STEP if position in stepped else call.holder(position) for position in reads]
        outputs, updates = call.run(body, arguments, holders, p.apply("random_bits", key, index))
        changed = {i: updates[name] for name, i in zip(body.variables, reads) if name in updates}
        return [*outputs, *(changed.get(i, inputs[i]) for i in self.changing(call))]

    def finish(
        self, call: Enclosing, inputs: Sequence[Value], results: Sequence[Value]
    ) -> list[Value]:
        """What the operator returns, from its outputs and the last values of `changing` inputs."""
        returned = list(results[: self.output_count])
        for position, value in zip(self.changing(call), results[self.output_count :], strict=True):
            if Role.UPDATED in (role := self.inputs[position].role):
                returned.append(value)
            elif Role.AUXILIARY in role and call.training:
                call.after_backward(inputs[position], value)
            else:
                call.overwrite(position, value)
        return returned
