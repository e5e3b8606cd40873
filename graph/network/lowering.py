"""From an operator graph and its inputs' current types to a primitive graph with symbolic sizes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, DType
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Graph, Type, Value, attributed_to
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.fixed_point import Facts
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.network.tracing import Tracer, explain
from glassnet.graph.operators.registry import Role
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.views import Reshape

ArrayType = tuple[tuple[int, ...], DType]


class Watch(NamedTuple):
    """Which tensors a monitor wants: those whose names match, among outputs or also inputs."""

    matches: Callable[[str], object]
    inputs_too: bool


@dataclass(frozen=True)
class Lowered:
    """A primitive graph, and what its inputs and outputs are to the network.

    The inputs are the given variables, then the run-time scalars, then the random key. The outputs
    are the network's, then a new value for each of `updated`, then a value for each of `taps`.
    """

    graph: Graph
    variables: dict[str, Value]
    updated: list[str]
    taps: list[str]
    after_backward: dict[str, Value]
    """The new values of the auxiliary states that the backward pass updates."""
    boundaries: list[tuple[Node, list[Value | None], list[Value]]]
    """Each node's own inputs and outputs, if they were marked."""


def symbolic_shapes(
    shapes: Mapping[str, tuple[int, ...]], fixed: Collection[str]
) -> dict[str, Shape]:
    """A symbol of the active assumptions for every axis, except in the `fixed` variables."""
    assumptions = sizes.current()
    return {
        name: shape
        if name in fixed
        else tuple(assumptions.size(f"{name}.{axis}", size) for axis, size in enumerate(shape))
        for name, shape in shapes.items()
    }


def lower(
    network: Network,
    given: Mapping[str, ArrayType],
    *,
    parameters: Collection[str] = (),
    training: bool = False,
    watch: Watch | None = None,
    runtime_scalars: bool = False,
    marked: bool = False,
) -> Lowered:
    """Trace `network` under the active assumptions, which collect the guards.

    `parameters` keep their present shapes. A variable that is not given may only lead to labels.
    With `runtime_scalars`, the nodes' `Scalar` attributes become inputs. With `marked`, each node
    has input and output values of its own, so that their gradients can be told apart.
    """
    operators = [node for node in network.nodes if not node.is_variable and node.instance]
    needed = network.variables.keys() - network.variables_only_behind(Role.LABEL)
    if missing := [name for name in network.variables if name in needed and name not in given]:
        raise MXNetError(f"no array is given for {', '.join(missing)}")
    tracer = Tracer(training)
    axes = symbolic_shapes({name: shape for name, (shape, _) in given.items()}, parameters)
    shapes = ShapeInference(network, axes, tracer)
    dtypes = infer_dtypes(network, {name: dtype for name, (_, dtype) in given.items()}, True)

    values: Facts[Value] = Facts()
    inputs = []
    for name, (_, dtype) in given.items():
        entry = Entry(network.variables[name])
        values[entry] = p.placeholder(name, Type(shapes[entry] or (), dtype))
        inputs.append(values[entry])
    variables = dict(zip(given, inputs))
    tracer.late_updates.clear()
    boundaries = []
    updates: dict[str, Value] = {}
    taps: list[tuple[str, Value]] = []
    for node in operators:
        operands = [values.get(entry) for entry in node.inputs]
        if any(v is None and Role.LABEL not in role for v, role in zip(operands, node.roles())):
            continue  # it only prepares a label that was left out
        outputs = [Entry(node, index) for index in range(len(node.instance.outputs))]
        if not all(map(shapes.is_complete, outputs)):
            raise MXNetError(f"{node}: nothing in the graph determines its output's shape")
        if marked:
            operands = [value if value is None else value.mark() for value in operands]
        scalars = _scalar_inputs(node) if runtime_scalars else {}
        inputs += scalars.values()
        states = [e for e, role in zip(node.inputs, node.roles()) if Role.UPDATED in role]
        try:
            results = tracer.trace(node, operands, scalars)
        except MXNetError as error:
            raise explain(node, error, [dtypes.get(entry) for entry in node.inputs]) from None
        with attributed_to(node):
            extras = [
                (f"{node.name}_{name}", results.pop().astype(dtypes[outputs[0]]))
                for name in reversed(node.instance.monitored)
            ]
            results = [r.astype(dtypes[e]) for r, e in zip(results, outputs + states, strict=True)]
            if marked:
                results = [result.mark() for result in results]
                boundaries.append((node, operands, results[: len(outputs)]))
        for entry, result in zip(outputs, results):
            values[entry] = result
        for entry, result in zip(states, results[len(outputs) :]):
            if entry.node.is_variable:
                updates[entry.node.name] = result
        if watch is not None:
            for name, entry in _monitored(node, watch.inputs_too):
                if watch.matches(name) and (value := values.get(entry)) is not None:
                    taps.append((name, value))
            taps += [(name, value) for name, value in reversed(extras) if watch.matches(name)]

    results = [*(values[head] for head in network.heads), *updates.values(), *(v for _, v in taps)]
    graph = Graph((*inputs, tracer.key), tuple(results))
    late = _late_updates(tracer, variables)
    return Lowered(graph, variables, list(updates), [name for name, _ in taps], late, boundaries)


def _late_updates(tracer: Tracer, variables: Mapping[str, Value]) -> dict[str, Value]:
    names, found = {value: name for name, value in variables.items()}, {}
    for state, value in tracer.late_updates:
        while isinstance(state.primitive, (Reshape, Cast)):  # marked, or widened
            (state,) = state.operands
        if state in names:
            found[names[state]] = value.reshape(*state.shape).astype(state.dtype)
    return found


def _scalar_inputs(node: Node) -> dict[str, Value]:
    attributes = node.instance.operator.signature.attributes
    return {
        name: p.placeholder(name, Type((), FLOAT64))
        for name, attribute in attributes.items()
        if attribute.is_scalar
    }


def _monitored(node: Node, inputs_too: bool) -> Iterator[tuple[str, Entry]]:
    """What MXNet's monitor reports at a node, under its names and in its order."""
    instance = node.instance
    for index, (slot, entry) in enumerate(zip(instance.inputs, node.inputs) if inputs_too else ()):
        if entry.node.is_variable:
            yield entry.node.name, entry
        suffix = f"input{index}" if instance.operator.numbered_inputs else slot.name
        yield f"{node.name}_{suffix}", entry
    for index in range(len(instance.outputs)):
        yield Entry(node, index).name, Entry(node, index)
