"""Runs a network whose sizes depend on the data, one segment after the other.

A size is read from what an earlier segment gave, and enters the next as the length of one more
input. It is then a symbolic size like any other, so a new count compiles nothing. A loop or a
branch with such sizes inside is walked here too, with a route of its own for each body.
"""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import UINT8, ArrayType
from glassnet.graph.network.routes import Control, Count, Leg, Route
from glassnet.runtime import random
from glassnet.runtime.memory.devices import Key
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.image import Image
from glassnet.runtime.plans.reports import Report, Statistics
from glassnet.runtime.programs.keeping import Deferred, made
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.specialization import require_types, type_of

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network, Tap
    from glassnet.graph.network.sources import Source


class Relay:
    """Is to a route what a `Program` is to a network. The `options` are a `Specializer`'s."""

    def __init__(
        self, source: Source, route: Route, segments: Sequence[Network | Deferred], **options: Any
    ) -> None:
        self.source, self.route, self.segments, self._options = source, route, segments, options
        self._programs: dict[object, Any] = {}

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> list[Array]:
        return delivered(Walk(self, report, draw_key).follow(self.route, inputs), outputs)

    def compile(self, inputs: Sequence[Array]) -> list[ArrayType]:
        """The outputs' types, with 0 for sizes from data. Segments are compiled as they run."""
        from glassnet.graph.network.queries import output_types

        types = dict(zip(self.route.inputs, map(type_of, inputs)))
        return output_types(made(self.source.network), types)

    def images(self) -> list[Image]:
        return [each for program in list(self._programs.values()) for each in program.images()]

    def program(self, leg: Leg, make: Callable[..., Any] = Program, *more: Any) -> Any:
        """`make(segment, inputs, *more)`, which is only done once."""
        if (key := (leg.segment, make, more)) not in self._programs:
            watch = self.source.watch
            watch = watch if watch and (leg.is_outermost or watch.inside_loops) else None
            options = {**self._options, "parameters": leg.parameters, "watch": watch}
            program = make(self.segments[leg.segment], leg.reads, *more, **options)
            self._programs.setdefault(key, program)
        return self._programs[key]


class Walk:
    """One pass along a route."""

    def __init__(self, relay: Relay, report: Report | None, draw_key: Callable[[], int]) -> None:
        self._relay, self._report = relay, report
        self._key, self._runs = functools.cache(draw_key), itertools.count()
        self._position: tuple[int, ...] = ()
        """The step of each loop that it is in."""

    def follow(self, route: Route, inputs: Sequence[Array]) -> list[Array]:
        arrays, results = dict(zip(route.inputs, inputs, strict=True)), list[Array]()
        for stage in route.stages:
            if isinstance(stage, Leg):
                arrays.update(
                    (each.name, _counted(each, arrays[each.source])) for each in stage.counts
                )
                results = self._run(stage, [arrays[name] for name in stage.reads])
            else:
                results = self._control(stage, [arrays[name] for name in stage.reads])
            arrays.update(zip(stage.writes, results))
        return results

    def _run(self, leg: Leg, inputs: list[Array]) -> list[Array]:
        program: Program = self._relay.program(leg)
        report = at_steps(self._report, self._position)
        return program.run(inputs, None, (), report, self._key_for(leg))

    def _key_for(self, leg: Leg) -> Callable[[], int]:
        """Each step of a loop draws other numbers, which the pass's key decides."""
        if leg.is_outermost:
            return self._key
        run = next(self._runs)
        return lambda: random.key_from(struct.pack("qq", self._key(), run))

    def _control(self, node: Control, inputs: list[Array]) -> list[Array]:
        def body(index: int) -> list[Array]:
            return self.follow(node.bodies[index], [current[at] for at in node.body_reads[index]])

        def holds() -> bool:
            if (condition := body(0)[0].read()).size != 1:
                raise MXNetError(f"the condition has {condition.size} elements, but must have 1")
            return bool(condition.item())

        current, steps, around = inputs.copy(), list[Sequence[Array]](), self._position
        lengths = {inputs[at].shape[:1] for at in node.sequences}
        try:
            if len(node.bodies) == 3:
                return body(1 if holds() else 2)
            if len(lengths) > 1 or () in lengths:
                raise MXNetError("its sequences must have one length")
            most = lengths.pop()[0] if lengths else node.steps
            for step in itertools.count() if most is None else range(most):
                self._position = (*around, step)
                if not (node.sequences or holds()):
                    break
                for at in node.sequences:
                    current[at] = self._item(inputs[at], step)
                results = body(-1)
                steps += [results[: node.collected]] * bool(node.collected)
                for at, state in zip(node.states, results[node.collected :]):
                    current[at] = state
            stacks = [self._stack(node, rows) for rows in zip(*steps)]
        except MXNetError as error:
            error.args = (f"{node.node}: {error}",)
            raise
        self._position = around
        stacks = stacks or self._nothing_collected(node, inputs)
        return [*stacks, *(current[at] for at in node.states)]

    def _item(self, sequence: Array, index: int) -> Array:
        key = (index, ...) if sequence.shape[1:] else (slice(index, index + 1), ...)
        return self._part(sequence, key)

    def _part(self, whole: Array, key: Key) -> Array:
        return whole.device.select(whole, key)

    def _stack(self, node: Control, rows: Sequence[Array]) -> Array:
        if len(shapes := {row.shape for row in rows}) > 1 and not node.is_ragged:
            raise MXNetError(f"its steps give outputs of different shapes: {sorted(shapes)[:2]}")
        shape = (node.steps or len(rows), *map(max, zip(*shapes)))
        whole = Array(shape, rows[0].dtype, device=rows[0].device).fill(0)
        for index, row in enumerate(rows):
            self._place(whole, (index, *map(slice, row.shape), ...), row)
        return whole

    def _place(self, whole: Array, key: Key, part: Array) -> None:
        whole.device.assign(whole, key, part)

    def _nothing_collected(self, node: Control, inputs: Sequence[Array]) -> list[Array]:
        if not node.collected:
            return []
        from glassnet.graph.network.queries import output_types

        types = {str(at): (each.shape, each.dtype) for at, each in enumerate(inputs)}
        found = output_types(made(self._relay.segments[node.segment]), types)[: node.collected]
        return [Array(*type, device=inputs[0].device).fill(0) for type in found]


def delivered(results: list[Array], outputs: Sequence[Array] | None) -> list[Array]:
    """The `results`, in `outputs` if those are given."""
    if outputs is None:
        return results
    types = list(map(type_of, results))
    require_types("the array for the result", outputs, types, results[0].device)
    for output, result in zip(outputs, results):
        output.copy_from(result)
    return list(outputs)


def at_steps(report: Report | None, steps: tuple[int, ...]) -> Report | None:
    """`report`, for which names end in the steps of the loops around them: `cell_output[3]`."""
    if report is None or not steps:
        return report

    def renaming(tap: Tap, heard: Any) -> None:
        name = tap.name + "".join(f"[{step}]" for step in steps)
        told = heard._replace(name=name) if isinstance(heard, Statistics) else heard
        report(tap._replace(name=name, steps=steps), told)

    return renaming


def _counted(count: Count, source: Array) -> Array:
    values = source.read()
    try:
        length = int(values.item() if count.is_value else np.count_nonzero(values))
        if length < 0 and count.is_strict:
            raise MXNetError(f"{length} is negative")
        return Array((max(length, 0),), UINT8, device=source.device)
    except (MXNetError, ValueError, OverflowError) as error:
        raise MXNetError(f"{count.node}: the data gives no usable size: {error}") from None
