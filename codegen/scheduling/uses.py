"""Who reads each value, and so what must be stored and what may be overwritten."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from glassnet.graph.analyses.fusion import Group
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.elementwise import Elementwise
from glassnet.graph.primitives.views import View


class Uses:
    def __init__(self, graph: Graph, groups: Sequence[Group]) -> None:
        self.group_of = {value: group for group in groups for value in group.members}
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for value in graph.values:
            for operand in value.operands:
                self.users[operand].append(value)
        self._outputs = set(graph.outputs)
        self._turn = {group: turn for turn, group in enumerate(groups)}

    def escaping(self, group: Group) -> list[Value]:
        """The members that something outside `group` reads."""
        return [value for value in group.members if self._escapes(value, group)]

    def _escapes(self, value: Value, group: Group) -> bool:
        if value in self._outputs:
            return True
        for user in self.users[value]:
            if isinstance(user.primitive, View):
                return any(reader is not group for reader, _ in self._readers(value))
            if self.group_of.get(user) is not group:
                return True
        return False

    def may_overwrite(self, old: Value, new: Value) -> bool:
        """Whether each element of `old` is read for the last time before `new` replaces it."""
        writer = self.group_of.get(new)
        if writer is None or writer.reduced or not isinstance(new.primitive, Elementwise):
            return False
        if writer.anchor is not None and writer.anchor.primitive.may_restart:
            return False
        return all(
            in_place if reader is writer else reader and self._turn[reader] < self._turn[writer]
            for reader, in_place in self._readers(old)
        )

    def _readers(self, value: Value) -> Iterator[tuple[Group | None, bool]]:
        """Each group that reads `value` or a view of it, and whether only at its own position.

        None stands for a reader outside all groups, such as the graph's caller.
        """
        waiting = [value]
        while waiting:
            source = waiting.pop()
            if source in self._outputs:
                yield None, False
            for user in self.users[source]:
                if isinstance(user.primitive, View):
                    waiting.append(user)
                else:
                    in_place = source is value and isinstance(user.primitive, Elementwise)
                    yield self.group_of.get(user), in_place
