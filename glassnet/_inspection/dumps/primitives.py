"""The primitives stage and the fused stage: the optimised graph, value by value or in groups."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.compilation import Compilation
from glassnet._inspection.dumps.description import Item, Role
from glassnet._inspection.dumps.values import Nesting
from glassnet.graph.analyses import fusion
from glassnet.graph.analyses.hoisting import find_invariants
from glassnet.graph.analyses.layout import choose_layouts
from glassnet.graph.ir import Value
from glassnet.graph.primitives.compound import Compound
from glassnet.graph.primitives.sources import Input
from glassnet.graph.primitives.views import View


class _Items:
    def __init__(self, compilation: Compilation, kernels: Mapping[Value, list[str]]) -> None:
        self._compilation, self._kernels = compilation, kernels
        self.items: list[Item] = []
        self._sources: dict[Value, list[tuple[int, int]]] = {}
        """The items that a reader of each value depends on."""

    def sources(self, operands: Sequence[Value]) -> list[tuple[int, int]]:
        return [source for operand in operands for source in self._sources.get(operand, ())]

    def _add(self, item: Item, members: Sequence[Value], scope: Nesting) -> None:
        """Add `item`, which computes `members`, with all that can be counted of them."""
        compilation = self._compilation
        results = compilation.results(members) or members[-1:]
        shown = [value for value in results if not isinstance(value.primitive, Compound)]
        item.outputs, item.inside = list(map(compilation.type_of, shown)), scope.inside
        item.origins = item.origins or values.origins(members)
        item.source = next((value.origin.source for value in members if value.origin), "")
        item.flops = scope.repeats * compilation.flops(members)
        item.bytes = scope.repeats * compilation.traffic(members)
        read = [self.items[position] for position, _ in set(item.inputs)]
        item.parameters = sum(s.outputs[0].size or 0 for s in read if s.role == "parameter")
        item.kernels = list(self._kernels.get(members[0], ()))
        for index, value in enumerate(results):
            self._sources[value] = [(len(self.items), index)]
        self.items.append(item)

    def _add_variable(self, value: Value, scope: Nesting) -> None:
        assert isinstance(value.primitive, Input)
        name = value.primitive.name
        role: Role = self._compilation.subject.roles.get(name, "input")
        self._add(Item(name.lstrip("\0"), "input", role, origins=[name]), [value], scope)

    def _operands(self, value: Value, scope: Nesting) -> list[Value]:
        bodies = scope.bodies(value, self._compilation.size)
        return [*value.operands, *(output for body in bodies for output in body.graph.outputs)]


class Primitives(_Items):
    def __init__(self, compilation: Compilation, kernels: Mapping[Value, list[str]]) -> None:
        super().__init__(compilation, kernels)
        for value, scope in compilation.walk():
            if value in compilation.variables:
                self._add_variable(value, scope)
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

    def __init__(self, compilation: Compilation, kernels: Mapping[Value, list[str]]) -> None:
        super().__init__(compilation, kernels)
        self._count = 0
        self._members: set[Value] = set()
        self._add_scope(Nesting(compilation.graph), compilation.weights)

    def _add_scope(self, scope: Nesting, weights: Collection[Value]) -> None:
        graph, arguments = scope.graph, scope.arguments
        invariants = find_invariants(graph, weights)
        largest = self._compilation.options.largest_group
        groups = fusion.fuse(graph, choose_layouts(graph), invariants, largest)
        ending = {group.members[-1]: group for group in groups}
        for value in graph.values:
            if value in self._compilation.variables:
                self._add_variable(value, scope)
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
