"""The rewriting passes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable

from glassnet.graph.ir import Graph
from glassnet.graph.passes.convolutions import prepare_convolutions
from glassnet.graph.passes.dead_results import prune_loops
from glassnet.graph.passes.precision import narrow_products
from glassnet.graph.passes.simplify import simplify
from glassnet.graph.passes.subsampling import move_strides_up

Pass = Callable[[Graph], Graph]
PassObserver = Callable[[str, Graph], object]
"""Is shown the name and the result of each pass."""

PASSES: tuple[Pass, ...] = (
    simplify,
    prune_loops,
    prepare_convolutions,
    move_strides_up,
    simplify,
)


def passes(multiplies_halves: bool) -> tuple[Pass, ...]:
    """For a target that has products of float16 arrays, or has none."""
    return (*PASSES, narrow_products, simplify) if multiplies_halves else PASSES


def optimize(
    graph: Graph, multiplies_halves: bool = False, after_pass: PassObserver | None = None
) -> Graph:
    """A pass with nothing to do returns its argument, and none has more to do on its own result."""
    results: dict[object, Graph] = {}
    for run in passes(multiplies_halves):
        if results.get(run) is not graph:
            graph = results[run] = run(graph)
        if after_pass is not None:
            after_pass(run.__name__, graph)
    return graph
