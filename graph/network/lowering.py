"""From an operator graph and its inputs' current types to a primitive graph with symbolic sizes."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Container,
    Hashable,
    Mapping,
    Sequence,
)
from typing import Any

from glassnet._support.errors import MXNetError
from glassnet._support.records import Record
from glassnet.graph import ir, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT64, DType
from glassnet.graph.ir import Graph, Type, Value, attributed_to
from glassnet.graph.network import monitoring
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.fixed_point import Facts
from glassnet.graph.network.nodes import Entry, Identity, Network, Node, Side, Tap
from glassnet.graph.network.segments import Segment, reachable_operators
from glassnet.graph.network.shape_inference import ShapeInference, symbolic_shapes
from glassnet.graph.network.sources import Source
from glassnet.graph.network.tracing import CachedTrace, Tracer, explain
from glassnet.graph.operators.registry import LEAST_EXTENT, Role, each_number
from glassnet.graph.primitives.compound import pass_through
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.views import Reshape

_STREAMS_OF_A_NODE = 2**20


class Lowered(Record):
    """A primitive graph, and what its inputs and outputs are to the network.

    The inputs are the given variables, then the run-time scalars, then the random key. The outputs
    are the network's, then a new value for each of `updated`, then a value for each of `taps`.
    """

    graph: Graph
    variables: dict[str, Value]
    updated: list[str]
    taps: list[Tap]
    after_backward: Callable[[], dict[str, Value]]
    """The new values of the auxiliary states that backward updates. Gradient rules may add some."""
    boundaries: list[tuple[Node, list[Value | None], list[Value]]]
    """Each node's own inputs and outputs, if they were marked."""

    @property
    def results(self) -> tuple[Value, ...]:
        """The network's own outputs."""
        return self.graph.outputs[: len(self.graph.outputs) - len(self.updated) - len(self.taps)]


def lower(source: Source, marked: bool = False) -> Lowered:
    """Trace a network under the active assumptions, which collect the guards.

    With `marked`, no two nodes share an input value or an output value, so that their gradients
    can be told apart.
    """
    network, given, watch = source.network, source.types, source.watch
    operators = [node for node in reachable_operators(network, given) if node.instance]
    for node in network.stepwise:
        raise MXNetError(f"{node}: it runs step by step, as sizes inside it depend on the data")
    needed = network.variables.keys() - network.variables_only_behind(Role.LABEL)
    if missing := [name for name in network.variables if name in needed and name not in given]:
        raise MXNetError(f"no array is given for {', '.join(missing)}")
    tracer = Tracer(source.training)
    axes = symbolic_shapes({name: shape for name, (shape, _) in given.items()}, source.parameters)
    tracer.extents = _symbolic_extents(operators, source.extents)
    counts = {node: axes[name][0] for name, (node, _) in network.counted.items() if name in given}
    tracer.unknowns.update(((node, 0), count) for node, count in counts.items())
    shapes = ShapeInference(network, axes, tracer)
    dtypes = infer_dtypes(network, {name: dtype for name, (_, dtype) in given.items()}, True)

    lowering = _Lowering(tracer, shapes, dtypes)
    for name, (_, dtype) in given.items():
        entry = network.sources.get(name)
        shape = axes[name] if entry is None else shapes[entry] or ()
        lowering.bind(name, entry, p.placeholder(name, Type(shape, dtype)))
    inputs = list(lowering.variables.values())
    taps: list[tuple[Tap, Value]] = []
    for node in (*network.announced, *operators):
        if network.counted or isinstance(network, Segment):  # no two segments draw the same
            lowering.streams = network.positions[node] * _STREAMS_OF_A_NODE
        scalars = _scalar_inputs(node, inputs) if source.runtime_scalars else {}
        forks = network.forks if marked else None
        extras = [] if node in network.announced else lowering.add(node, scalars, forks)
        if watch is not None:
            for tap in monitoring.at_node(node, watch):
                if (value := lowering.values.get(tap.entry)) is not None:
                    taps.append((tap, value))
            taps += [
                (Tap(name, node, Side.OUTPUT, Entry(node)), value)
                for name, value in extras
                if watch.matches(name)
            ]
    if watch is not None and watch.real:
        taps = monitoring.as_real(network, taps, lowering.values.get)

    outputs = [lowering.values[head] for head in network.heads]
    updates = lowering.updates
    results = (*outputs, *updates.values(), *(value for _, value in taps))
    return Lowered(
        Graph(
            (*inputs, lowering.key),
            results,
            frozenset(range(len(results) - len(taps), len(results))),
        ),
        lowering.variables,
        list(updates),
        [tap for tap, _ in taps],
        lowering.updates_after_backward,
        lowering.boundaries,
    )


