"""A network's way to an ONNX model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import onnx

from glassnet._onnx.exporting import expansions, idioms, layers, refusals, writing
from glassnet._onnx.exporting.dimensions import Dimensions
from glassnet._onnx.exporting.draft import DraftGraph, Port, Wire
from glassnet._onnx.exporting.translation import Translation
from glassnet.graph import ir, sizes
from glassnet.graph.dtypes import INT64, DType, Tensor
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import Lowered, lower
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.sources import Source
from glassnet.graph.passes.dead_results import prune_loops
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.passes.simplify import simplify


class Input(NamedTuple):
    """An example of an input, and its axes that may vary, as far as the network lets them."""

    shape: tuple[int, ...]
    dtype: DType
    dynamic_axes: Collection[int]


def export(
    network: Network, inputs: Mapping[str, Input], weights: Mapping[str, Tensor]
) -> onnx.ModelProto:
    assumptions = sizes.Assumptions()
    with assumptions.active():
        lowered = _lower(network, inputs, weights)
        values = _rewrite(network, lowered)
        graph = Graph(lowered.graph.inputs, tuple(values[head] for head in network.heads))
        refusals.require_translatable(graph)

        scope = DraftGraph()
        dimensions = Dimensions(assumptions, scope)
        wires = {name: Wire(array=weights.get(name), name=name) for name in lowered.variables}
        for name in inputs:
            shape, dtype = lowered.variables[name].type
            dimensions.declare(wires[name], shape)
            scope.inputs.append(Port(wires[name], dtype, dimensions.described(shape)))
        key = Wire(array=np.zeros((), INT64))  # the runtime seeds its own random numbers
        found = Translation(graph, [*wires.values(), key], scope, dimensions).wires
        _name({entry: found[value] for entry, value in values.items() if value in found})
        one = dimensions.checked_one()
        for head, value in zip(network.heads, graph.outputs):
            wire = _output(scope, head, found[value], value.ndim, one)
            scope.outputs.append(Port(wire, value.dtype, dimensions.described(value.shape)))
    return writing.write(scope, network.heads[0].node.name or "model")


def _lower(network: Network, inputs: Mapping[str, Input], weights: Mapping[str, Tensor]) -> Lowered:
    given = {name: (each.shape, each.dtype) for name, each in inputs.items()}
    given |= {name: (array.shape, array.dtype) for name, array in weights.items()}
    fixed = {*weights, *(name for name, each in inputs.items() if not each.dynamic_axes)}
    given |= dict.fromkeys(network.counted, ((1,), INT64))  # only so that they are refused too
    lowered = lower(Source(network, given, fixed), marked=True)
    for name, each in inputs.items():
        for axis, dim in enumerate(lowered.variables[name].shape):
            if axis not in each.dynamic_axes:
                sizes.concrete(dim)
    return lowered


def _rewrite(network: Network, lowered: Lowered) -> dict[Entry, Value]:
    """Every entry's value in what ONNX has. They all pass as outputs, to keep track of them."""
    variables = (node for node in network.nodes if node.is_variable)
    values = {Entry(v): lowered.variables[v.name] for v in variables if v.name in lowered.variables}
    values |= layers.with_layers(lowered)
    graph = prune_loops(simplify(Graph(lowered.graph.inputs, tuple(values.values()))))
    graph = simplify(rewrite(rewrite(graph, idioms.recognize), expansions.expand))
    return dict(zip(values, graph.outputs))


def _name(wires: Mapping[Entry, Wire]) -> None:
    """An operator's name goes to the step that finishes its first output."""
    named = set()
    for entry, wire in wires.items():
        if wire.step and wire.step.origin is entry.node and not wire.name:
            wire.name = entry.name
            if entry.node not in named:
                wire.step.name = entry.node.name
                named.add(entry.node)


def _output(scope: DraftGraph, head: Entry, wire: Wire, ndim: int, one: Wire | None) -> Wire:
    """A wire that is `head` and nothing else, and that waits for the checks of the sizes."""
    with ir.attributed_to(head.node):
        if one:
            wire = scope.add("Expand", wire, one)
            wire = wire if ndim else scope.add("Squeeze", wire)
        elif not wire.step or wire.name != head.name or any(p.wire is wire for p in scope.outputs):
            wire = scope.add("Identity", wire)
    wire.name = head.name
    return wire
