"""How much memory values have to touch."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.views import View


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
