"""Adds the backward pass to a lowered network."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64, is_real
from glassnet.graph.gradients import pullback
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import Lowered
from glassnet.graph.network.nodes import Node, Side, Tap
from glassnet.graph.network.sources import Watch
from glassnet.graph.network.storage import is_lookup
from glassnet.graph.primitives.compound import or_zeros
from glassnet.graph.primitives.views import View

Requests = Mapping[str, Literal["write", "add", "rows"]]
"""What becomes of each variable's gradient. `rows` is for those among `storage.tables`."""


class Differentiated(NamedTuple):
    """The graph of a whole training step.

    Its inputs are a gradient for each of the network's outputs, the arrays that gradients are added
    to, and then the lowered graph's. Its outputs are the lowered graph's, the gradients that are
    written, `rows`, the gradients that are added, a new value for each of `updated`, and one for
    each of `taps`.
    """

    graph: Graph
    updated: list[str]
    taps: list[Tap]
    rows: list[Value]
    """For each table, the number of every row that was looked up, and then their gradients."""


def differentiate(lowered: Lowered, requests: Requests, watch: Watch | None) -> Differentiated:
    forward, outputs = lowered.graph, lowered.results
    heads = [p.placeholder("head gradient", output.type) for output in outputs]
    variables = [lowered.variables[name] for name in requests]
    watched = [(t, v) for t, v in _monitored(lowered, watch) if watch and watch.matches(t.name)]
    lookups = _lookups(lowered, requests)
    observed = [value for _, value in itertools.chain(watched, *lookups.values())]
    found = pullback(outputs, heads, variables, observed, _conversions(lowered))
    arrived = dict(zip(observed, found[len(variables) :]))

    written, rows, totals, added = [], [], [], []
    for (name, request), variable, gradient in zip(requests.items(), variables, found):
        if request == "write":
            written.append(or_zeros(gradient, variable).astype(variable.dtype))
        elif request == "rows":
            taken = [(index, or_zeros(arrived[result], result)) for index, result in lookups[name]]
            rows += _as_rows(variable, taken)
        else:
            totals.append(p.placeholder("gradient", variable.type))
            total = totals[-1]
            if gradient is not None:
                total = total.astype(gradient.dtype) + gradient
            added.append(total.astype(variable.dtype))
    taps = [
        (tap, gradient.astype(value.dtype))
        for tap, value in watched
        if (gradient := arrived[value]) is not None
    ]
    updates, idle = lowered.after_backward(), _out_of_reach(lowered, requests)
    updates = {name: value for name, value in updates.items() if name not in idle}
    results = (*written, *rows, *added, *updates.values(), *(value for _, value in taps))
    results = (*forward.outputs, *results)
    tapped = forward.taps.union(range(len(results) - len(taps), len(results)))
    graph = Graph((*heads, *totals, *forward.inputs), results, tapped, len(forward.outputs))
    return Differentiated(graph, list(updates), [tap for tap, _ in taps], rows)


def _lookups(lowered: Lowered, requests: Requests) -> dict[str, list[tuple[Value, Value]]]:
    """For each table that is to get rows, the indices and the result of every lookup in it."""
    found: dict[str, list[tuple[Value, Value]]] = {}
    for node, inputs, outputs in lowered.boundaries if "rows" in requests.values() else ():
        table = node.inputs[1].node if is_lookup(node) else node
        if table.is_variable and requests.get(table.name) == "rows" and inputs[0] is not None:
            found.setdefault(table.name, []).append((inputs[0], outputs[0]))
    return found


def _as_rows(table: Value, taken: Sequence[tuple[Value, Value]]) -> list[Value]:
    """One list of row numbers and one of rows, from indices and gradients of any shapes."""
    numbers = p.concatenate([index.reshape(index.size).astype(INT64) for index, _ in taken], 0)
    rows = [gradient.reshape(index.size, *table.shape[1:]) for index, gradient in taken]
    return [p.minimum(p.maximum(numbers, 0), table.shape[0] - 1), p.concatenate(rows, 0)]


class Derivation(NamedTuple):
    """Turns a function into its pullback.

    That takes the gradients of the outputs that are `present`, then the function's own inputs, and
    gives the gradients of the inputs at the positions `wanted`.
    """

    present: tuple[bool, ...]
    wanted: tuple[int, ...]


def derive(lowered: Lowered, orders: Sequence[Derivation]) -> tuple[Graph, list[bool]]:
    """A derivative of any order, and whether any gradient flows to each of its outputs."""
    forward, given = lowered.graph, len(lowered.variables)
    if len(orders) > 1 and any(getattr(v.primitive, "is_loss", False) for v in forward.values):
        raise MXNetError("a loss layer, such as SoftmaxOutput, has no second derivative")
    arrays, outputs = list(forward.inputs[:given]), lowered.results
    conversions = _conversions(lowered)
    for present, wanted in orders:
        heads = [
            p.placeholder("head gradient", output.type) if is_present else None
            for output, is_present in zip(outputs, present, strict=True)
        ]
        variables = [arrays[position] for position in wanted]
        found = pullback(outputs, heads, variables, (), conversions)
        outputs = tuple(or_zeros(g, x).astype(x.dtype) for g, x in zip(found, variables))
        arrays[:0] = [head for head in heads if head is not None]
    return Graph((*arrays, *forward.inputs[given:]), outputs), [g is not None for g in found]


def _conversions(lowered: Lowered) -> set[Value]:
    """The last steps of nodes with integer results. A cast there lets a gradient through."""
    found = set()
    for node, _, outputs in lowered.boundaries:
        for value in (each for each in outputs if not is_real(each.dtype)):
            while isinstance(value.primitive, View) and value.operands[0].origin is node:
                (value,) = value.operands
            found.add(value)
    return found


def _out_of_reach(lowered: Lowered, requests: Requests) -> set[str]:
    """The variables that are only read by nodes that no requested gradient passes.

    MXNet runs no backward for such a node, so a frozen BatchNorm keeps its statistics.
    """
    passed: set[Node] = set()
    read: dict[bool, set[str]] = {False: set(), True: set()}
    for node, _, _ in lowered.boundaries:
        sources = [entry.node for entry in node.inputs]
        names = {each.name for each in sources if each.is_variable}
        is_passed = any(name in requests for name in names) or not passed.isdisjoint(sources)
        if is_passed and node.instance.operator.name != "BlockGrad":
            passed.add(node)
        read[is_passed] |= names
    return read[False] - read[True]


def _monitored(lowered: Lowered, watch: Watch | None) -> Iterator[tuple[Tap, Value]]:
    """The values whose gradients a monitor hears of: a node's outputs', and then its inputs'."""
    for node, inputs, outputs in reversed(lowered.boundaries) if watch else ():
        for index, value in enumerate(outputs) if watch and watch.inputs_too else ():
            name = f"{node.name}_backward_input{index}"
            yield Tap(name, node, Side.BACKWARD_INPUT, node.outputs[index]), value
        for index, operand in enumerate(inputs):
            if operand is not None:
                name = f"{node.name}_backward_output{index if len(inputs) > 1 else ''}"
                yield Tap(name, node, Side.BACKWARD_OUTPUT, node.inputs[index]), operand
