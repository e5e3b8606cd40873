"""Chooses the template, or the templates, that compute a group."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet.codegen.cpu.maps import map_launch
from glassnet.codegen.cpu.products import winograd
from glassnet.codegen.cpu.products.contraction import contraction_launch
from glassnet.codegen.cpu.products.minimal_filtering import MinimalFilter
from glassnet.codegen.cpu.products.operands import describe
from glassnet.codegen.cpu.reductions import reduction_launch
from glassnet.codegen.formula import Draft, Term
from glassnet.codegen.machine import Machine
from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Choose, Launch
from glassnet.codegen.windows import define_window
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL
from glassnet.graph.ir import Value
from glassnet.graph.passes.convolutions import is_depthwise
from glassnet.graph.passes.fusion import Group
from glassnet.graph.passes.layout import channels_last
from glassnet.graph.primitives.windows import ReduceWindows


def add_kernels(
    machine: Machine, draft: Draft, group: Group, stores: Sequence[tuple[Value, Strided]]
) -> None:
    """Add the launches that compute `group` and store some of its members."""
    anchor = group.anchor
    slides = anchor is not None and (
        isinstance(anchor.primitive, ReduceWindows) or is_depthwise(anchor)
    )
    if anchor is not None and slides:
        define_window(machine, draft, anchor)
    elif anchor is not None:
        draft.define(anchor, Term("anchor", anchor.dtype))
    for value in group.members:
        if value is not anchor:
            draft.compute(value)
    for value, destination in stores:
        draft.store(draft.read(value), destination)

    if group.reduced:
        _launch(machine, reduction_launch(machine, draft, group), group)
    elif anchor is None or slides:
        _launch(machine, map_launch(machine.target, draft, group.order), group)
    elif machine.winograd and (variants := winograd.variants(machine, anchor)):
        _add_variants(machine, draft, group, anchor, variants)
    else:
        _launch(
            machine, contraction_launch(machine, draft, anchor, describe(machine, anchor)), group
        )


def _launch(machine: Machine, launch: Launch, group: Group) -> None:
    launch.computes = group.members
    machine.launch(launch)


def _add_variants(
    machine: Machine,
    draft: Draft,
    group: Group,
    anchor: Value,
    variants: Sequence[tuple[MinimalFilter, Dim]],
) -> None:
    """Winograd at sizes where it pays. The direct form at others, or if a result is not finite."""
    product, data = describe(machine, anchor), machine.stored(anchor.operands[0])
    if data.strides[1] != 1:
        data = machine.rearranged(anchor.operands[0], channels_last(data.shape))
    direct = Strided.dense(machine.scratch(BOOL, 1), ())
    none_pays = dims.maximum(1 - variants[-1][1], 0)
    machine.copy(Strided(None, none_pays, (), ()), direct)
    choices = [Choose(pays) for _, pays in variants]
    for (form, _), choice, following in zip(variants, choices, [*choices[1:], None]):
        choice.otherwise += [following] if following else []
        with machine.inside(choice.then):
            launch = winograd.winograd_launch(machine, draft.fork(), anchor, data, form, direct)
            _launch(machine, launch, group)
    fallback = Choose(direct)
    with machine.inside(fallback.then):
        _launch(machine, contraction_launch(machine, draft, anchor, product), group)
    machine.launch(choices[0])
    machine.launch(fallback)
