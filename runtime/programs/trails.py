"""Gradients along a route: each segment leaves a tape, and backward takes them in reverse."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import ArrayType, is_real
from glassnet.graph.network.differentiation import Requests
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.routes import Leg
from glassnet.runtime import random
from glassnet.runtime.memory.devices import Key
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.relay import Relay, Walk, at_steps, delivered
from glassnet.runtime.programs.specialization import require_types, type_of
from glassnet.runtime.programs.training import Tape, TrainingProgram, head_gradient


class _Gradients(dict[Array, Array]):
    @functools.cached_property
    def rows(self) -> dict[Array, list[tuple[Array, Array]]]:
        """Of each table, the numbers and the gradients of the rows that a segment looked up."""
        return collections.defaultdict(list)

    def add(self, array: Array, part: Array) -> None:
        self[array] = _adder().run([self[array], part])[0] if array in self else part

    def of(self, array: Array) -> Array:
        return self.get(array) or self.setdefault(array, array.like().fill(0))


class _Run(NamedTuple):
    program: TrainingProgram
    tape: Tape
    inputs: Sequence[Array]
    wanted: Sequence[Array]
    tables: Sequence[Array]
    steps: tuple[int, ...]

    def pull(self, gradients: _Gradients, report: Report | None) -> None:
        heads, parts = list(map(gradients.of, self.tape.outputs)), [x.like() for x in self.wanted]
        rows = self.program.backward(self.tape, heads, parts, at_steps(report, self.steps))
        for table, pair in zip(self.tables, rows):
            gradients.rows[table].append(pair)
        for output in self.tape.outputs:
            del gradients[output]
        for array, part in zip(self.wanted, parts):
            gradients.add(array, part)


class _Selection(NamedTuple):
    """`part` was copied from `whole[key]`, or to there."""

    whole: Array
    key: Key
    part: Array
    was_placed: bool

    def pull(self, gradients: _Gradients, report: Report | None) -> None:
        device, whole = self.whole.device, gradients.of(self.whole)
        if self.was_placed:
            gradients.add(self.part, device.select(whole, self.key, always_copy=True))
        elif self.part in gradients:
            device.assign(whole, self.key, gradients.pop(self.part), add=True)


class Trail(Walk):
    """What a `Tape` is to one plan."""

    def __init__(
        self,
        relay: Relay,
        inputs: Sequence[Array],
        wanted: Sequence[int],
        tables: Sequence[int],
        report: Report | None,
        draw_key: Callable[[], int],
    ) -> None:
        super().__init__(relay, report, draw_key)
        self.inputs, self._given = list(inputs), list(inputs)
        for position in (*wanted, *tables):  # one array may be two inputs, with a gradient for each
            self._given[position] = inputs[position].view(inputs[position].shape)
        self._wanted = [self._given[position] for position in wanted]
        self._tables = [self._given[position] for position in tables]
        self._tracked = {*self._wanted, *self._tables}
        self._steps: list[_Run | _Selection] = []
        self.reads_head: Sequence[bool] = ()
        self.outputs = self._results = self.follow(relay.route, self._given)

    def reads(self, position: int) -> bool:
        return any(
            each is self._given[position] and run.tape.reads(index)
            for run in self._runs_taped()
            for index, each in enumerate(run.inputs)
        )

    def gradients(
        self, heads: Sequence[Array | None], report: Report | None
    ) -> tuple[list[Array], list[tuple[Array, Array]]]:
        """Those of the wanted inputs, and of the tables' rows."""
        kept = dict(zip(self._given, self.inputs))
        for run in self._runs_taped():
            run.tape.inputs[:] = map(kept.get, run.inputs, run.tape.inputs)
        gradients = _Gradients(zip(self._results, map(head_gradient, heads, self._results)))
        for step in reversed(self._steps):
            step.pull(gradients, report)
        rows = [zip(*gradients.rows[table]) for table in self._tables]
        return list(map(gradients.of, self._wanted)), [(_joined(a), _joined(b)) for a, b in rows]

    def _runs_taped(self) -> list[_Run]:
        return [step for step in self._steps if isinstance(step, _Run)]

    def _run(self, leg: Leg, inputs: list[Array]) -> list[Array]:
        wanted = {name: x for name, x in zip(leg.reads, inputs) if x in self._tracked}
        if not wanted:
            self.reads_head = [False] * len(leg.writes)
            return super()._run(leg, inputs)
        tables = {name: wanted.pop(name) for name, x in [*wanted.items()] if x in self._tables}
        program: TrainingProgram = self._relay.program(leg, _recorder, (*wanted,), (*tables,))
        report = at_steps(self._report, self._position)
        tape = program.forward(inputs, None, (), report, None, self._key_for(leg))
        sources = list(wanted.values()), list(tables.values())
        self._steps.append(_Run(program, tape, inputs, *sources, self._position))
        self._tracked.update(each for each in tape.outputs if is_real(each.dtype))
        self.reads_head = tape.reads_head
        return tape.outputs

    def _part(self, whole: Array, key: Key) -> Array:
        part = whole.device.select(whole, key, always_copy=True)
        if whole in self._tracked:
            self._tracked.add(part)
            self._steps.append(_Selection(whole, key, part, was_placed=False))
        return part

    def _place(self, whole: Array, key: Key, part: Array) -> None:
        super()._place(whole, key, part)
        if part in self._tracked:
            self._tracked.add(whole)
            self._steps.append(_Selection(whole, key, part, was_placed=True))


