"""Compiles a network as an executor would, and keeps what the compiler made on the way."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.description import PassReport, TensorType
from glassnet._inspection.dumps.subject import Subject
from glassnet._inspection.dumps.values import Scope
from glassnet.codegen.options import Options
from glassnet.graph import sizes
from glassnet.graph.analyses import costs
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import UINT8, as_dtype
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import ArrayType, Lowered
from glassnet.graph.network.nodes import Node
from glassnet.graph.operators.registry import Role
from glassnet.graph.passes.pipeline import passes
from glassnet.graph.primitives.compound import Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.views import View
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.programs.program import Program


class _Recorder(Program):
    lowered: Lowered
    optimized: Graph

    def _lower(self, *args: Any, **kwargs: Any) -> Lowered:
        self.lowered = super()._lower(*args, **kwargs)
        return self.lowered

    def _executable(self, graph: Graph, *args: Any, **kwargs: Any) -> Executable:
        self.optimized = graph
        return super()._executable(graph, *args, **kwargs)


class Compilation:
    """The inference pass of a subject whose shapes are all known. No array is allocated."""

    def __init__(self, subject: Subject, device: Device, options: Options | None) -> None:
        """`options` replace those of the device."""
        self.subject = subject
        types = _array_types(subject)
        weights = subject.network.variables_only_behind(Role.WEIGHT).intersection(types)
        program = _Recorder(subject.network, list(types), parameters=weights, options=options)
        self.assumptions = sizes.Assumptions()
        with self.assumptions.active():
            self.plan = program._compile(list(types.values()), (), device)[0].executable.plan
        self.lowered, self.graph = program.lowered, program.optimized
        self.variables = {value: name for name, value in self.lowered.variables.items()}
        self.weights = [self.lowered.variables[name] for name in weights]
        self._hint = functools.cache(self.assumptions.hint)

    def size(self, dim: Dim) -> int:
        return dim if isinstance(dim, int) else self._hint(dim) or 0

    def type_of(self, value: Value) -> TensorType:
        return TensorType(tuple(map(self.size, value.shape)), value.dtype.name)

    def walk(self, graph: Graph | None = None) -> Iterator[tuple[Value, Scope]]:
        return values.walk(Scope(graph or self.graph), self.size)

    def flops(self, members: Sequence[Value]) -> int:
        return sum(self.size(costs.flops(value)) for value in members if value.dtype.kind == "f")

    def traffic(self, members: Sequence[Value]) -> int:
        """The bytes that one kernel for `members` reads and writes. A view moves none."""
        primitive = members[0].primitive
        return (
            0
            if isinstance(primitive, (View, Result, Scan, Branch))
            else self.size(costs.traffic(members))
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
                readers[behind(operand)].add(value)
        for output in (output for graph in graphs for output in graph.outputs):
            readers[behind(output)].add(None)
        return readers

    def flops_by_node(self) -> collections.Counter[Node | None]:
        """Each operator's work as it is defined. Both arms of a branch count."""
        found = collections.Counter[Node | None]()
        for value, scope in self.walk(self.lowered.graph):
            found[value.origin] += scope.repeats * self.flops([value])
        return found

    @property
    def arena_bytes(self) -> int:
        evaluated = self.plan.evaluate(*self.assumptions.hints.values()) or ()
        return sum(evaluated[len(self.plan.size_slots) :])

    def pass_reports(self) -> Iterator[PassReport]:
        graph = self.lowered.graph
        before = self._census(graph)
        for run in passes(self.plan.target.has_tensor_cores):
            with self.assumptions.active():
                graph = run(graph)
            after = self._census(graph)
            changes: dict[str, dict[str, int]] = {}
            for key in before | after:
                if change := after[key] - before[key]:
                    changes.setdefault(key[0], {})[key[1]] = change
            yield PassReport(run.__name__, before.total(), after.total(), changes)
            before = after

    def _census(self, graph: Graph) -> collections.Counter[tuple[str, str]]:
        return collections.Counter(
            ("".join(values.origins([value])) or self.variables.get(value, ""), values.kind(value))
            for value, _ in self.walk(graph)
        )


def behind(value: Value) -> Value:
    """The value whose memory a view reads."""
    while isinstance(value.primitive, View):
        (value,) = value.operands
    return value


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
