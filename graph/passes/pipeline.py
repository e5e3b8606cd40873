"""The rewriting passes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable

from glassnet.graph.ir import Graph
from glassnet.graph.passes.convolutions import prepare_convolutions
from glassnet.graph.passes.dead_results import prune_loops
from glassnet.graph.passes.simplify import simplify

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    simplify,
    prune_loops,
    prepare_convolutions,
    simplify,
)


def optimize(graph: Graph) -> Graph:
    for run in PASSES:
        graph = run(graph)
    return graph
