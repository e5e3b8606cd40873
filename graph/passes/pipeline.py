"""The rewriting passes, in the order in which they run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from glassnet.graph.dtypes import named
from glassnet.graph.ir import Graph
from glassnet.graph.passes.attention import fuse_attention
from glassnet.graph.passes.attention_gradients import block_attention_gradients
from glassnet.graph.passes.blocks import multiply_blocks
from glassnet.graph.passes.conversions import dequantize_late, quantize_directly
from glassnet.graph.passes.convolutions import prepare_convolutions
from glassnet.graph.passes.dead_results import prune_loops
from glassnet.graph.passes.precision import (
    narrow_products,
    narrow_weights,
    skip_roundings,
    widen_on_loading,
)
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
    """What a target has templates for, beyond those that all have, and what it may do to reals."""

    attends: bool = False
    tallies: bool = False
    """Whether taps only ask for statistics, which attention's template can give."""
    multiplies_halves: bool = False
    decodes_blocks: bool = False
    integers: Factors | None = None
    """With these, its products also read weights that are narrower than their sums."""
    bfloat16_depth: int = 0
    rounds_factors: bool = False
    skips_roundings: bool = False

    @property
    def rounds_data(self) -> bool:
        """Unlike rounding weights, that pays only with instructions for the result."""
        return self.rounds_factors and self.bfloat16_depth > 0


def passes(abilities: Abilities) -> tuple[Pass, ...]:
    before: list[Pass] = [skip_roundings] * abilities.skips_roundings
    factors = named("bfloat16" if abilities.rounds_data else "float32")
    after: list[Pass] = [_given(fuse_attention, factors, abilities.tallies)] * abilities.attends
    before += *[multiply_blocks] * abilities.decodes_blocks, simplify
    before += [block_attention_gradients] * abilities.attends
    after += [narrow_products] * abilities.multiplies_halves
    if abilities.integers:
        before.append(_given(multiply_integers, abilities.integers))
        weights = _given(narrow_weights, abilities.rounds_factors, abilities.bfloat16_depth)
        after += weights, quantize_directly, simplify, dequantize_late
    after += [widen_on_loading] * abilities.multiplies_halves
    return *before, *PASSES, *after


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
