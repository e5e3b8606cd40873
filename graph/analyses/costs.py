"""How much arithmetic primitives stand for, and how much memory they have to touch.

The counts follow the definitions, whatever the algorithm: a multiply-add is two operations, any
elementwise function is one, and a Winograd convolution counts like a direct one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import (
    Convolution,
    MatMul,
    TransposedConvolution,
    WeightGradient,
)
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.indexing import Gather, Scatter
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import View
from glassnet.graph.primitives.windows import ReduceWindows


def flops(value: Value) -> Dim:
    """The operations of the value's own primitive, without those in a loop's or branch's body."""
    match value.primitive, value.operands:
        case Map(), _:
            return value.size
        case Reduce() | Scatter(), (source, *_):
            return source.size
        case ReduceWindows(windows=windows), _:
            return value.size * math.prod(window.kernel for window in windows)
        case MatMul(), (left, _):
            return 2 * value.size * left.shape[-1]
        case Convolution(), (_, weight):
            return 2 * value.size * dims.product(weight.shape[1:])
        case TransposedConvolution(), (data, weight):
            return 2 * data.size * dims.product(weight.shape[1:])
        case WeightGradient(), (_, gradient):
            return 2 * gradient.size * dims.product(value.shape[1:])
    return 0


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
