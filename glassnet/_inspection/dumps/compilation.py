"""What the compiler made on the way to a network's plans."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.description import PassReport, TensorType, total
from glassnet._inspection.dumps.subject import Subject
from glassnet._inspection.dumps.values import Nesting
from glassnet.codegen import driver
from glassnet.codegen.driver import Compiled
from glassnet.codegen.options import Options
from glassnet.codegen.steps import HostStep, Launch
from glassnet.graph.analyses import fusion
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import UINT8, ArrayType, as_dtype, is_real
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.differentiation import Requests
from glassnet.graph.network.nodes import Entry, Node
from glassnet.graph.network.sources import Source
from glassnet.graph.operators.registry import Role
from glassnet.graph.primitives.compound import Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.views import View, behind_views
from glassnet.runtime.watching.workload import Work, Workload


class Compilation:
    """One plan, at the sizes for which it was compiled."""

    def __init__(self, compiled: Compiled) -> None:
        unit, source = compiled.schedule.unit, compiled.source
        assert unit.traced is not None and source is not None
        self.plan, self.schedule, self.source = compiled.plan, compiled.schedule, source
        self.traced, self.graph, self.is_backward = unit.traced, unit.graph, unit.is_backward
        self.weights = [self.graph.inputs[position] for position in unit.parameters]
        self.name = ""
        """What tells it from the network's other plans."""
        self.received: dict[Value, Value] = {}
        """For the inputs that an earlier plan computes, that plan's outputs."""
        self._compiled, self._assumptions = compiled, compiled.assumptions
        self._hint = functools.cache(compiled.assumptions.hint)

    @functools.cached_property
    def entries(self) -> dict[Value, Entry]:
        """What each input is in the network, unless it is a gradient, a size or a random key."""
        sources = self.source.network.sources
        names = {value: values.input_name(value) for value in self.graph.inputs}
        first = len(names) - self.schedule.unit.words - len(self.source.types)
        given = list(names.items())[first:][: len(self.source.types)]
        return {value: sources[name] for value, name in given if name in sources}

    @functools.cached_property
    def work(self) -> dict[Launch | HostStep, Work]:
        """What a profile says of each step."""
        found = Workload.of(self._compiled).at(list(self._assumptions.hints.values()))
        return {self._compiled.steps[position]: work for position, work in found.items()}

    @property
    def saved(self) -> Sequence[Value]:
        """The outputs of a training pass that only its backward pass reads."""
        return self.graph.outputs[: len(self.graph.outputs) - len(self.traced.outputs)]

    def size(self, dim: Dim) -> int:
        return dim if isinstance(dim, int) else self._hint(dim) or 0

    def type_of(self, value: Value) -> TensorType:
        return TensorType(tuple(map(self.size, value.shape)), value.dtype.name)

    def walk(self, graph: Graph | None = None) -> Iterator[tuple[Value, Nesting]]:
        return values.walk(Nesting(graph or self.graph), self.size)

    def flops(self, members: Sequence[Value]) -> int:
        return sum(
            self.size(value.primitive.flops(value)) for value in members if is_real(value.dtype)
        )

    def traffic(self, members: Sequence[Value]) -> int:
        """The bytes that one kernel for `members` reads and writes. A view moves none."""
        primitive = members[0].primitive
        return (
            0
            if isinstance(primitive, (View, Result, Scan, Branch))
            else self.size(fusion.traffic(members))
        )

    def results(self, members: Sequence[Value]) -> list[Value]:
        """Those of `members` that something else reads."""
        return [value for value in members if not self._readers[value].issubset(members)]

    @functools.cached_property
    def _readers(self) -> dict[Value, set[Value | None]]:
        """What reads each value, through any views. None reads a graph's outputs."""
        readers = collections.defaultdict[Value, set[Value | None]](set)
        graphs = set()
        for value, scope in self.walk():
            graphs.add(scope.graph)
            for operand in () if isinstance(value.primitive, View) else value.operands:
                readers[behind_views(operand)].add(value)
        for output in (output for graph in graphs for output in graph.outputs):
            readers[behind_views(output)].add(None)
        return readers

    @property
    def arena_bytes(self) -> int:
        evaluated = self.plan.sizes.evaluate(*self._assumptions.hints.values()) or ()
        return sum(evaluated[len(self.plan.size_slots) :])


