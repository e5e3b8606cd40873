"""Turns a primitive graph into a sequence of steps over buffers."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.placement import Placement
from glassnet.codegen.scheduling.precedents import Precedent, Situation
from glassnet.codegen.scheduling.summaries import Summaries
from glassnet.codegen.scheduling.uses import Uses
from glassnet.codegen.steps import Choose, HostStep, Launch, Once, Repeat, Report, Step
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.codegen.templates.machine import Copy, Templates
from glassnet.codegen.templates.windows import define_window, slides
from glassnet.graph import dims
from glassnet.graph.analyses import fusion
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.hoisting import find_invariants
from glassnet.graph.analyses.layout import Order, choose_layouts, order_to_reshape, row_major
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.simplify import repeated_scalar
from glassnet.graph.primitives.compound import Compound, Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.indexing import Scatter
from glassnet.graph.primitives.sources import Constant, Iota, Size
from glassnet.graph.primitives.views import Concatenate, View


class Stage(NamedTuple):
    """What one group stores. It is all there after the first `end` of `steps`."""

    steps: list[Step]
    end: int
    stored: dict[Value, Strided]


@dataclass
class Schedule:
    inputs: list[Buffer]
    outputs: list[Buffer]
    steps: list[Step]
    stages: Sequence[Stage] = ()


def schedule(
    graph: Graph, options: Options, parameters: Collection[Value], updated: Sequence[int], taps: int
) -> Schedule:
    """Schedule a graph whose outputs are results, new values of the `updated` inputs, and taps."""
    results = graph.outputs[: len(graph.outputs) - len(updated) - taps]
    inputs, outputs = (
        [Strided.dense(Buffer(v.dtype, v.size, Lifetime.GIVEN), v.shape) for v in values]
        for values in (graph.inputs, results)
    )
    preparation = Once()
    steps: list[Step] = [preparation]
    scope = _Scope(graph, options, inputs, parameters, preparation.body, steps)
    scope.run(outputs, updated)
    read, written = ([a.buffer for a in arrays if a.buffer] for arrays in (inputs, outputs))
    return Schedule(read, written, steps, scope.stages)


class _Scope:
    """Schedules one graph: the whole network, or the body of a loop."""

    def __init__(
        self,
        graph: Graph,
        options: Options,
        inputs: Sequence[Strided],
        invariant_inputs: Collection[Value],
        preparation: list[Step],
        steps: list[Step],
        before_loop: tuple[Collection[Value], list[Step]] = ((), []),
    ) -> None:
        """In a loop, `before_loop` has the inputs that no step changes, and the outer steps."""
        self._unchanging, self._outer_steps = before_loop
        self.is_in_loop = bool(self._unchanging)  # a loop with no such inputs has no weights
        self._filled_before_loop: set[Buffer] = set()
        self.options, self.target, self.threads = options, options.target, options.threads
        self._graph, self._templates = graph, _templates(options.target)
        self._preparation, self._steps = preparation, steps
        self._current = steps
        self._located = dict(zip(graph.inputs, inputs))
        self._orders = choose_layouts(graph)
        self._invariants = find_invariants(graph, invariant_inputs)
        self._scalars = fusion.inlined_scalars(graph)
        self._groups = fusion.fuse(graph, self._orders, self._invariants, options.largest_group)
        self._uses = Uses(graph, self._groups)
        self._placement = Placement(self._uses.group_of, self._orders, self._invariants)
        self._copies: dict[Copy, Strided] = {}
        self._copied: set[Value] = set()
        self._precedents: dict[Hashable, Precedent] = {}
        self.stages: list[Stage] = []

    def run(self, results: Sequence[Strided], updated: Sequence[int]) -> None:
        """Add the steps that fill `results`, report the taps and overwrite `updated` inputs."""
        outputs = self._graph.outputs
        states = dict(zip((self._graph.inputs[i] for i in updated), outputs[len(results) :]))
        taps = list(enumerate(outputs[len(results) + len(updated) :]))[::-1]
        self._request_places(zip(outputs, results), states)
        summaries = Summaries(self, self._orders, self._compute, len(taps))
        for group in self._groups:
            self._report(taps, summaries)
            if isinstance(group.members[0].primitive, Compound):
                summaries.report()  # only a host call can fail, and what came before must be told
            self._add_group(group)
            self._note_stage(group)
        self._report(taps, summaries)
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
            self.rearranged(value, row_major(value.shape))
            if self.stored(value).buffer in overwritten
            else self.stored(value)
            for value in pending.values()
        ]
        for source, state in zip(sources, pending):
            self.copy(source, state)

    # Finding values

    def _locate(self, value: Value) -> Strided:
        views = []
        while value not in self._located and isinstance(value.primitive, View):
            views.append(value)
            (value,) = value.operands
        if value not in self._located:
            self._located[value] = self._source(value)
        for view in reversed(views):
            found = self._located[value].viewed(view.primitive)
            if found is None:
                order = order_to_reshape(self._orders[value], value.shape, view.shape)
                found = self.rearranged(value, order).viewed(view.primitive)
                assert found is not None
            self._located[view], value = found, view
        return self._located[value]

    def _source(self, value: Value) -> Strided:
        match value.primitive:
            case Iota():
                return Strided.dense(None, value.shape)
            case Size(dim):
                return Strided(None, dim, (), ())
            case Constant(data):
                buffer = Buffer(value.dtype, value.size, Lifetime.CONSTANT, data)
                return Strided.dense(buffer, value.shape)
        assert value in self._scalars
        return self.rearranged(value, ())

    def _is_computed(self, value: Value) -> bool:
        value = _behind_views(value)
        return value in self._located or not value.operands or value in self._scalars

    def stored(self, value: Value) -> Strided:
        found = self._locate(value)
        return found if found.buffer else self.rearranged(value, row_major(value.shape))

    def rearranged(self, value: Value, order: Order) -> Strided:
        def fill() -> Strided:
            copy = Strided.dense(self.derived(value, value.shape).buffer, value.shape, order)
            self._deliver(value, copy, order)
            return copy

        return self.shared(Copy(value, order), fill)

    def shared(self, key: Copy, fill: Callable[[], Strided]) -> Strided:
        if key not in self._copies:
            self._copies[key] = fill()
            self._copied.add(key.value)
        return self._copies[key]

    def derived(self, value: Value, shape: Shape, dtype: DType | None = None) -> Strided:
        lifetime = Lifetime.PREPARED if value in self._invariants else Lifetime.SCRATCH
        buffer = Buffer(value.dtype if dtype is None else dtype, dims.product(shape), lifetime)
        if _behind_views(value) in self._unchanging:
            self._filled_before_loop.add(buffer)
        return Strided.dense(buffer, shape)

    def scratch(self, dtype: DType, size: Dim) -> Buffer:
        return Buffer(dtype, size, Lifetime.SCRATCH)

    # Adding steps

    def launch(self, step: Step) -> None:
        if not isinstance(step, Launch) or step.items != 0:
            self._current.append(step)

    @contextlib.contextmanager
    def filling(self, array: Strided) -> Iterator[None]:
        outer, buffer = self._current, array.buffer
        if buffer and buffer.lifetime is Lifetime.PREPARED:
            self._current = self._preparation
        elif buffer in self._filled_before_loop:
            self._current = self._outer_steps
        yield
        self._current = outer

    @contextlib.contextmanager
    def inside(self, arm: list[Step]) -> Iterator[None]:
        """What only this arm needs is prepared only if it is taken."""
        outer, known, preparation = (self._current, self._preparation), len(self._copies), Once()
        arm.append(preparation)
        self._current, self._preparation = arm, preparation.body
        yield
        self._current, self._preparation = outer
        while len(self._copies) > known:
            self._copies.popitem()

    def copy(self, source: Strided | None, destination: Strided) -> None:
        assert destination.buffer is not None
        dtype, draft = destination.buffer.dtype, self._draft(destination.shape)
        zero = Term("literal", dtype, detail=bytes(dtype.itemsize))
        term = draft.load(source, dtype) if source else draft.add(zero)
        self._store(draft, term, destination, row_major(destination.shape))

    def _deliver(self, value: Value, destination: Strided, order: Order | None = None) -> None:
        """Make sure that `destination`, whose axes lie in `order`, holds `value`."""
        if (value, destination) not in self._placement.granted:
            with self.filling(destination):
                draft = self._draft(value.shape)
                order = row_major(value.shape) if order is None else order
                self._store(draft, draft.read(value), destination, order)

    def _store(self, draft: Draft, term: int, destination: Strided, order: Order) -> None:
        if 0 in destination.shape:
            return
        # An order leaves out axes of size 1, but a part of such an axis may be empty.
        order = (*(axis for axis in row_major(destination.shape) if axis not in order), *order)
        draft.store(term, destination)
        launch = self._templates.copy_launch(self, draft, order)
        launch.copies = destination
        self.launch(launch)

    def _draft(self, shape: Shape) -> Draft:
        def inlined(value: Value) -> bool:
            return not value.ndim and (
                value in self._scalars or isinstance(value.primitive, Constant)
            )

        return Draft(shape, self._locate, inlined)

    def _report(self, waiting: list[tuple[int, Value]], summaries: Summaries) -> None:
        """Report taps, from the end of the list, until one comes that is not computed yet."""
        while waiting and self._is_computed(waiting[-1][1]):
            tap, value = waiting.pop()
            if self.options.summarize:
                summaries.add(value)
                continue
            source = self.stored(value)
            if not source.is_row_major:
                source = self.rearranged(value, row_major(value.shape))
            self._steps.append(Report(tap, source))

    def _compute(self, graph: Graph, inputs: Sequence[Strided], result: Strided) -> None:
        """Fill `result` by a graph of its own, which fuses with nothing in this one."""
        with self.filling(result):
            scope = _Scope(graph, self.options, inputs, (), self._preparation, self._current)
            scope.run([result], ())

    def _note_stage(self, group: Group) -> None:
        first, steps = group.members[0], self._preparation if group.invariant else self._steps
        is_compound = isinstance(first.primitive, Compound)
        results = self._uses.users[first] if is_compound else group.members
        stored = {value: self._located[value] for value in results if value in self._located}
        self.stages.append(Stage(steps, len(steps), stored))

    def _add_group(self, group: Group) -> None:
        anchor = group.anchor
        if anchor is not None and isinstance(anchor.primitive, Compound):
            self._add_compound(anchor, anchor.primitive)
        elif anchor is not None and isinstance(anchor.primitive, Concatenate):
            for part, destination in self._placement.parts(anchor):
                self._deliver(part, destination, self._orders[anchor])
            self._located[anchor] = self._placement.home(anchor)
        elif anchor is not None and isinstance(anchor.primitive, Scatter):
            result = self._located[anchor] = self._placement.home(anchor)
            with self.filling(result):
                self.copy(None, result)
                draft = self._draft(anchor.operands[0].shape)
                indices = tuple(map(draft.read, anchor.operands[1:]))
                draft.scatter(draft.read(anchor.operands[0]), result, indices)
                self.launch(self._templates.scatter_launch(self, draft))
        else:
            stores = [(value, self._placement.home(value)) for value in self._uses.escaping(group)]
            again = self._placement.second_homes(group.members)
            with self.filling(stores[0][1]):
                self._add_kernels(group, self._formula(group, stores + again))
            self._located.update(stores)

    def _add_kernels(self, group: Group, draft: Draft) -> None:
        add = functools.partial(self._templates.add_kernels, self, draft, group)
        operands = () if group.anchor is None or slides(group.anchor) else group.anchor.operands
        if self.is_in_loop or not all(map(self._is_plain, operands)):
            add()  # a situation would not tell all that matters
            return
        arrays = [(value, self._locate(value), value in self._invariants) for value in operands]
        situation, steps = Situation.of(group, draft, arrays), [self._current]
        if self._preparation is not self._current:
            steps.append(self._preparation)
        if (precedent := self._precedents.get(situation.form)) is None:
            self._precedents[situation.form] = Precedent.of(situation, steps, self._copies, add)
        else:
            copies = precedent.followed(situation, steps)
            self._copies.update(copies)
            self._copied.update(copy.value for copy in copies)

    def _is_plain(self, value: Value) -> bool:
        """Whether it has no copy yet, and is not a scalar that a copy would compute."""
        return value not in self._copied and repeated_scalar(value) is None

    def _formula(self, group: Group, stores: Sequence[tuple[Value, Strided]]) -> Draft:
        anchor, draft = group.anchor, self._draft(group.shape)
        if anchor is not None and slides(anchor):
            define_window(self, draft, anchor)
        elif anchor is not None:
            draft.define(anchor, Term("anchor", anchor.dtype))
        for value in group.members:
            if value is not anchor:
                draft.compute(value)
        for value, destination in stores:
            draft.store(draft.read(value), destination)
        return draft

    def _add_compound(self, handle: Value, primitive: Compound) -> None:
        types = primitive.result_types(*handle.operands)
        results = [Strided.dense(self.scratch(d, dims.product(s)), s) for s, d in types]
        if isinstance(primitive, Scan):
            self._add_loop(primitive, handle.operands, results)
        elif isinstance(primitive, Branch):
            condition, *operands = handle.operands
            choice = Choose(self.stored(condition))
            for arm, steps in (
                (primitive.then, choice.then),
                (primitive.otherwise, choice.otherwise),
            ):
                self._inner_scope(arm, [], operands, steps).run(results, [])
            self._steps.append(choice)
        else:
            self._steps.append(HostStep(handle, list(map(self.stored, handle.operands)), results))
        for user in self._uses.users[handle]:
            assert isinstance(user.primitive, Result)
            self._located[user] = results[user.primitive.index]

    def _add_loop(self, scan: Scan, operands: Sequence[Value], results: list[Strided]) -> None:
        initial, sequences, captured = scan.split(operands)
        loop = Repeat(dims.symbol("step"), scan.length)
        states, collected = results[: scan.states], results[scan.states :]
        for value, state in zip(initial, states):
            self._deliver(value, state)
        items = [self._locate(sequence).item(loop.counter) for sequence in sequences]
        outputs = scan.body.outputs
        body = Graph(scan.body.inputs, outputs[scan.states :] + outputs[: scan.states])
        scope = self._inner_scope(body, [*states, *items], captured, loop.body)
        scope.run([array.item(loop.counter) for array in collected], range(scan.states))
        self._steps.append(loop)

    def _inner_scope(
        self, body: Graph, own: list[Strided], captured: Sequence[Value], steps: list[Step]
    ) -> _Scope:
        """The scope of a graph whose inputs are `own` arrays, and then values of this scope."""
        inputs, stand_ins = [*own, *map(self._locate, captured)], body.inputs[len(own) :]
        fixed = [inner for inner, outer in zip(stand_ins, captured) if outer in self._invariants]
        before_loop = stand_ins if own else (), self._steps
        return _Scope(body, self.options, inputs, fixed, self._preparation, steps, before_loop)


def _templates(target: Target) -> Templates:
    """Imported on use, because start-up pays for every module."""
    if target.is_gpu:
        from glassnet.codegen.cuda import kernels as for_gpus

        return for_gpus
    from glassnet.codegen.cpu import kernels

    return kernels


def _behind_views(value: Value) -> Value:
    while isinstance(value.primitive, View):
        (value,) = value.operands
    return value