class TrainingRelay:
    """Is to a route what a `TrainingProgram` is to a network."""

    def __init__(self, relay: Relay, requests: Requests) -> None:
        self._relay, self.source = relay, relay.source
        self._requests = {name: kind for name, kind in requests.items() if kind != "rows"}
        positions = {name: position for position, name in enumerate(relay.route.inputs)}
        self._wanted = [positions[name] for name in self._requests]
        self._tables = [positions[name] for name in requests if name not in self._requests]

    def compile(self, inputs: Sequence[Array]) -> list[ArrayType]:
        return self._relay.compile(inputs)

    def forward(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        recycle: Trail | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> Trail:
        trail = Trail(self._relay, inputs, self._wanted, self._tables, report, draw_key)
        trail.outputs = delivered(trail.outputs, outputs)
        return trail

    def backward(
        self,
        trail: Trail,
        heads: Sequence[Array | None] | None,
        gradients: Sequence[Array],
        report: Report | None = None,
    ) -> list[tuple[Array, Array]]:
        heads = [None] * len(trail.outputs) if heads is None else heads
        if len(heads) != len(trail.outputs):
            raise MXNetError(f"{len(heads)} head gradients for {len(trail.outputs)} outputs")
        found, rows = trail.gradients(heads, report)
        for target, gradient, request in zip(
            gradients, found, self._requests.values(), strict=True
        ):
            require_types(
                "the array for the gradient", [target], [type_of(gradient)], gradient.device
            )
            if request == "add":
                _adder().run([target, gradient], [target])
            else:
                target.copy_from(gradient)
        return rows


def _recorder(
    segment: Network,
    inputs: Sequence[str],
    wanted: Sequence[str],
    tables: Sequence[str],
    **options: Any,
) -> TrainingProgram:
    requests: Requests = {**dict.fromkeys(wanted, "write"), **dict.fromkeys(tables, "rows")}
    return TrainingProgram(segment, inputs, requests, **options)


def _joined(parts: Sequence[Array]) -> Array:
    first = parts[0]
    shape = (sum(each.shape[0] for each in parts), *first.shape[1:])
    whole = Array(shape, first.dtype, device=first.device)
    whole.device.join(whole, parts, 0)
    return whole


@functools.cache
def _adder() -> Program:
    parts = tuple(Entry(Node(VARIABLE, name)) for name in "ab")
    return Program(Network([Entry(Node("elemwise_add", "gradient", inputs=parts))]), "ab")
