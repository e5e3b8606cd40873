"""Making and reading sequences and optionals. An optional is its value, or an empty sequence."""

from __future__ import annotations

import dataclasses
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators.shapes import split_axis
from glassnet._onnx.importing.registry import converts
from glassnet._onnx.importing.sequences import (
    Chunks,
    Datum,
    Growing,
    Items,
    Listed,
    Slices,
    Stacked,
)
from glassnet._onnx.importing.tensors import Emitted, Tensor, from_elements, scalar
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.primitives import normalize_axis

_NOTHING = Listed(())


@converts("SequenceEmpty", "SequenceConstruct")
def construct(*tensors: Tensor, dtype: int = 1) -> Items:
    return Listed(tensors)


@converts("SplitToSequence")
def split(x: Tensor, sizes: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Items:
    """As in ONNX Runtime, on which PyTorch relies, `keepdims` also counts for a size of one."""
    axis = normalize_axis(axis, x.ndim)
    if sizes is None or sizes.literal == 1 or _is_ones(sizes):
        slices, keeps = f.move_axis(x, axis, 0), keepdims or (sizes is not None and sizes.ndim)
        return Stacked(f.unsqueeze(slices, axis + 1) if keeps else slices)
    if not sizes.ndim:
        return Chunks(x, axis, f.size_in(sizes, "split"))
    if sizes.shape[0] is None:
        return Slices(x, axis, sizes)
    return Listed(tuple(split_axis(x, sizes, axis=axis, outputs=1)))


def _is_ones(vector: Tensor) -> bool:
    node = vector.entry.node
    return isinstance(node, Emitted) and node.op == "_onnx_expand" and node.operands[0].literal == 1


@converts("SequenceLength")
def length(items: Items) -> Tensor:
    return from_elements(items.length, INT64)


@converts("SequenceAt")
def item(items: Items, position: Tensor) -> Tensor:
    return items.chosen(position)


@converts("SequenceInsert")
def insert(items: Items, new: Tensor, position: Tensor | None = None) -> Items:
    if isinstance(items, Growing) and position is None:
        return dataclasses.replace(items, appended=(*items.appended, new))
    tensors = items.listed()
    tensors.insert(len(tensors) if position is None else position.number("the position"), new)
    return Listed(tuple(tensors))


@converts("SequenceErase")
def erase(items: Items, position: Tensor | None = None) -> Items:
    tensors = items.listed()
    del tensors[-1 if position is None else position.number("the position")]
    return Listed(tuple(tensors))


@converts("ConcatFromSequence")
def concatenate(items: Items, *, axis: int, new_axis: int = 0) -> Tensor:
    return f.move_axis(items.stacked(), 0, axis) if new_axis else items.joined(axis)


@converts("Optional")
def optional(value: Datum | None = None, *, type: Any = None) -> Datum:
    return _NOTHING if value is None else value


@converts("OptionalHasElement")
def has_element(value: Datum | None = None) -> Tensor:
    return scalar(value is not None and value is not _NOTHING, BOOL)


@converts("OptionalGetElement")
def element(value: Datum) -> Datum:
    if value is _NOTHING:
        raise MXNetError("the optional is empty")
    return value
