"""Decides where values are stored, so that outputs and concatenations need no copies."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.primitives.elementwise import Elementwise
from glassnet.graph.primitives.views import Concatenate, Reshape, Transpose


class Placement:
    """The home of each computed value: a place where it is wanted, or else a buffer of its own.

    A value that is wanted twice, as a loop's state and output are, gets a second home too.
    """

    def __init__(
        self,
        computed: Container[Value],
        orders: Mapping[Value, Order],
        invariants: Container[Value],
    ) -> None:
        self._computed, self._orders, self._invariants = computed, orders, invariants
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
        if same_lifetime and all(place.strides[axis] == 1 for axis in self._orders[value][-1:]):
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
