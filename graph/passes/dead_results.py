"""Stops loops from collecting what nobody reads."""

from __future__ import annotations

from collections import defaultdict

from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import contains, with_bodies
from glassnet.graph.primitives.compound import Result
from glassnet.graph.primitives.control import Scan


def prune_loops(graph: Graph) -> Graph:
    if not contains(graph, (Scan,)):
        return graph
    # A loop's users decide what it must collect, and only then is it known what it reads itself.
    live = set(graph.outputs)
    read: dict[Value, set[int]] = defaultdict(set)
    pruned: dict[Value, tuple[Scan, list[int], list[int]]] = {}
    for value in reversed(graph.values):
        primitive, operands = value.primitive, value.operands
        if value in live and isinstance(primitive, Result):
            read[operands[0]].add(primitive.index)
        elif value in live and isinstance(primitive, Scan):
            _, used, _ = pruned[value] = _pruned(primitive, read[value])
            operands = tuple(operands[index] for index in used)
        live.update(operands if value in live else ())
    if not any(isinstance(value.primitive, Result) for value in live):
        return graph

    copies = {value: value for value in graph.inputs}
    for value in (each for each in graph.values if each in live and each not in copies):
        primitive, operands = value.primitive, value.operands
        if value in pruned:
            primitive, used, _ = pruned[value]
            operands = tuple(operands[index] for index in used)
        elif isinstance(primitive, Result) and operands[0] in pruned:
            primitive = Result(pruned[operands[0]][2].index(primitive.index))
        else:
            primitive = with_bodies(primitive, prune_loops)
        copies[value] = value.with_operands(tuple(copies[each] for each in operands), primitive)
    return graph.rebuilt(copies)


def _pruned(loop: Scan, read: set[int]) -> tuple[Scan, list[int], list[int]]:
    """The loop that gives the `read` results, and which operands and results it keeps."""
    inputs, outputs = loop.body.inputs, loop.body.outputs
    kept = sorted(read | {0} if loop.stops else read)
    while True:
        body = prune_loops(Graph(inputs, tuple(outputs[index] for index in kept)))
        needed = set(body.values)
        states = [i for i in range(loop.states) if i in kept or inputs[i] in needed]
        if set(states) <= set(kept):
            break
        kept = sorted({*kept, *states})
    used = states + [i for i in range(loop.states, len(inputs)) if inputs[i] in needed]
    sequences = sum(loop.states <= index < loop.states + loop.sequences for index in used)
    body = Graph(tuple(inputs[index] for index in used), body.outputs)
    return loop._replace(body=body, states=len(states), sequences=sequences), used, kept
