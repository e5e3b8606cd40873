"""Recognises the values that stand for 8-bit integers."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.graph import primitives as p
from glassnet.graph.analyses.layout import reshape_blocks
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8, DType, extremes
from glassnet.graph.ir import Primitive, Value
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.sources import Constant
from glassnet.graph.primitives.views import Broadcast, Reshape, Slice, View, behind_views

BYTES = (INT8, UINT8)
_LONGEST = 12
"""The most primitives between a value and its integers."""


class Affine(NamedTuple):
    """`(stored - zero) * scale`. Those two have size 1 along the axes on which they do not vary."""

    stored: Value
    zero: Value | None = None
    """In int32, but within the range of the stored dtype."""
    scale: Value | None = None

    @property
    def centred(self) -> Value:
        wide = self.stored.astype(INT32)
        return wide if self.zero is None else wide - self.zero

    def is_uniform_along(self, *axes: int) -> bool:
        return all(x is None or x.shape[axis] == 1 for x in self[1:] for axis in axes)


def as_affine(value: Value, reach: int = _LONGEST) -> Affine | None:
    if not reach or not value.operands or value.dtype not in (INT32, FLOAT32):
        return None
    source, *others = value.operands
    match value.primitive:
        case Cast() if source.dtype in BYTES:
            return Affine(source)
        case Cast() if source.dtype == INT32:
            return as_affine(source, reach - 1)
        case Map("subtract") if value.dtype == INT32:
            found = as_affine(source, reach - 1)
            if found and found.zero is None and _lies_in(others[0], found.stored.dtype):
                return found._replace(zero=_unrepeated(others[0]))
        case Map("multiply") if value.dtype == FLOAT32:
            if (found := as_affine(source, reach - 1)) and found.scale is None:
                return found._replace(scale=_unrepeated(others[0]))
        case View() as view if found := as_affine(source, reach - 1):
            zero, scale = (x if x is None else _viewed(x, view, source.shape) for x in found[1:])
            if (zero is None, scale is None) == (found.zero is None, found.scale is None):
                return Affine(view(found.stored), zero, scale)
    return None


def _lies_in(zero: Value, dtype: DType) -> bool:
    zero, (lowest, highest) = behind_views(zero), extremes(dtype)
    if isinstance(zero.primitive, Constant):
        return bool(((lowest <= zero.primitive.array) & (zero.primitive.array <= highest)).all())
    return isinstance(zero.primitive, Cast) and zero.operands[0].dtype == dtype


def _unrepeated(value: Value) -> Value:
    return value.operands[0] if isinstance(value.primitive, Broadcast) else value


def _viewed(small: Value, view: Primitive, shape: Shape) -> Value | None:
    """What repeats to `view` of an array, as `small` repeats to that array's `shape`."""
    match view:
        case Broadcast():
            return small
        case Slice(axis=axis) if small.shape[axis] == 1:
            return small
        case Reshape():
            kept = set[int]()
            for old, new in reshape_blocks(shape, view.shape):
                if len(varies := {small.shape[axis] != 1 for axis in old}) > 1:
                    return None
                kept.update(new if True in varies else ())
            return p.reshape(small, [n if at in kept else 1 for at, n in enumerate(view.shape)])
    return view(small)
