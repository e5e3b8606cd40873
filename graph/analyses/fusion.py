"""Partitions a graph into groups, each of which becomes one kernel.

A group is a loop over one shape. It stays open until something outside reads one of its values,
and a value joins the open groups of the operands that it reads in place. Nothing depends on an
open group yet, so growing or merging open groups cannot create a cycle.

Views belong to no group: they only change how stored values are addressed.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64
from glassnet.graph.ir import Graph, Value, by_age
from glassnet.graph.primitives.compound import Result
from glassnet.graph.primitives.elementwise import Cast, Elementwise
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import Broadcast, View


@dataclass(eq=False, slots=True)
class Group:
    """Values that are computed together.

    With an `anchor`, the other members are its epilogue. With `reduced` axes, the members have
    either the group's shape or size 1 along those axes.
    """

    members: list[Value]
    shape: Shape
    order: Order
    invariant: bool
    anchor: Value | None = None
    reduced: tuple[int, ...] = ()
    open: bool = True


def inlined_scalars(graph: Graph) -> set[Value]:
    """Arithmetic on given scalars. Each kernel repeats it, which is cheaper than a launch."""
    scalars: set[Value] = set()
    for value in graph.values:
        if (
            not value.ndim
            and isinstance(value.primitive, Elementwise)
            and all(each in scalars or not each.operands for each in value.operands)
        ):
            scalars.add(value)
    return scalars


def fuse(
    graph: Graph,
    orders: Mapping[Value, Order],
    invariants: Container[Value],
    largest: int,
) -> list[Group]:
    """The groups of `graph`, in an order in which they can run."""
    scalars = inlined_scalars(graph)
    behind: dict[Value, Value] = {}  # for a view, the value whose memory it reads
    group_of: dict[Value, Group] = {}

    def read_in_place(operand: Value) -> Group | None:
        if isinstance(operand.primitive, Broadcast):
            group = group_of.get(operand.operands[0])
            return group if group and group.reduced and group.shape == operand.shape else None
        return group_of.get(operand)

    for value in graph.values:
        if isinstance(value.primitive, (View, Result)):
            behind[value] = behind.get(value.operands[0], value.operands[0])
            continue
        if not value.operands or value in scalars:
            continue
        group = _alone(value, orders, value in invariants)
        joinable = []
        for position, operand in enumerate(value.operands):
            if _reads_in_place(value, position) and (source := read_in_place(operand)):
                joinable.append(source)
            elif source := group_of.get(behind.get(operand, operand)):
                source.open = False
        # The host is the operand that was computed last, preferably by a template.
        if len(joinable) > 1:
            joinable.sort(key=lambda each: (each.anchor is None, -each.members[-1].serial))
        for source in dict.fromkeys(joinable):
            if len(source.members) + len(group.members) <= largest and _can_merge(group, source):
                group_of.update(dict.fromkeys(group.members, source))
                group = _merge(group, source)
            else:
                source.open = False
        group_of[value] = group
    return sorted(set(group_of.values()), key=lambda group: group.members[-1].serial)


def _reads_in_place(value: Value, position: int) -> bool:
    if isinstance(value.primitive, Gather):
        return position > 0
    return isinstance(value.primitive, (Elementwise, Reduce))


def _alone(value: Value, orders: Mapping[Value, Order], invariant: bool) -> Group:
    if isinstance(value.primitive, (Elementwise, Gather)):
        return Group([value], value.shape, orders[value], invariant)
    if isinstance(value.primitive, Reduce):
        (data,) = value.operands
        return Group([value], data.shape, orders[data], invariant, reduced=value.primitive.axes)
    has_epilogue = value.primitive.has_epilogue
    return Group([value], value.shape, orders[value], invariant, value, open=has_epilogue)


def _can_merge(group: Group, source: Group) -> bool:
    """Whether one loop can serve `source` and `group`, which holds the newest value."""
    if not source.open or source.invariant != group.invariant:
        return False
    if (source.shape, source.order) != (group.shape, group.order):
        # What is left is arithmetic on the results of reductions: it is done once for each row.
        row = tuple(1 if axis in source.reduced else dim for axis, dim in enumerate(source.shape))
        if not source.reduced or group.shape != row or len(group.members) > 1 or group.reduced:
            return False
    if source.anchor is not None and group.members[-1].primitive == Cast(FLOAT64):
        return False  # a reduction would then read the wide copy, which is twice the size
    reductions = {group.reduced, source.reduced} - {()}
    return (group.anchor is not None) + (source.anchor is not None) + len(reductions) <= 1


def _merge(group: Group, source: Group) -> Group:
    """`source`, grown by the members of `group`."""
    source.members += group.members
    if len(group.members) > 1:
        source.members.sort(key=by_age)
    source.anchor = group.anchor if source.anchor is None else source.anchor
    source.reduced = source.reduced or group.reduced
    return source


def traffic(members: Sequence[Value]) -> Dim:
    """The bytes that values computed together read and write, if each is touched once."""
    inside = set(members)
    reads: dict[Value, Dim] = {}
    for value in members:
        for operand in value.operands:
            if operand not in inside:
                picks = isinstance(value.primitive, Gather)
                most = dims.minimum(operand.size, value.size) if picks else operand.size
                reads[operand] = _stored_elements(operand, most) * operand.dtype.itemsize
    used = {operand for value in members for operand in value.operands}
    writes = [value.size * value.dtype.itemsize for value in members if value not in used]
    return dims.total([*reads.values(), *writes])


def _stored_elements(value: Value, most: Dim) -> Dim:
    """A slice reads only its part of an array, and a broadcast reads no element twice."""
    while isinstance(value.primitive, View):
        (value,) = value.operands
        most = dims.minimum(most, value.size)
    return most
