"""Chooses the template that computes a group on a GPU."""

from __future__ import annotations

from glassnet.codegen.cuda import maps
from glassnet.codegen.cuda.attention import add_attention
from glassnet.codegen.cuda.products.choosing import add_product
from glassnet.codegen.cuda.reductions import add_reduction
from glassnet.codegen.cuda.routines import teams as teams
from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Launch
from glassnet.codegen.templates.emitter import Emitter, Tally
from glassnet.codegen.templates.formula import Draft
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order
from glassnet.graph.ir import Value


def add_kernels(emitter: Emitter, draft: Draft, group: Group) -> None:
    if group.reduced:
        add_reduction(emitter, draft, group)
    elif group.anchor is None or group.anchor.primitive.slides(group.anchor):
        launch = maps.map_launch(draft, group.order)
        launch.computes = group.members
        emitter.emit(launch)
    else:
        add_product(emitter, draft, group)


def transposes(group: Group) -> bool:
    """A product's sums pass through shared memory anyway."""
    anchor = group.anchor
    return (
        anchor is not None and anchor.primitive.is_product and not anchor.primitive.slides(anchor)
    )


def copy_launch(emitter: Emitter, draft: Draft, order: Order) -> Launch:
    return maps.map_launch(draft, order)


def scatter_launch(emitter: Emitter, draft: Draft) -> Launch:
    combination = maps.combination(draft.terms[-1], emitter.options.deterministic)
    return maps.scatter_launch(draft, combination)


def add_composite(emitter: Emitter, value: Value, result: Strided, tally: Tally) -> None:
    add_attention(emitter, value, result)
