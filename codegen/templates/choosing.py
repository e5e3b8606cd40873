"""Chooses among the algorithms for a product, in the same way on every back end.

The choice is a function of the product's parameters and sizes, and of the kind of device. Nothing
about the layers around it, the free memory, or what ran before enters into it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from glassnet.codegen.options import Algorithm
from glassnet.codegen.steps import Choose
from glassnet.codegen.templates.emitter import Emitter
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import Windowed


def conditions(emitter: Emitter, product: Value, algorithms: Sequence[Algorithm]) -> list[Dim]:
    """For each algorithm a number. The first with a positive one is taken; the last always fits."""
    limit = product.primitive.tuning.workspace if isinstance(product.primitive, Windowed) else None
    fits = {each.name: 1 if limit is None else limit + 1 - each.workspace for each in algorithms}
    if emitter.options.chooser and (chosen := emitter.options.chooser(product, fits)):
        return [int(each.name == chosen) for each in algorithms]
    return [both(each.pays, fits[each.name]) for each in algorithms]


def both(first: Dim, second: Dim) -> Dim:
    """A number that is positive if these two are."""
    if isinstance(second, int):
        return first if second > 0 else 0
    return dims.minimum(first, second)


def add_first(emitter: Emitter, arms: Sequence[tuple[Dim, Callable[[], None]]]) -> None:
    """Add the steps of the first arm whose number is positive at the sizes of the moment."""
    (condition, add), *others = arms
    if isinstance(condition, int):
        return add() if condition > 0 else add_first(emitter, others)
    choice = Choose(condition)
    with emitter.inside(choice.then):
        add()
    with emitter.inside(choice.otherwise):
        add_first(emitter, others)
    return emitter.emit(choice)
