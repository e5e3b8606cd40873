"""Operators on batches of sequences that have different lengths."""

from __future__ import annotations

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Index, Scalar
from glassnet.graph.operators.tensor.reshaping import rearranges

_LENGTHS = {"sequence_length": lambda use_sequence_length: use_sequence_length}


def _steps_and_lengths(data: Value, lengths: Value, axis: int) -> tuple[Value, Value]:
    """The step numbers and the sequences' lengths, both ready to broadcast against `data`."""
    steps = p.along(p.iota(data.shape[axis]), axis, data.ndim)
    return steps, p.along(lengths.astype(INT64), 1 - axis, data.ndim)


@rearranges("SequenceMask", optional=_LENGTHS)
def sequence_mask(
    data: Value,
    sequence_length: Index | None,
    *,
    use_sequence_length: bool = False,
    value: Scalar = 0.0,
    axis: int = 0,
) -> Value:
    """Fill the steps beyond each sequence's length with `value`. Time is `axis`, 0 or 1."""
    if sequence_length is None:
        return data
    steps, lengths = _steps_and_lengths(data, sequence_length, axis)
    return p.where(steps < lengths, data, value.astype(data.dtype))


@rearranges("SequenceLast", optional=_LENGTHS)
def sequence_last(
    data: Value, sequence_length: Index | None, *, use_sequence_length: bool = False, axis: int = 0
) -> Value:
    """The last step of each sequence. Time is `axis`, 0 or 1."""
    if sequence_length is None:
        return p.squeeze(p.narrow(data, axis, data.shape[axis] - 1, 1), axis)
    _, lengths = _steps_and_lengths(data, sequence_length, axis)
    return p.squeeze(p.take_along_axis(data, lengths - 1, axis), axis)


@rearranges("SequenceReverse", optional=_LENGTHS)
def sequence_reverse(
    data: Value, sequence_length: Index | None, *, use_sequence_length: bool = False, axis: int = 0
) -> Value:
    """Reverse each sequence, and leave the steps beyond its length. Time is `axis`, 0 or 1."""
    if sequence_length is None:
        return p.flip(data, axis)
    steps, lengths = _steps_and_lengths(data, sequence_length, axis)
    return p.take_along_axis(data, p.where(steps < lengths, lengths - 1 - steps, steps), axis)


@sequence_mask.requires
@sequence_last.requires
@sequence_reverse.requires
def _(data: Shape, axis: int) -> dict[str, Shape]:
    if axis not in (0, 1) or len(data) < 2:
        raise MXNetError("data needs axes for time and batch, and axis must be 0 or 1")
    return {"sequence_length": (data[1 - axis],)}
