"""Turns a primitive graph into a sequence of steps over buffers."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import (
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, NamedTuple

from glassnet._support.records import Record
from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.memo import TemplateMemo
from glassnet.codegen.scheduling.placement import Placement, Uses
from glassnet.codegen.scheduling.summaries import Summaries
from glassnet.codegen.steps import Choose, HostStep, Once, Repeat, Step, TapStep
from glassnet.codegen.templates.emitter import Emitter, Templates
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.codegen.templates.windows import define_window
from glassnet.graph import dims
from glassnet.graph.analyses import fusion
from glassnet.graph.analyses.affine import BYTES
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.hoisting import find_invariants
from glassnet.graph.analyses.layout import Order, choose_layouts, row_major
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.composites import Attention, Inside
from glassnet.graph.primitives.compound import Compound, Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.indexing import Scatter
from glassnet.graph.primitives.reductions import Fold, identity
from glassnet.graph.primitives.sequential import Sequential
from glassnet.graph.primitives.views import Concatenate, behind_views

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Tap


class Unit(Record, eq=False):
    """An optimised graph, and what its inputs and outputs are.

    The inputs are arrays, then `words` values of 64 bits. The outputs are results, then the new
    values of the `updated` inputs, then those of the `taps`.
    """

    graph: Graph
    parameters: Sequence[int] = ()
    """The inputs that are expected to keep their values."""
    updated: Sequence[int] = ()
    words: int = 0
    taps: Sequence[Tap] = ()
    traced: Graph | None = None
    """Computes the last outputs from the last inputs, as it was before any pass."""
    is_backward: bool = False


class Stored(NamedTuple):
    """What one group stores. It is all there after the first `end` of `steps`."""

    steps: list[Step]
    end: int
    values: dict[Value, Strided]


class Schedule(NamedTuple):
    unit: Unit
    options: Options
    inputs: list[Buffer]
    outputs: list[Buffer]
    steps: list[Step]
    groups: Sequence[Stored]


def schedule(unit: Unit, options: Options, templates: Templates) -> Schedule:
    graph = unit.graph
    results = graph.outputs[: len(graph.outputs) - len(unit.updated) - len(unit.taps)]
    inputs, outputs = (
        [Strided.dense(Buffer(v.dtype, v.size, Lifetime.GIVEN), v.shape) for v in values]
        for values in (graph.inputs, results)
    )
    parameters = [graph.inputs[i] for i in set(unit.parameters).difference(unit.updated)]
    preparation = Once()
    steps: list[Step] = [preparation]
    outermost = Emitter(options, templates, steps, preparation.body, {}, ())
    scheduler = _Scheduler(graph, inputs, parameters, outermost, steps, taps=len(unit.taps))
    scheduler.run(outputs, unit.updated)
    read, written = ([a.buffer for a in arrays if a.buffer] for arrays in (inputs, outputs))
    return Schedule(unit, options, read, written, steps, scheduler.stored)


class _Scheduler:
    """Schedules one graph, such as the whole network or the body of a loop, into `steps`."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Strided],
        invariant_inputs: Collection[Value],
        outer: Emitter,
        steps: list[Step],
        unchanging: Collection[Value] = (),
        taps: int = 0,
    ) -> None:
        """So many of the last outputs are `taps`."""
        self._graph, self._steps = graph, steps
        self._orders = orders = choose_layouts(graph)
        self._located = dict(zip(graph.inputs, inputs))
        invariants, scalars = (
            find_invariants(graph, invariant_inputs),
            fusion.inlined_scalars(graph),
        )
        self._emitter = Emitter(
            outer.options, outer.templates, steps, outer.preparation, self._located,
            invariants, orders, scalars, unchanging, before_loop=outer.current,
        )  # fmt: skip
        self._groups = fusion.fuse(graph, orders, invariants, outer.options.largest_group)
        kept = len(graph.outputs) - taps
        self._taps = graph.outputs[kept:]
        summarized = self._taps if outer.options.summarize else ()
        self._summaries = Summaries(self._emitter, summarized, self._groups, self._compute)
        stored = filter(self._summaries.needs_stored, self._taps)
        self._uses = Uses(graph, self._groups, [*graph.outputs[:kept], *stored])
        self._placement = Placement(self._uses.group_of, orders, invariants, self._is_unordered)
        self._memo = TemplateMemo(self._emitter)
        self.stored: list[Stored] = []

    def run(self, results: Sequence[Strided], updated: Sequence[int]) -> None:
        """Add the steps that fill `results`, report the taps and overwrite `updated` inputs."""
        outputs = self._graph.outputs
        states = dict(zip((self._graph.inputs[i] for i in updated), outputs[len(results) :]))
        taps, summaries = list(enumerate(self._taps))[::-1], self._summaries
        self._request_places(zip(outputs, results), states)
        for group in self._groups:
            self._report(taps)
            if isinstance(group.members[0].primitive, Compound):
                summaries.report()  # only a host call can fail, and what came before must be told
            self._add_group(group)
            self._note_stored(group)
        self._report(taps)
        summaries.report()
        for value, destination in zip(outputs, results):
            self._deliver(value, destination)
        self._update(states)

    def _request_places(
        self, results: Iterable[tuple[Value, Strided]], states: Mapping[Value, Value]
    ) -> None:
        for value, destination in results:
            self._placement.request(value, destination)
        for old, new in states.items():
            if self._uses.may_overwrite(old, new):
                self._placement.request(new, self._located[old])
        for group in reversed(self._groups):
            if group.anchor is not None and isinstance(group.anchor.primitive, Concatenate):
                for part, destination in self._placement.parts(group.anchor):
                    self._placement.request(part, destination)

    def _update(self, states: Mapping[Value, Value]) -> None:
        pending = {
            self._located[old]: new
            for old, new in states.items()
            if old is not new and (new, self._located[old]) not in self._placement.granted
        }
        # A new state that is a view of an old one must be read before any state is overwritten.
        overwritten = {state.buffer for state in pending}
        sources = [
            self._emitter.rearranged(value, row_major(value.shape))
            if self._emitter.stored(value).buffer in overwritten
            else self._emitter.stored(value)
            for value in pending.values()
        ]
        for source, state in zip(sources, pending):
            self._emitter.copy(source, state)

    def _deliver(self, value: Value, destination: Strided, order: Order | None = None) -> None:
        """Make sure that `destination`, whose axes lie in `order`, holds `value`."""
        if (value, destination) not in self._placement.granted:
            order = row_major(value.shape) if order is None else order
            self._emitter.deliver(value, destination, order)

    def _is_computed(self, value: Value) -> bool:
        if self._summaries.knows(value):
            return True
        value = behind_views(value)
        return value in self._located or not value.operands or value in self._emitter.scalars

    def _report(self, waiting: list[tuple[int, Value]]) -> None:
        """Report taps, from the end of the list, until one comes that is not computed yet."""
        while waiting and self._is_computed(waiting[-1][1]):
            tap, value = waiting.pop()
            if self._emitter.options.summarize:
                self._summaries.add(value)
                continue
            self._steps.append(TapStep(tap, self._emitter.dense(value)))

    def _compute(self, graph: Graph, inputs: Sequence[Strided], result: Strided) -> None:
        """Fill `result` by a graph of its own, which fuses with nothing in this one."""
        with self._emitter.filling(result):
            _Scheduler(graph, inputs, (), self._emitter, self._emitter.current).run([result], ())

    def _note_stored(self, group: Group) -> None:
        first, steps = (
            group.members[0],
            self._emitter.preparation if group.invariant else self._steps,
        )
        is_compound = isinstance(first.primitive, Compound)
        results = self._uses.users[first] if is_compound else group.members
        stored = {value: self._located[value] for value in results if value in self._located}
        self.stored.append(Stored(steps, len(steps), stored))

    def _add_group(self, group: Group) -> None:
        anchor = group.anchor
        if anchor is not None and isinstance(anchor.primitive, Compound):
            self._add_compound(anchor, anchor.primitive)
        elif anchor is not None and isinstance(anchor.primitive, Concatenate):
            for part, destination in self._placement.parts(anchor):
                self._deliver(part, destination, self._orders[anchor])
            self._located[anchor] = self._placement.home(anchor)
        elif anchor is not None and isinstance(anchor.primitive, Scatter):
            self._add_scatter(anchor, anchor.primitive.fold)
        elif anchor is not None and isinstance(anchor.primitive, Sequential):
            self._add_routine(anchor)
        elif anchor is not None and isinstance(anchor.primitive, Attention):
            home = self._located[anchor] = self._placement.home(anchor)
            tally = functools.partial(self._summaries.tally_inside, self._uses.users[anchor])
            with self._emitter.filling(home):
                self._emitter.templates.add_composite(self._emitter, anchor, home, tally)
        elif anchor is None or not isinstance(anchor.primitive, Inside):
            stores = [(value, self._placement.home(value)) for value in self._uses.escaping(group)]
            again = self._placement.second_homes(group.members)
            with self._emitter.filling(stores[0][1]) if stores else contextlib.nullcontext():
                self._memo.add_kernels(self._formula(group, stores + again), group)
            self._located.update(stores)

    def _is_unordered(self, value: Value) -> bool:
        """Whether neither a reader nor the kernel that stores it minds the order of its axes."""
        group = self._uses.group_of[value]
        return not self._uses.users[value] and self._emitter.templates.transposes(group)

    def _add_scatter(self, value: Value, fold: Fold) -> None:
        emitter, (data, *indices) = self._emitter, value.operands
        result = self._located[value] = self._placement.home(value)
        with emitter.filling(result):
            emitter.copy(identity(fold, value.dtype), result)
            draft = emitter.draft(data.shape)
            positions = tuple(map(draft.read, indices))
            draft.scatter(draft.read(data), result, positions, fold)
            emitter.emit(emitter.templates.scatter_launch(emitter, draft))

    def _add_routine(self, value: Value) -> None:
        from glassnet.codegen.templates.routines import routine_launch  # few networks have any

        emitter = self._emitter
        operands = list(map(emitter.dense, value.operands))
        home = result = self._located[value] = self._placement.home(value)
        if not home.is_row_major:
            result = Strided.dense(emitter.scratch(value.dtype, value.size), value.shape)
        with emitter.filling(home):
            emitter.emit(routine_launch(emitter, value, [*operands, result]))
            if result is not home:
                emitter.copy(result, home)

    def _formula(self, group: Group, stores: Sequence[tuple[Value, Strided]]) -> Draft:
        anchor, draft = group.anchor, self._emitter.draft(group.shape)
        if anchor is not None and anchor.primitive.slides(anchor):
            define_window(self._emitter, draft, anchor)
        elif anchor is not None:
            draft.define(anchor, Term("anchor", anchor.dtype))
        # Each quantized layer has scales and zero points of its own.
        quantizes = any(x.dtype in BYTES for each in group.members for x in (each, *each.operands))
        for value in group.members:
            if value is not anchor:
                draft.compute(value, loads_numbers=quantizes)
        for value, destination in stores:
            draft.store(draft.read(value), destination)
        self._summaries.tally(group.members, draft)
        return draft

    def _add_compound(self, handle: Value, primitive: Compound) -> None:
        types = primitive.result_types(*handle.operands)
        results = [Strided.dense(self._emitter.scratch(d, dims.product(s)), s) for s, d in types]
        if isinstance(primitive, Scan):
            self._add_loop(primitive, handle.operands, results)
        elif isinstance(primitive, Branch):
            condition, *operands = handle.operands
            choice = Choose(self._emitter.stored(condition))
            for arm, steps in (
                (primitive.then, choice.then),
                (primitive.otherwise, choice.otherwise),
            ):
                self._inner(arm, [], operands, steps).run(results, [])
            self._steps.append(choice)
        else:
            self._steps.append(
                HostStep(handle, list(map(self._emitter.stored, handle.operands)), results)
            )
        for user in self._uses.users[handle]:
            assert isinstance(user.primitive, Result)
            self._located[user] = results[user.primitive.index]

    def _add_loop(self, scan: Scan, operands: Sequence[Value], results: list[Strided]) -> None:
        initial, sequences, captured = scan.split(operands)
        states, collected = results[: scan.states], results[scan.states :]
        loop = Repeat(dims.symbol("step"), scan.length, states[0] if scan.stops else None)
        for array in collected if scan.stops else ():
            self._emitter.copy(0, array)
        for value, state in zip(initial, states):
            self._deliver(value, state)
        items = [self._emitter.locate(sequence).item(loop.counter) for sequence in sequences]
        outputs = scan.body.outputs
        body = Graph(scan.body.inputs, outputs[scan.states :] + outputs[: scan.states])
        inner = self._inner(body, [*states, *items], captured, loop.body)
        inner.run([array.item(loop.counter) for array in collected], range(scan.states))
        self._steps.append(loop)

    def _inner(
        self, body: Graph, own: list[Strided], captured: Sequence[Value], steps: list[Step]
    ) -> _Scheduler:
        """For a graph whose inputs are `own` arrays, and then values of this one."""
        inputs, stand_ins = [*own, *map(self._emitter.locate, captured)], body.inputs[len(own) :]
        fixed = [
            inner for inner, outer in zip(stand_ins, captured) if outer in self._emitter.invariants
        ]
        return _Scheduler(body, inputs, fixed, self._emitter, steps, stand_ins if own else ())
