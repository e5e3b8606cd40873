"""Positions that come from the data: checking them, and writing at them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NoReturn

from glassnet._support.errors import BoundsError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT32, INT64, Tensor
from glassnet.graph.ir import Value


def refuse(indices: Tensor, lowest: Tensor, length: Tensor) -> NoReturn:
    outside = indices[(indices < lowest) | (indices >= length)]
    raise BoundsError(f"index {outside[0]} is out of bounds for an axis of size {length}")


def checked(indices: Value, length: Dim, from_end: bool = True) -> Value:
    """`indices` counted from the start. Generated code checks them; only a failure leaves it."""
    indices, size = indices.astype(INT64), p.scalar(length, INT64)
    lowest = p.scalar(-length if from_end else 0, INT64)
    is_outside = ((indices < lowest) | (indices >= size)).astype(INT32).max() > 0
    (positions,) = p.branch(
        is_outside,
        lambda given: p.host_call(refuse, given, [indices.type]),
        lambda given: [p.where(given[0] < 0, given[0] + given[2], given[0])],
        [indices, lowest, size],
    )
    return positions


def flat_position(coordinates: Sequence[Value], shape: Shape) -> Value:
    strides = (dims.product(shape[axis + 1 :]) for axis in range(len(shape)))
    return functools.reduce(Value.__add__, map(Value.__mul__, coordinates, strides))


def overwrite_rows(old: Value, positions: Value, new: Value) -> Value:
    """`old` with `new[i]` at `positions[i]`. Of several rows for one position the last wins."""
    if sizes.is_known(positions.size) and not sizes.at_least(positions.size, 1):
        return old
    sizes.require_at_least(2**63 - 1, old.shape[0], "a count of {1} does not fit in 64 bits")
    writers = p.scatter(old.shape[:1], [positions], p.iota(positions.size), "maximum")
    return p.where(p.along(writers >= 0, 0, old.ndim), p.take(new, writers, 0), old)


def scatter(
    data: Value,
    coordinates: Sequence[Value],
    new: Value,
    write: Callable[[Value, Value, Value], Value] = overwrite_rows,
) -> Value:
    """`data`, with `new` written at positions along its leading axes."""
    addressed, rest = data.shape[: len(coordinates)], data.shape[len(coordinates) :]
    flat = flat_position(coordinates, addressed)
    complaint = "the new values should have shape {}, but have {}"
    sizes.require_same_shape((*flat.shape, *rest), new.shape, complaint)
    old, new = data.reshape(dims.product(addressed), *rest), new.reshape(flat.size, *rest)
    return write(old, flat.reshape(flat.size), new).reshape(*data.shape)
