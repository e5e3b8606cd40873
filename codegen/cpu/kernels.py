"""Chooses the template, or the templates, that compute a group on a CPU."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from glassnet.codegen.cpu import maps
from glassnet.codegen.cpu.products import balance, winograd
from glassnet.codegen.cpu.products.contraction import contraction_launch, packed_weights, tile_for
from glassnet.codegen.cpu.products.minimal_filtering import MinimalFilter
from glassnet.codegen.cpu.products.operands import describe
from glassnet.codegen.cpu.reductions import reduction_launch
from glassnet.codegen.cpu.routines import teams as teams
from glassnet.codegen.cpu.sliding import sliding_launch
from glassnet.codegen.cpu.transposition import transposition_launch
from glassnet.codegen.memory import Strided
from glassnet.codegen.options import Algorithm
from glassnet.codegen.steps import Choose, Launch
from glassnet.codegen.templates.choosing import both, conditions
from glassnet.codegen.templates.emitter import Emitter, Tally
from glassnet.codegen.templates.formula import Draft
from glassnet.graph import dims
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order, channels_last
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL
from glassnet.graph.ir import Value


def add_kernels(emitter: Emitter, draft: Draft, group: Group) -> None:
    anchor = group.anchor
    if group.reduced:
        launch = reduction_launch(emitter, draft, group)
    elif anchor is None or anchor.primitive.slides(anchor):
        sliding = None if anchor is None else sliding_launch(emitter.target, draft, group.order)
        launch = sliding or maps.map_launch(emitter.target, draft, group.order)
    elif variants := _winograd_variants(emitter, anchor):
        return _add_variants(emitter, draft, group, anchor, variants)
    else:
        launch = contraction_launch(emitter, draft, anchor, describe(emitter, anchor))
    return _launch(emitter, launch, draft, group.members)


def add_composite(emitter: Emitter, value: Value, result: Strided, tally: Tally) -> None:
    from glassnet.codegen.cpu.attention import add_attention  # many networks have none

    emit = functools.partial(_launch, emitter, members=[value])
    add_attention(emitter, value, result, tally, emit)


def add_statistics(emitter: Emitter, source: Strided, length: Dim, result: Strided) -> None:
    from glassnet.codegen.cpu import statistics  # only a monitor needs them

    statistics.add_statistics(emitter, source, length, result)


def transposes(group: Group) -> bool:
    return False


def copy_launch(emitter: Emitter, draft: Draft, order: Order) -> Launch:
    launch = None
    if [term.op for term in draft.terms] == ["load"]:
        launch = transposition_launch(draft.arrays[0], draft.arrays[1], order, emitter.target)
    return launch or maps.map_launch(emitter.target, draft, order)


def scatter_launch(emitter: Emitter, draft: Draft) -> Launch:
    return maps.scatter_launch(emitter.target, draft)


def _winograd_variants(emitter: Emitter, anchor: Value) -> list[tuple[MinimalFilter, Dim]]:
    """The forms that some size may take, each with the number that is then positive."""
    if not (forms := winograd.variants(anchor, emitter.target) if emitter.options.winograd else {}):
        return []
    chosen = conditions(emitter, anchor, [*forms.values(), Algorithm("direct")])
    numbers = [both(each, balance.windows_are_filled(anchor)) for each in chosen]
    return [(form, n) for form, n in zip(forms, numbers) if not isinstance(n, int) or n > 0]


def _launch(emitter: Emitter, launch: Launch, draft: Draft, members: Sequence[Value]) -> None:
    launch.computes = members
    if draft.tallies:
        from glassnet.codegen.cpu import statistics

        statistics.add_tallied(emitter, launch, draft.tallies)
    else:
        emitter.emit(launch)


def _add_variants(
    emitter: Emitter,
    draft: Draft,
    group: Group,
    anchor: Value,
    variants: Sequence[tuple[MinimalFilter, Dim]],
) -> None:
    """Winograd at sizes where it pays. The direct form at others, or if Winograd gives up."""
    product, data = describe(emitter, anchor), emitter.stored(anchor.operands[0])
    if data.strides[1] != 1:
        data = emitter.rearranged(anchor.operands[0], channels_last(data.shape))
    if (tile := tile_for(anchor, product, emitter.target)) == winograd.tile_for(emitter, anchor):
        packed_weights(emitter, anchor, product, tile)  # all forms start here, so no size waits
    direct = Strided.dense(emitter.scratch(BOOL, 1), ())
    none_pays = dims.maximum(1 - functools.reduce(dims.maximum, (pays for _, pays in variants)), 0)
    emitter.copy(Strided(None, none_pays, (), ()), direct)
    choices = [Choose(pays) for _, pays in variants]
    for (form, _), choice, following in zip(variants, choices, [*choices[1:], None]):
        choice.otherwise += [following] if following else []
        with emitter.inside(choice.then):
            launch = winograd.winograd_launch(
                emitter, draft.fork(), anchor, data, product.right, form, direct
            )
            _launch(emitter, launch, draft, group.members)
    fallback = Choose(direct)
    with emitter.inside(fallback.then):
        _launch(emitter, contraction_launch(emitter, draft, anchor, product), draft, group.members)
    emitter.emit(choices[0])
    emitter.emit(fallback)
