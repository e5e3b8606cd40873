"""Lets products read float16 arrays themselves, in place of widened copies."""

from __future__ import annotations

from glassnet.graph.dtypes import FLOAT16, FLOAT32
from glassnet.graph.ir import Graph, Type, Value, by_age
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.sources import Constant
from glassnet.graph.primitives.views import Concatenate, View


def narrow_products(graph: Graph) -> Graph:
    """No result changes, as a product of float16 arrays sums in float32."""

    def rule(value: Value) -> Value | None:
        if (
            not value.primitive.is_product
            or value.dtype != FLOAT32
            or value.primitive.slides(value)
        ):
            return None
        left, right = map(_as_halves, value.operands)
        return None if left is None or right is None else value.primitive(left, right)

    return rewrite(graph, rule)


def _as_halves(value: Value) -> Value | None:
    """`value` in float16, if it only rearranges widened float16 arrays and zeros."""
    narrow: dict[Value, Value] = {}
    waiting, moves = [value], set[Value]()
    while waiting:
        each = waiting.pop()
        if each in moves or each in narrow:
            continue
        match each.primitive:
            case Cast() if each.operands[0].dtype == FLOAT16:
                narrow[each] = each.operands[0]
            case Constant(data) if each.dtype == FLOAT32 and not any(data):
                narrow[each] = each.astype(FLOAT16)
            case View() | Concatenate() | Gather():
                moves.add(each)
                waiting += (x for x in each.operands if x.dtype == each.dtype)
            case _:
                return None
    for each in sorted(moves, key=by_age):
        operands = tuple(narrow.get(x, x) for x in each.operands)
        narrow[each] = Value(each.primitive, operands, Type(each.shape, FLOAT16))
    return narrow[value]
