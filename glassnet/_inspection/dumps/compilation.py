"""Compiles a network as an executor would, and keeps what the compiler made on the way."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.description import PassReport, TensorType
from glassnet._inspection.dumps.subject import Subject
from glassnet._inspection.dumps.values import Nesting
from glassnet.codegen import driver
from glassnet.codegen.options import Options
from glassnet.graph.analyses import fusion
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import UINT8, ArrayType, as_dtype, is_real
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.nodes import Node
from glassnet.graph.network.sources import Source
from glassnet.graph.operators.registry import Role
from glassnet.graph.primitives.compound import Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.views import View, behind_views


class Compilation:
    """The inference pass of a subject whose shapes are all known. No array is allocated."""

    def __init__(self, subject: Subject, options: Options) -> None:
        self.subject, self.options = subject, options
        types = _array_types(subject)
        weights = subject.network.variables_only_behind(Role.WEIGHT).intersection(types)
        self._after_passes: list[tuple[str, Graph]] = []
        compiled, _ = driver.compile_forward(
            Source(subject.network, types, weights),
            options,
            after_pass=lambda *named: self._after_passes.append(named),
        )
        self.plan, self.schedule = compiled.plan, compiled.schedule
        self.assumptions, unit = compiled.assumptions, compiled.schedule.unit
        assert unit.traced is not None
        self.traced, self.graph = unit.traced, unit.graph
        self.variables = dict(zip(self.traced.inputs, types))
        self.weights = [value for value, name in self.variables.items() if name in weights]
        self._hint = functools.cache(self.assumptions.hint)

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

    def flops_by_node(self) -> collections.Counter[Node | None]:
        """Each operator's work as it is defined. Both arms of a branch count."""
        found = collections.Counter[Node | None]()
        for value, scope in self.walk(self.traced):
            found[value.origin] += scope.repeats * self.flops([value])
        return found

    @property
    def arena_bytes(self) -> int:
        evaluated = self.plan.sizes.evaluate(*self.assumptions.hints.values()) or ()
        return sum(evaluated[len(self.plan.size_slots) :])

    def pass_reports(self) -> Iterator[PassReport]:
        before = self._census(self.traced)
        for name, graph in self._after_passes:
            after = self._census(graph)
            changes: dict[str, dict[str, int]] = {}
            for key in before | after:
                if change := after[key] - before[key]:
                    changes.setdefault(key[0], {})[key[1]] = change
            yield PassReport(name, before.total(), after.total(), changes)
            before = after

    def _census(self, graph: Graph) -> collections.Counter[tuple[str, str]]:
        return collections.Counter(
            ("".join(values.origins([value])) or self.variables.get(value, ""), values.kind(value))
            for value, _ in self.walk(graph)
        )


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
