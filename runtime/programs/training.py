"""Runs a network's derivatives: from a tape, or to any order from its inputs alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.codegen.options import Options
from glassnet.codegen.target import ALIGNMENT
from glassnet.graph.dtypes import UINT8, ArrayType
from glassnet.graph.network.differentiation import Derivation, Requests
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.sources import Source
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import separated
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.specialization import (
    Specializer,
    require_device,
    require_types,
    type_of,
    words_of,
)

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled


class _Passes(NamedTuple):
    forward: Executable
    backward: Executable
    saved: int
    outputs: slice
    """Where those stand among the results. The gradients of tables' rows follow."""
    reads_head: Sequence[bool]
    is_random: bool


@dataclass
class Tape:
    """What one forward call leaves for backward. It keeps the inputs, not copies of them."""

    passes: _Passes
    axes: list[int]
    types: list[ArrayType]
    inputs: list[Array]
    words: bytes
    memory: Storage
    saved: list[Array]
    outputs: list[Array]

    @property
    def reads_head(self) -> Sequence[bool]:
        """For each output, whether its gradient matters. That of a loss does not."""
        return self.passes.reads_head

    def reads(self, position: int) -> bool:
        """Whether backward needs an input as it was. What it updates, it takes as it is by then."""
        plan = self.passes.backward.plan
        index = len(plan.reads) - len(plan.word_slots) - len(self.inputs) + position
        return plan.reads[index] and index not in plan.updated


