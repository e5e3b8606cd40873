"""Operators whose output size depends on the data."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64, Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Call, Role, operator

Mask = Annotated[Value, Role.OWN_TYPE | Role.COUNTED]


@operator("_contrib_boolean_mask", moves_data=True)
def boolean_mask(data: Value, index: Mask, *, axis: int = 0, call: Call) -> Value:
    """The slices of `data` along `axis` at which the vector `index` is not zero."""
    axis, count = p.normalize_axis(axis, data.ndim), call.unknown(0)
    sizes.require_same_shape(
        data.shape[axis : axis + 1], index.shape, "index should have shape {}, but has {}"
    )
    (positions,) = p.host_call(_nonzero, [index, p.scalar(count, INT64)], [Type((count,), INT64)])
    return p.take(data, positions, axis)


@boolean_mask.suggests
def _index_shape(data: Shape, axis: int) -> dict[str, Shape]:
    return {"index": (data[p.normalize_axis(axis, len(data))],)}


def _nonzero(index: Tensor, count: Tensor) -> list[Tensor]:
    positions = np.flatnonzero(index)
    if len(positions) != count:
        raise MXNetError("index changed after it was counted: it must follow from the inputs alone")
    return [positions]
