"""Other shapes and orders; joining, splitting and padding. As in MXNet, all results are copies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.operators.numpy.shaping import completed
from glassnet.ndarray import NDArray

from ._array import require_row_major
from ._calling import (
    NUMBERS,
    Tensor,
    apply,
    as_tuple,
    eager,
    is_symbolic,
    listed,
    reshaped,
    tensors,
    written,
)
from ._creation import full

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays",
    "broadcast_to", "column_stack", "concatenate", "dsplit", "dstack", "expand_dims", "flip",
    "fliplr", "flipud", "hsplit", "hstack", "moveaxis", "pad", "ravel", "repeat", "reshape",
    "resize", "roll", "rot90", "row_stack", "shape", "split", "squeeze", "stack", "swapaxes",
    "tile", "transpose", "vsplit", "vstack",
]  # fmt: skip


def shape(a: Any) -> tuple[int, ...]:
    """The shape of an array."""
    return eager("shape", a)[0].shape


def reshape(a: Any, newshape: Any, order: str = "C", out: Any = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    require_row_major(order)
    (a,), wanted = tensors(a), as_tuple(newshape)
    if not isinstance(a, NDArray):
        return apply("_np_reshape", a, newshape=wanted, out=out)
    result: Any = completed(wanted, a.size)
    if math.prod(result) != a.size:
        raise ArgumentError(f"cannot reshape an array of shape {a.shape} to {wanted}")
    return written(a._reshaped(result).copy(), out)


def ravel(x: Any, order: str = "C") -> Tensor:
    """The elements as a vector."""
    return reshape(x, -1, order)


def expand_dims(a: Any, axis: int) -> Tensor:
    """Insert an axis of size 1."""
    return reshaped("expand_dims", a, axis=axis)


def squeeze(a: Any, axis: Any = None, out: Any = None) -> Tensor:
    """Drop the given axes, or all axes of size 1."""
    return written(reshaped("_np_squeeze", a, axis=axis), out)


def _at_least(rank: int, arrays: Sequence[Any]) -> Any:
    found = [reshaped(f"_np_atleast_{rank}d", each) for each in arrays]
    return found[0] if len(found) == 1 else found


def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis."""
    return _at_least(1, arys)


def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes."""
    return _at_least(2, arys)


def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes."""
    return _at_least(3, arys)


