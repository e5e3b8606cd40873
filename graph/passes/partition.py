"""Cuts the graph of a training step into a forward graph and a backward graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from glassnet.graph import ir
from glassnet.graph import primitives as p
from glassnet.graph.analyses.fusion import inlined_scalars
from glassnet.graph.analyses.layout import Order, choose_layouts
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.compound import Compound
from glassnet.graph.primitives.elementwise import Cast, Elementwise, Map
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import Broadcast, View

_CHEAP = frozenset({"add", "subtract", "multiply", "fma", "negative", "maximum", "minimum"})


def partition(
    step: Graph, forward_outputs: int, overwritten: Sequence[Value]
) -> tuple[Graph, Graph]:
    """The graph of the first `forward_outputs` outputs, and the graph of the others.

    The first gets the values that the second needs as its first outputs, and the second takes them
    as its first inputs. They are handed over in the layout in which they were computed. Among them
    is a copy of each input that backward reads after forward has `overwritten` it.
    """
    early, late = step.outputs[:forward_outputs], step.outputs[forward_outputs:]
    saved = _worth_saving(step, early, late)
    if overwritten:
        read = set(ir.ancestors(late, known=set(saved)))
        saved += [value for value in overwritten if value in read]
    orders = choose_layouts(step)
    axes = [_all_axes(value, orders[value]) for value in saved]
    handed = [value.transpose(*order) for value, order in zip(saved, axes)]
    received = [p.placeholder("saved", value.type) for value in handed]

    copies = {value: value for value in step.inputs}
    for value, order, stand_in in zip(saved, axes, received):
        copies[value] = stand_in.transpose(*map(order.index, range(value.ndim)))
    for value in ir.ancestors(late, known=copies):
        copies[value] = value.with_operands(tuple(map(copies.__getitem__, value.operands)))
    backward = Graph((*received, *step.inputs), tuple(copies[value] for value in late))
    return Graph(step.inputs, (*handed, *early)), backward


def _all_axes(value: Value, order: Order) -> list[int]:
    return [axis for axis in range(value.ndim) if axis not in order] + list(order)


def _worth_saving(step: Graph, early: tuple[Value, ...], late: tuple[Value, ...]) -> list[Value]:
    """The forward values that backward reads, less those that it can compute again in passing."""
    forward = ir.ancestors(early)
    in_forward = set(forward)
    readers: dict[Value, list[Value | None]] = defaultdict(list)
    for value in ir.ancestors(late, known=in_forward):
        for operand in value.operands:
            readers[operand].append(value)
    for value in late:
        readers[value].append(None)

    scalars = inlined_scalars(step)
    saved: list[Value] = []
    for value in reversed(forward):
        if value not in readers or not value.operands or value in scalars:
            continue
        if isinstance(value.primitive, View) or _repeats_for_free(value, readers[value]):
            for operand in value.operands:
                readers[operand] += readers[value]
        elif isinstance(value.primitive, Compound):
            # Backward reads a result that forward does not: forward must keep that too.
            saved += dict.fromkeys(each for each in readers[value] if each is not None)
        else:
            saved.append(value)
    return saved[::-1]


def _repeats_for_free(value: Value, readers: list[Value | None]) -> bool:
    """Cheap arithmetic, on one full array that is stored anyway, that its readers can absorb."""
    primitive = value.primitive
    if not (
        isinstance(primitive, Cast) or (isinstance(primitive, Map) and primitive.function in _CHEAP)
    ):
        return False
    if not all(
        each is not None and isinstance(each.primitive, (Elementwise, Reduce)) for each in readers
    ):
        return False
    full = {each for each in value.operands if not isinstance(each.primitive, Broadcast)}
    return len(full) == 1 and not isinstance(full.pop().primitive, Elementwise)
