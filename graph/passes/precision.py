"""Finds the values that have fewer significant bits than their dtype."""

from __future__ import annotations

from glassnet.graph.dtypes import FLOAT16, FLOAT32
from glassnet.graph.ir import Value
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.sources import Constant
from glassnet.graph.primitives.views import Concatenate, View


def holds_halves(value: Value) -> bool:
    """Whether a float32 value is a widened float16 one, so that narrowing it loses nothing."""
    waiting, seen = [value], set[Value]()
    while waiting:
        if (each := waiting.pop()) in seen:
            continue
        seen.add(each)
        primitive = each.primitive
        if isinstance(primitive, Constant) and not any(primitive.data):
            continue
        if isinstance(primitive, (View, Concatenate, Gather)):
            waiting += each.operands[: 1 if isinstance(primitive, Gather) else None]
        elif not isinstance(primitive, Cast) or each.operands[0].dtype != FLOAT16:
            return False
    return value.dtype == FLOAT32
