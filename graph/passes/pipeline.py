"""The rewriting passes, in the order in which they run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from glassnet.graph.ir import Graph
from glassnet.graph.passes.attention import fuse_attention
from glassnet.graph.passes.convolutions import prepare_convolutions
from glassnet.graph.passes.dead_results import prune_loops
from glassnet.graph.passes.precision import narrow_products
from glassnet.graph.passes.quantized import Factors, multiply_integers
from glassnet.graph.passes.simplify import simplify
from glassnet.graph.passes.subsampling import move_strides_up

Pass = Callable[[Graph], Graph]
PassObserver = Callable[[str, Graph], object]
"""Is shown the name and the result of each pass."""

PASSES: tuple[Pass, ...] = (
    prune_loops,
    prepare_convolutions,
    move_strides_up,
    simplify,
)


class Abilities(NamedTuple):
    """What a target has templates for, beyond those that all have."""

    attends: bool = False
    multiplies_halves: bool = False
    integers: Factors | None = None


def passes(abilities: Abilities) -> tuple[Pass, ...]:
    optional: list[Pass] = [fuse_attention] if abilities.attends else []
    if abilities.multiplies_halves:
        optional.append(narrow_products)
    first: list[Pass] = [simplify]
    if abilities.integers:
        first.append(_given(multiply_integers, abilities.integers))
    return *first, *PASSES, *optional, *[simplify] * bool(optional)


def _given(run: Callable[..., Graph], *settings: object) -> Pass:
    return functools.wraps(run)(lambda graph: run(graph, *settings))


def optimize(
    graph: Graph,
    abilities: Abilities = Abilities(),  # noqa: B008
    after_pass: PassObserver | None = None,
) -> Graph:
    """A pass with nothing to do returns its argument, and none has more to do on its own result."""
    results: dict[object, Graph] = {}
    for run in passes(abilities):
        if results.get(run) is not graph:
            graph = results[run] = run(graph)
        if after_pass is not None:
            after_pass(run.__name__, graph)
    return graph