class Plans(list[Compilation]):
    """All that one run takes: forward and backward, of the whole network or of its segments."""

    def __init__(self, plans: Sequence[Compiled]) -> None:
        super().__init__(map(Compilation, plans))
        forward = {each.source: each for each in self if not each.is_backward}
        segments = {source: f"segment {number}" for number, source in enumerate(forward, start=1)}
        self.is_training = len(forward) < len(self)
        made: dict[Entry, Value] = {}
        for each in self:
            words = [segments.get(each.source)] * (len(segments) > 1)
            words += ["backward" if each.is_backward else "forward"] * self.is_training
            each.name = ", ".join(filter(None, words))
            each.received = {value: made[x] for value, x in each.entries.items() if x in made}
            if not each.is_backward:
                results = each.graph.outputs[len(each.saved) :]
                heads = zip(each.source.network.heads, results)
                made |= {head: value for head, value in heads if not head.node.is_variable}
            elif each.source in forward:
                each.received.update(zip(each.graph.inputs, forward[each.source].saved))

    @property
    def outputs(self) -> list[Value]:
        """Those that no later plan takes."""
        handed_on = {value for each in self for value in each.received.values()}
        return [value for each in self for value in each.graph.outputs if value not in handed_on]

    def flops_by_node(self) -> collections.Counter[Node | None]:
        """Each operator's work as it is defined. Both arms of a branch count."""
        found, seen = collections.Counter[Node | None](), set()
        for each in self:
            for value, scope in each.walk(each.traced):
                if (value, scope.owner) not in seen:  # backward's trace holds forward's
                    seen.add((value, scope.owner))
                    found[value.origin] += scope.repeats * each.flops([value])
        return found

    def totals(self) -> dict[str, int | None]:
        """Plans take turns in one arena."""
        found: dict[str, int | None] = {
            "arena_bytes": max((each.arena_bytes for each in self), default=0),
            "prepared_bytes": sum(each.plan.prepared_bytes for each in self),
        }
        if self.is_training:
            forward = (each for each in self if not each.is_backward)
            found["saved_bytes"] = total(x.type_of(v).bytes for x in forward for v in x.saved)
        return found


def compile_subject(
    subject: Subject, options: Options, backward: bool
) -> tuple[Plans, Iterator[PassReport]]:
    """Compile as an executor would, and tell what each pass did. No array is allocated."""
    network, types = subject.network, _array_types(subject)
    weights = network.variables_only_behind(Role.WEIGHT).intersection(types)
    source, stages = Source(network, types, weights, backward), list[tuple[str, Graph]]()

    def keep(name: str, graph: Graph) -> None:
        stages.append((name, graph))

    if backward:
        learned = (name for name in network.arguments if subject.roles[name] != "label")
        requests: Requests = {name: "write" for name in learned if name in types}
        plans = Plans(driver.compile_training(source, options, requests, keep))
    else:
        plans = Plans(driver.compile_forward(source, options, after_pass=keep)[:1])
    return plans, _pass_reports(plans, stages)


def _pass_reports(plans: Plans, stages: Sequence[tuple[str, Graph]]) -> Iterator[PassReport]:
    def census(graph: Graph) -> collections.Counter[tuple[str, str]]:
        return collections.Counter(
            (value.origin.name if value.origin else values.input_name(value), values.kind(value))
            for value, _ in plans[0].walk(graph)
        )

    traced = tuple(value for each in plans for value in each.traced.outputs)
    before = census(Graph(plans[-1].traced.inputs, traced))
    for name, graph in stages:
        after = census(graph)
        changes: dict[str, dict[str, int]] = {}
        for key in before | after:
            if change := after[key] - before[key]:
                changes.setdefault(key[0], {})[key[1]] = change
        yield PassReport(name, before.total(), after.total(), changes)
        before = after


def _array_types(subject: Subject) -> dict[str, ArrayType]:
    types: dict[str, ArrayType] = {}
    for name in subject.network.variables:
        type = subject.variable_type(name)
        if type.size is not None:
            shape = tuple(size or 0 for size in type.shape or ())
            types[name] = shape, as_dtype(type.dtype or "float32")
    count = 0
    for name, (_, mask) in subject.network.counted.items():
        # A mask of unknown size is itself the result of the mask before it.
        count = subject.type_of(mask).size or count
        types[name] = (count,), UINT8
    return types
