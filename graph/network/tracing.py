"""Runs one node's operator function on primitive values, and puts the node's name on its errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, ir, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64, INT64, DType, widened
from glassnet.graph.ir import Type, Value, attributed_to
from glassnet.graph.limits import require_axes
from glassnet.graph.network.nodes import Node
from glassnet.graph.operators.registry import each_number
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.sources import Size


@dataclass
class Tracer:
    """Traces the nodes of one network, and answers what their operators ask about the run."""

    training: bool = False
    unknowns: dict[tuple[Node | None, int], Dim] = field(default_factory=dict)
    key: Value = field(default_factory=lambda: p.placeholder("random key", Type((), INT64)))
    streams: int = 0
    ranks: dict[Node | None, int] = field(default_factory=dict)
    """The ranks that their consumers give to nodes without inputs."""
    extents: dict[Node, Mapping[str, Any]] = field(default_factory=dict)
    """Symbolic sizes in the place of some nodes' `instance.extents`."""
    is_enclosed: bool = False
    late_updates: list[tuple[Value, Value]] = field(default_factory=list)
    was_typical: bool = False
    """Whether the latest trace would be the same for any such node with inputs of those types."""

    def after_backward(self, state: Value, value: Value) -> None:
        self.was_typical = False
        self.late_updates.append((state, value))

    def random_bits(self, shape: Sequence[Dim]) -> Value:
        self.was_typical = False
        self.streams += 1
        number = Size(self.streams, INT64)()  # an argument, as a literal would need its own kernels
        stream = p.apply("random_bits", self.key, number)
        return p.apply("random_bits", stream, p.reshape(p.iota(dims.product(shape)), shape))

    def unknown(self, axis: int) -> Dim:
        self.was_typical = False
        size = self.unknowns.setdefault((ir.tracing.get(), axis), dims.symbol("?"))
        return sizes.current().resolve(size)

    def unknown_shape(self) -> Shape:
        self.was_typical = False
        if (rank := self.ranks.get(ir.tracing.get())) is None:
            raise sizes.Undecided
        return tuple(map(self.unknown, range(rank)))

    def trace(
        self, node: Node, inputs: Sequence[Value | None], scalars: Mapping[str, Any] | None = None
    ) -> list[Value]:
        """The node's outputs, then its updated states, in the types that they were computed in.

        `scalars` replaces the `instance.scalars` by values that are given at run time.
        """
        instance = node.instance
        operator, signature = instance.operator, instance.operator.signature
        self.was_typical = not (scalars or instance.definition or node in self.extents)
        states = [inputs[position] for position in instance.updated]
        with attributed_to(node):
            if not operator.moves_data:
                inputs = [v if v is None else v.astype(widened(v.dtype)) for v in inputs]
            keywords = dict(instance.attributes)
            for name, value in instance.scalars.items():
                keywords[name] = each_number(value, lambda number: p.scalar(number, FLOAT64))
            keywords.update(scalars or {}, **self.extents.get(node, instance.extents))
            if signature.takes_call:
                keywords["call"] = self
            if not signature.variadic:
                given = {slot.name: value for slot, value in zip(instance.inputs, inputs)}
                inputs = [given.get(slot.name) for slot in signature.inputs]
            results = operator.function(*inputs, **keywords)
        values = [results] if isinstance(results, Value) else list(results)
        for value in values:
            require_axes("the result", value.ndim)
        for state, value in zip(states, values[len(node.outputs) :]):
            if state is not None:  # its new value is written over it
                sizes.require_same_shape(state.shape, value.shape, "a state of {} would become {}")
        return values


def explain(node: Node, error: Exception, facts: Sequence[Shape | DType | None]) -> MXNetError:
    """`error`, with the node and the shape or dtype of each of its inputs."""
    texts = ["?" if f is None else sizes.show(f) if isinstance(f, tuple) else f.name for f in facts]
    names = [slot.name for slot in node.instance.inputs]
    sources = [entry.node.name for entry in node.inputs]
    origins = ["" if name == source else f"from {source}" for name, source in zip(names, sources)]
    lines = [
        f"  {name:{max(map(len, names))}}  {text:{max(map(len, texts))}}  {origin}".rstrip()
        for name, text, origin in zip(names, texts, origins)
    ]
    return MXNetError("\n".join([f"{node}: {error}", *lines]))


class CachedTrace(NamedTuple):
    """What one trace computed from its operands. The rest, such as constants, all copies share."""

    operands: Sequence[Value | None]
    steps: list[Value]
    results: Sequence[Value]

    @staticmethod
    def of(operands: Sequence[Value | None], results: Sequence[Value]) -> CachedTrace | None:
        """None for a trace with inner graphs, whose values would still name the first node."""
        own = {operand for operand in operands if operand is not None}
        wanted, steps = set(results), []
        for value in ir.ancestors(results, known=own):
            if isinstance(value.primitive, (Scan, Branch)):
                return None
            if value in wanted or not own.isdisjoint(value.operands):
                own.add(value)
                steps.append(value)
        return CachedTrace(operands, steps, results)

    def copied(self, operands: Sequence[Value | None]) -> list[Value]:
        """The results for `operands`, which have the types of the original ones."""
        copies = {
            old: new
            for old, new in zip(self.operands, operands)
            if old is not None and new is not None
        }
        for value in self.steps:
            given = tuple(map(copies.get, value.operands, value.operands))
            copies[value] = Value(value.primitive, given, value.type)
        return [copies[result] for result in self.results]