class _Lowering(Tracer):
    """Gives values to the entries of one graph: a whole network, or a loop's or branch's body."""

    def __init__(self, outer: Tracer, shapes: ShapeInference, dtypes: Facts[DType]) -> None:
        super().__init__(outer.training, outer.unknowns, ranks=outer.ranks, extents=outer.extents)
        self._shapes, self._dtypes = shapes, dtypes
        self._cached: dict[Hashable, CachedTrace | None] = {}
        self._holders: Mapping[str, str | None] = {}
        self._overwritten: dict[Value, str] = {}
        """The values that have taken the place of variables, in order."""
        self.values: Facts[Value] = Facts()
        self.variables: dict[str, Value] = {}
        self.updates: dict[str, Value] = {}
        self.boundaries: list[tuple[Node, list[Value | None], list[Value]]] = []

    def bind(self, name: str, entry: Entry | None, value: Value) -> None:
        self.variables[name] = value
        if entry is not None:
            self.values[entry] = value

    def add(
        self,
        node: Node,
        scalars: Mapping[str, Any] | None = None,
        forks: Container[Identity] | None = None,
    ) -> list[tuple[str, Value]]:
        """Compute the node's outputs and states. Returns the results that only monitors see.

        With `forks` it marks the outputs, and those inputs that other readers have too.
        """
        instance, outputs = node.instance, node.outputs
        if not all(map(self._shapes.is_complete, outputs)):
            raise MXNetError(f"{node}: nothing in the graph determines its output's shape")
        operands = list(map(self.values.get, node.inputs))
        states = [node.inputs[position] for position in instance.updated]
        with attributed_to(node):
            for position, entry in enumerate(node.inputs):
                if forks and entry.identity in forks and (value := operands[position]) is not None:
                    operands[position] = value.mark()
            dtypes = list(map(self._dtypes.__getitem__, outputs + states))
            dtypes += dtypes[:1] * len(instance.monitored)
            try:
                traced = self._results(node, operands, scalars)
            except MXNetError as error:
                raise explain(node, error, list(map(self._dtypes.get, node.inputs))) from None
            results = [each.astype(dtype) for each, dtype in zip(traced, dtypes, strict=True)]
            extras = [(f"{node.name}_{name}", results.pop()) for name in instance.monitored[::-1]]
            if forks is not None:
                results = [result.mark() for result in results]
                self.boundaries.append((node, operands, results[: len(outputs)]))
        for entry, result in zip(outputs, results):
            self.values[entry] = result
        for entry, result in zip(states, results[len(outputs) :]):
            if entry.node.is_variable:
                self.updates[entry.node.name] = result
        return extras[::-1]

    def _results(
        self, node: Node, operands: list[Value | None], scalars: Mapping[str, Any] | None
    ) -> list[Value]:
        """Like `trace`, which only runs for the first of the nodes that are alike."""
        key = node.instance, *[value if value is None else value.type for value in operands]
        if (cached := self._cached.get(key)) is not None:
            return cached.copied(operands)
        results = self.trace(node, operands, scalars)
        if self.was_typical and len(set(operands)) == len(operands):
            self._cached[key] = CachedTrace.of(operands, results)
        return results

    def holder(self, position: int) -> str | None:
        source = _input(position).node
        return self._holders.get(source.name, source.name) if source.is_variable else None

    def overwrite(self, position: int, value: Value) -> None:
        entry = _input(position)
        self.values[entry] = value = p.with_gradient(value, [self.values[entry]], pass_through)
        if entry.node.is_variable:
            self._overwritten[value] = entry.node.name

    def run(
        self, body: Network, arguments: Sequence[Value], holders: Sequence[str | None], key: Value
    ) -> tuple[list[Value], dict[str, Value]]:
        """A subgraph's outputs for values of its variables, and the new values of those."""
        inner = _Lowering(self, self._shapes, self._dtypes)
        inner.key, inner.is_enclosed = key, True
        inner._holders = dict(zip(body.variables, holders))
        for (name, variable), value in zip(body.variables.items(), arguments, strict=True):
            inner.bind(name, Entry(variable), value.reshape(*self._shapes[Entry(variable)] or ()))
        for node in body.nodes:
            if not node.is_variable:
                inner.add(node)
        outputs = [inner.values[head] for head in body.heads]
        changed = {name: value for value, name in inner._overwritten.items()}
        states = {**inner.updates, **inner.updates_after_backward()}
        return outputs, changed | {name: p.stop_gradient(value) for name, value in states.items()}

    def updates_after_backward(self) -> dict[str, Value]:
        names = {value: name for name, value in self.variables.items()} | self._overwritten
        found = {}
        for state, value in self.late_updates:
            while isinstance(state.primitive, (Reshape, Cast)) and state not in names:
                (state,) = state.operands  # it was marked, or widened
            if state in names:
                found[names[state]] = value.reshape(*state.shape).astype(state.dtype)
        return found


def _input(position: int) -> Entry:
    """An input of the node that is being traced."""
    node = ir.tracing.get()
    assert node is not None
    return node.inputs[position]


def _scalar_inputs(node: Node, inputs: list[Value]) -> dict[str, Any]:
    """The node's run-time attributes, whose numbers are added to `inputs`."""

    def given(_: float) -> Value:
        inputs.append(p.placeholder("scalar", Type((), FLOAT64)))
        return inputs[-1]

    return {name: each_number(value, given) for name, value in node.instance.scalars.items()}


def _symbolic_extents(nodes: Sequence[Node], hints: Sequence[int]) -> dict[Node, Mapping[str, Any]]:
    waiting = iter(hints)

    def symbolic(number: int) -> Dim:
        return (
            sizes.current().size("attribute", next(waiting)) if number >= LEAST_EXTENT else number
        )

    return {
        node: {name: each_number(value, symbolic) for name, value in node.instance.extents.items()}
        for node in nodes
        if hints and node.instance.extents
    }
