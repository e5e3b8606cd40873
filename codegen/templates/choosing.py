"""Chooses among the algorithms for a product, in the same way on every back end.

The choice is a function of the product's attributes and sizes, and of the kind of device. Nothing
about the layers around it, the free memory, or what ran before enters into it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from glassnet.codegen.options import Algorithm
from glassnet.codegen.steps import Choose
from glassnet.codegen.templates.machine import Machine
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.tuning import workspace_bytes


def conditions(machine: Machine, product: Value, algorithms: Sequence[Algorithm]) -> list[Dim]:
    """For each algorithm a number. The first with a positive one is taken; the last always fits."""
    limit = workspace_bytes(product.origin)
    fits = {each.name: 1 if limit is None else limit + 1 - each.workspace for each in algorithms}
    if machine.options.chooser and (chosen := machine.options.chooser(product, fits)):
        return [int(each.name == chosen) for each in algorithms]
    return [both(each.pays, fits[each.name]) for each in algorithms]


def both(first: Dim, second: Dim) -> Dim:
    """A number that is positive if these two are."""
    if isinstance(second, int):
        return first if second > 0 else 0
    return dims.minimum(first, second)


def add_first(machine: Machine, arms: Sequence[tuple[Dim, Callable[[], None]]]) -> None:
    """Add the steps of the first arm whose number is positive at the sizes of the moment."""
    (condition, add), *others = arms
    if isinstance(condition, int):
        return add() if condition > 0 else add_first(machine, others)
    choice = Choose(condition)
    with machine.inside(choice.then):
        add()
    with machine.inside(choice.otherwise):
        add_first(machine, others)
    return machine.launch(choice)
