"""The primitives stage and the fused stage: the optimised graph, value by value or in groups."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.compilation import Compilation
from glassnet._inspection.dumps.description import Item, module_of
from glassnet._inspection.dumps.plan import Steps
from glassnet._inspection.dumps.subject import Subject
from glassnet._inspection.dumps.values import Nesting
from glassnet.graph.analyses import fusion
from glassnet.graph.analyses.hoisting import find_invariants
from glassnet.graph.analyses.layout import choose_layouts
from glassnet.graph.ir import Value
from glassnet.graph.network.nodes import Identity
from glassnet.graph.primitives.compound import Compound
from glassnet.graph.primitives.sources import Input
from glassnet.graph.primitives.views import View


class _Items(ABC):
    def __init__(self, subject: Subject, steps: Steps) -> None:
        self._roles, self._steps = subject.roles, steps
        self.items: list[Item] = []
        self._sources: dict[Value, list[tuple[int, int]]] = {}
        """The items that a reader of each value depends on."""
        self._inputs: dict[Identity, Value] = {}
        """The first value for each variable, which several plans may read."""

    def add_plan(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._add_graph()

    @abstractmethod
    def _add_graph(self) -> None: ...

    def sources(self, operands: Sequence[Value]) -> list[tuple[int, int]]:
        return [source for operand in operands for source in self._sources.get(operand, ())]

    def _add(self, item: Item, members: Sequence[Value], scope: Nesting) -> None:
        """Add `item`, which computes `members`, with all that can be counted of them."""
        compilation = self._compilation
        results = compilation.results(members) or members[-1:]
        shown = [value for value in results if not isinstance(value.primitive, Compound)]
        item.outputs, item.inside = list(map(compilation.type_of, shown)), scope.inside
        if item.role in ("operation", "constant"):
            item.origins, item.plan = values.origins(members), compilation.name
            item.module = module_of(item.origins)
        item.source = next((value.origin.source for value in members if value.origin), "")
        item.flops = scope.repeats * compilation.flops(members)
        item.bytes = scope.repeats * compilation.traffic(members)
        read = [self.items[position] for position, _ in set(item.inputs)]
        item.parameters = sum(s.outputs[0].size or 0 for s in read if s.role == "parameter")
        item.kernels = list(self._steps.kernels_of.get(members[0], ()))
        seconds = self._steps.seconds_of
        if timed := [seconds[value] for value in members if value in seconds]:
            item.seconds = sum(timed)
        for index, value in enumerate(results):
            self._sources[value] = [(len(self.items), index)]
        self.items.append(item)

    def _add_input(self, value: Value, scope: Nesting) -> None:
        """One of the plan's own. What an earlier plan computes or reads has its item already."""
        entry, earlier = self._compilation.entries.get(value), self._compilation.received.get(value)
        if earlier is None and entry is not None:
            earlier = self._inputs.setdefault(entry.identity, value)
        if earlier is not None and (earlier is not value or value in self._sources):
            self._sources[value] = self.sources([earlier])
            return
        name = values.input_name(value)
        item = Item(name.lstrip("\0"), "input", self._roles.get(name, "input"))
        if entry is not None and entry.node.is_variable:
            item.origins = [entry.node]
        self._add(item, [value], scope)

    def _operands(self, value: Value, scope: Nesting) -> list[Value]:
        bodies = scope.bodies(value, self._compilation.size)
        return [*value.operands, *(output for body in bodies for output in body.graph.outputs)]


class Primitives(_Items):
    def _add_graph(self) -> None:
        compilation = self._compilation
        for value, scope in compilation.walk():
            if isinstance(value.primitive, Input) and scope.owner is None:
                self._add_input(value, scope)
                continue
            item = Item(f"%{len(self.items)}", values.kind(value))
            item.attributes = values.attributes(value, compilation.size)
            if isinstance(value.primitive, Input):
                item.inputs = self.sources([scope.arguments.get(value, value)])
            else:
                item.inputs = self.sources(self._operands(value, scope))
                if all(self.items[position].role == "constant" for position, _ in item.inputs):
                    is_literal = not value.operands or isinstance(value.primitive, View)
                    item.role = "constant" if is_literal else "operation"
            self._add(item, [value], scope)


class Groups(_Items):
    """Views and inlined scalars belong to no group, so edges pass through them."""

    def __init__(self, subject: Subject, steps: Steps, largest_group: int) -> None:
        super().__init__(subject, steps)
        self._largest, self._count = largest_group, 0
        self._members: set[Value] = set()

    def _add_graph(self) -> None:
        self._add_scope(Nesting(self._compilation.graph), self._compilation.weights)

    def _add_scope(self, scope: Nesting, weights: Collection[Value]) -> None:
        graph, arguments = scope.graph, scope.arguments
        invariants = find_invariants(graph, weights)
        groups = fusion.fuse(graph, choose_layouts(graph), invariants, self._largest)
        ending = {group.members[-1]: group for group in groups}
        for value in graph.values:
            if isinstance(value.primitive, Input) and scope.owner is None:
                self._add_input(value, scope)
        for value in graph.values:
            if value in arguments:
                self._sources[value] = self.sources([arguments[value]])
            elif value in ending:
                for body in scope.bodies(value, self._compilation.size):
                    fixed = [
                        inner for inner, outer in body.arguments.items() if outer in invariants
                    ]
                    self._add_scope(body, fixed)
                self._add_group(ending[value], scope)

    def _add_group(self, group: fusion.Group, scope: Nesting) -> None:
        members = group.members
        self._members.update(members)
        operands = [each for value in members for each in self._operands(value, scope)]
        kind = "reduction" if group.reduced else "map"
        item = Item(
            f"group{self._count}",
            kind if group.anchor is None else values.kind(group.anchor),
            inputs=list(dict.fromkeys(self.sources(operands))),
            attributes={"computes": " ".join(map(values.kind, members))},
            runs="once" if group.invariant else "always",
        )
        self._count += 1
        self._add(item, members, scope)

    def sources(self, operands: Sequence[Value]) -> list[tuple[int, int]]:
        found, waiting, seen = [], list(reversed(operands)), set()
        while waiting:
            if (value := waiting.pop()) in seen:
                continue
            seen.add(value)
            if value in self._sources:
                found += self._sources[value]
            elif value not in self._members:
                waiting += reversed(value.operands)
        return found