class TrainingProgram(Specializer[None, _Passes]):
    """`requests` names the inputs that get gradients, and says what becomes of each."""

    def __init__(
        self, network: Network, inputs: Sequence[str], requests: Requests, **options: Any
    ) -> None:
        super().__init__(network, inputs, **options)
        self.requests = dict(requests)
        whole = {name: kind for name, kind in requests.items() if kind != "rows"}
        self._positions = list(map({name: i for i, name in enumerate(inputs)}.__getitem__, whole))
        kinds = list(enumerate(whole.values()))
        self._written = [index for index, kind in kinds if kind == "write"]
        self._added = [index for index, kind in kinds if kind == "add"]

    def compile(self, inputs: Sequence[Array]) -> list[ArrayType]:
        """Like `Program.compile`."""
        passes, _, types = self._bind(inputs, None)
        return types[passes.outputs]

    def forward(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        recycle: Tape | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> Tape:
        """Like `Program.run`. The memory of `recycle`, which is then void, is used again."""
        passes, axes, types = self._bind(inputs, None, scalars)
        device = passes.forward.device
        if outputs is None:
            outputs = [Array(*type, device=device) for type in types[passes.outputs]]
        require_types("the array for the result", outputs, types[passes.outputs], device)
        recycle = recycle if isinstance(recycle, Tape) else None  # a monitor may have left a trail
        if recycle is not None and recycle.types is types:
            memory, saved = recycle.memory, recycle.saved
        else:
            spare = recycle.memory if recycle and recycle.memory.device is device else None
            memory, saved = _laid_out(types[: passes.saved], spare, device)
        inputs = list(separated(inputs, passes.forward.updated, outputs))
        words = words_of(scalars, passes.is_random, draw_key)
        passes.forward.run(axes, inputs, words, [*saved, *outputs], report)
        return Tape(passes, axes, types, inputs, words, memory, saved, list(outputs))

    def backward(
        self,
        tape: Tape,
        heads: Sequence[Array | None] | None,
        gradients: Sequence[Array],
        report: Report | None = None,
    ) -> list[tuple[Array, Array]]:
        """Fill `gradients`, one for each request to write or add, and update the auxiliary states.

        For each request for rows it returns their numbers, which may repeat, and their gradients.

        `heads` are the gradients of the outputs. A missing one is all ones, and a loss needs none.
        """
        passes = tape.passes
        heads = [None] * len(tape.outputs) if heads is None else heads
        if len(heads) != len(tape.outputs):
            raise MXNetError(f"{len(heads)} head gradients for {len(tape.outputs)} outputs")
        given = [
            head_gradient(head, output) if is_read else _UNREAD
            for head, output, is_read in zip(heads, tape.outputs, passes.reads_head)
        ]
        wanted = [type_of(tape.inputs[position]) for position in self._positions]
        device = tape.memory.device
        require_types("the array for the gradient", gradients, wanted, device)
        rows = [Array(*type, device=device) for type in tape.types[passes.outputs.stop :]]
        written = [*(gradients[index] for index in self._written), *rows]
        inputs = [*given, *(gradients[index] for index in self._added), *tape.inputs]
        updated = [index - passes.saved for index in passes.backward.updated]
        inputs = [*tape.saved, *separated(inputs, updated, written)]
        passes.backward.run(tape.axes, inputs, tape.words, written, report)
        return list(zip(rows[::2], rows[1::2]))

    def _identity(self) -> object:
        return self.requests

    def _compile(self, source: Source, options: Options, key: None) -> tuple[list[Compiled], Any]:
        from glassnet.codegen import driver

        return [*driver.compile_training(source, options, self.requests)], len(source.network.heads)

    def _code(self, executables: list[Executable], facts: Any) -> _Passes:
        (forward, backward), count = executables, facts
        end = len(forward.plan.signature.results) - 2 * list(self.requests.values()).count("rows")
        outputs = slice(end - count, end)
        is_random = forward.is_random or backward.is_random
        return _Passes(
            forward, backward, outputs.start, outputs, backward.plan.reads[outputs], is_random
        )


_UNREAD = Array((0,), UINT8)


def head_gradient(head: Array | None, output: Array) -> Array:
    if head is None:
        head = output.like().fill(1)
    require_types("the head gradient", [head], [type_of(output)], output.device)
    return head


def _laid_out(
    types: Sequence[ArrayType], spare: Storage | None, device: Device
) -> tuple[Storage, list[Array]]:
    """Arrays of these types in one block, which is `spare` if that is about the right size."""
    offsets = [0]
    for shape, dtype in types:
        offsets.append(offsets[-1] + -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT)
    fits = spare is not None and offsets[-1] <= spare.nbytes <= 4 * offsets[-1]
    memory = spare if spare and fits else Storage(offsets[-1], device)
    return memory, [Array(*type, memory, offset) for type, offset in zip(types, offsets)]


class _Derivative(NamedTuple):
    executable: Executable
    flows: list[bool]


class PullbackProgram(Specializer[tuple[Derivation, ...], _Derivative]):
    """Whatever a derivative needs of the forward pass, it computes again. It updates no state."""

    def run(
        self,
        orders: tuple[Derivation, ...],
        operands: Sequence[Array],
        scalars: Sequence[float],
        draw_key: Callable[[], int],
        results: Sequence[Array],
    ) -> list[bool]:
        """Fill `results`, and tell which of them any gradient flows to. The others are void.

        Each gradient among `operands` must have the type of what it is a gradient of.
        """
        derivative, axes, _ = self._bind(operands[-len(self.inputs) :], orders, scalars)
        executable, flows = derivative
        if any(flows):
            require_device("a gradient", [*operands, *results], executable.device)
            words = words_of(scalars, executable.is_random, draw_key)
            executable.run(axes, separated(operands, (), results), words, results, None)
        return flows

    def reads(
        self, orders: tuple[Derivation, ...], operands: Sequence[Array], scalars: Sequence[float]
    ) -> Sequence[bool]:
        """For each operand, whether its value matters."""
        derivative, _, _ = self._bind(operands[-len(self.inputs) :], orders, scalars)
        return derivative.executable.plan.reads[: len(operands)]

    def _compile(
        self, source: Source, options: Options, key: tuple[Derivation, ...]
    ) -> tuple[list[Compiled], Any]:
        from glassnet.codegen import driver

        compiled, flows = driver.compile_pullback(source, options, key)
        return [compiled], flows

    def _code(self, executables: list[Executable], facts: Any) -> _Derivative:
        return _Derivative(executables[0], facts)