def transpose(a: Any, axes: Any = None) -> Tensor:
    """Put the axes in the given order, or reverse it."""
    if (axes := as_tuple(axes)) and len(set(axes)) < len(axes):
        raise ArgumentError(f"the axes {axes} name one twice")
    return apply("_np_transpose", a, axes=axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    return apply("SwapAxis", a, dim1=axis1, dim2=axis2)


def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    """Move axes to new positions. The others keep their order."""
    return apply("_np_moveaxis", a, source=as_tuple(source), destination=as_tuple(destination))


def flip(m: Any, axis: Any = None, out: Any = None) -> Tensor:
    """Reverse the order of the elements along the given axes, or along all."""
    return apply("_npi_flip", m, axis=axis, out=out)


def flipud(m: Any) -> Tensor:
    """`flip` along the first axis."""
    return flip(m, 0)


def fliplr(m: Any) -> Tensor:
    """`flip` along the second axis."""
    return flip(m, 1)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    """Turn by `k` right angles, from the first of `axes` towards the second."""
    return apply("_npi_rot90", m, k=k, axes=as_tuple(axes))


def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shift elements along axes, or through the flattened array. Those that leave come back in."""
    return apply("_np_roll", a, shift=as_tuple(shift), axis=as_tuple(axis))


def broadcast_to(array: Any, shape: Any) -> Tensor:
    """Repeat `array` to fill `shape`, in which -2 keeps an axis as it is."""
    if isinstance(array, NUMBERS):
        return full(shape, array)
    return apply("_npi_broadcast_to", array, shape=as_tuple(shape))


def broadcast_arrays(*args: Any) -> list[Tensor]:
    """The arrays, broadcast to one shape."""
    arrays = eager("broadcast_arrays", *args)
    common = np.broadcast_shapes(*(each.shape for each in arrays))
    return [each if each.shape == common else each._broadcast(common) for each in arrays]


def tile(A: Any, reps: Any) -> Tensor:
    """Repeat the whole array `reps[i]` times along each axis, counted from the right."""
    return apply("tile", A, reps=as_tuple(reps))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each element along `axis`, or in the flattened array."""
    if np.size(counts := np.asarray(repeats)) == 1:
        return apply("repeat", a, repeats=as_tuple(counts.ravel())[0], axis=axis)
    (a,) = eager("repeat", a if axis is not None else ravel(a))
    return apply("take", a, np.repeat(np.arange(a.shape[axis or 0]), counts), axis=axis or 0)


def resize(a: Any, new_shape: Any) -> Tensor:
    """Fill `new_shape` with the elements of `a`, over and over."""
    return apply("_np_resize", a, shape=as_tuple(new_shape))


def pad(x: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Tensor:
    """Extend the axes at both ends. The mode "constant" takes one number as `constant_values`."""
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must be integers, not {pad_width!r}")
    pairs = np.broadcast_to(widths, np.broadcast_shapes(widths.shape, (1, 2))).tolist()
    fills = np.unique(kwargs.pop("constant_values", 0) if mode == "constant" else 0)
    if len(fills) != 1 or kwargs not in ({}, {"reflect_type": "even"}, {"stat_length": None}):
        raise NotImplementedError(f"pad does not support {kwargs or 'several constant_values'}")
    pairs = tuple(pairs[0] if len(pairs) == 1 else map(tuple, pairs))
    return apply("_npi_pad", x, pad_width=pairs, mode=mode, constant_value=float(fills[0]))


def concatenate(seq: Any, axis: int | None = 0, out: Any = None) -> Tensor:
    """Join arrays along `axis`, or flattened."""
    parts = _parts(seq)
    if axis is None or is_symbolic(*parts):
        return apply("_npi_concatenate", *parts, axis=axis, out=out)
    return apply("Concat", *parts, dim=axis, out=out)  # which compiles nothing for a long list


def _parts(seq: Any) -> list[Any]:
    if not (parts := list(seq)):
        raise ArgumentError("there must be at least one array to join")
    return parts


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """Join two arrays along `axis`, or flattened."""
    return concatenate([arr, values], axis)


def stack(arrays: Any, axis: int = 0, out: Any = None) -> Tensor:
    """Join arrays of one shape along a new axis."""
    return apply("stack", *_parts(arrays), axis=axis, out=out)


def vstack(arrays: Any, out: Any = None) -> Tensor:
    """Join arrays along their first axis. A vector is a row."""
    return apply("_npi_vstack", *_parts(arrays), out=out)


def hstack(arrays: Any) -> Tensor:
    """Join arrays along their second axis, and vectors along their only one."""
    return apply("_npi_hstack", *_parts(arrays))


def dstack(arrays: Any) -> Tensor:
    """Join arrays along their third axis."""
    return apply("_npi_dstack", *_parts(arrays))


def column_stack(tup: Any) -> Tensor:
    """Join arrays along their second axis. A vector is a column."""
    return apply("_npi_column_stack", *_parts(tup))


def _cuts(indices_or_sections: Any) -> dict[str, Any]:
    if np.ndim(cuts := np.asarray(indices_or_sections)):
        return {"indices": (0, *map(int, cuts)), "sections": 0}
    if cuts < 1:
        raise ArgumentError(f"an array cannot be split into {cuts} parts")
    return {"indices": (), "sections": int(cuts)}


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut `axis` before some positions, or into a number of parts, the longer ones first."""
    return listed(apply("_split_v2", ary, **_cuts(indices_or_sections), axis=axis))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut `axis` before some positions, or into a number of equal parts."""
    if not (count := _cuts(indices_or_sections)["sections"]):
        return array_split(ary, indices_or_sections, axis)
    if isinstance(ary, NDArray) and -ary.ndim <= axis < ary.ndim and ary.shape[axis] % count:
        raise ArgumentError(f"{ary.shape[axis]} elements do not make {count} equal parts")
    return listed(apply("SliceChannel", ary, num_outputs=count, axis=axis))


def _with_axes(least: int, ary: Any) -> Any:
    if isinstance(ary, NDArray) and ary.ndim < least:
        raise ArgumentError(f"this split needs at least {least} axes, not the shape {ary.shape}")
    return ary


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` the first axis."""
    return split(_with_axes(2, ary), indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` the second axis, or a vector's only one."""
    if is_symbolic(ary):
        return listed(apply("_npi_hsplit", ary, **_cuts(indices_or_sections)))
    return split(_with_axes(1, ary), indices_or_sections, int(len(shape(ary)) > 1))


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` the third axis."""
    return split(_with_axes(3, ary), indices_or_sections, 2)


row_stack = vstack
