"""Decides which values are stored, and where, so that outputs and concatenations need no copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.elementwise import Elementwise
from glassnet.graph.primitives.views import Concatenate, Reshape, Transpose, View


class Placement:
    """The home of each computed value: a place where it is wanted, or else a buffer of its own.

    A value that is wanted twice, as a loop's state and output are, gets a second home too.
    """

    def __init__(
        self,
        computed: Container[Value],
        orders: Mapping[Value, Order],
        invariants: Container[Value],
        is_unordered: Callable[[Value], bool],
    ) -> None:
        """A value that `is_unordered` may be stored in any order of its axes."""
        self._computed, self._orders, self._invariants = computed, orders, invariants
        self._is_unordered = is_unordered
        self._homes: dict[Value, Strided] = {}
        self._second_homes: dict[Value, Strided] = {}
        self.granted: set[tuple[Value, Strided]] = set()
        """The requests that need no copy."""

    def request(self, wanted: Value, destination: Strided) -> None:
        """Try to have `wanted` computed right into `destination`."""
        value = wanted
        place: Strided | None = destination
        while place is not None and isinstance(value.primitive, (Reshape, Transpose)):
            view, (value,) = value.primitive, value.operands
            if isinstance(view, Transpose):
                place = place.transposed([view.axes.index(axis) for axis in range(value.ndim)])
            else:
                place = place.reshaped(value.shape)
        if place is None or place.buffer is None or value not in self._computed:
            return
        may_store_twice = value in self._homes and isinstance(value.primitive, Elementwise)
        if value in (homes := self._second_homes if may_store_twice else self._homes):
            return
        same_lifetime = (value in self._invariants) == (place.buffer.lifetime is Lifetime.PREPARED)
        is_in_order = all(place.strides[axis] == 1 for axis in self._orders[value][-1:])
        if same_lifetime and (is_in_order or self._is_unordered(value)):
            homes[value] = place
            self.granted.add((wanted, destination))

    def home(self, value: Value) -> Strided:
        if value not in self._homes:
            lifetime = Lifetime.PREPARED if value in self._invariants else Lifetime.SCRATCH
            buffer = Buffer(value.dtype, value.size, lifetime)
            self._homes[value] = Strided.dense(buffer, value.shape, self._orders[value])
        return self._homes[value]

    def second_homes(self, values: Iterable[Value]) -> list[tuple[Value, Strided]]:
        """Where those of `values` that are wanted twice are also stored."""
        return [(each, self._second_homes[each]) for each in values if each in self._second_homes]

    def parts(self, joined: Value) -> Iterator[tuple[Value, Strided]]:
        """Each operand of a concatenation, with its place in the result."""
        assert isinstance(joined.primitive, Concatenate)
        axis = joined.primitive.axis
        start: Dim = 0
        for part in joined.operands:
            yield part, self.home(joined).sliced(axis, start, part.shape[axis])
            start += part.shape[axis]


class Uses:
    def __init__(self, graph: Graph, groups: Sequence[Group], outputs: Iterable[Value]) -> None:
        """`outputs` are those of the graph that must be stored."""
        self.group_of = {value: group for group in groups for value in group.members}
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for value in graph.values:
            for operand in value.operands:
                self.users[operand].append(value)
        self._outputs = set(outputs)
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
