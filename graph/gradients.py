"""Reverse-mode differentiation of primitive graphs.

A gradient has its value's shape and its widened dtype, so float16 networks sum them in float32.
That of an integer is an integer too, and so truncated at each step, as in MXNet.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Container, Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, ir
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT32, DType, is_real, widened
from glassnet.graph.ir import Patch, Primitive, Value
from glassnet.graph.primitives.compound import Compound, CustomGradient, Gradients, Result
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.indexing import Gather, Scatter
from glassnet.graph.primitives.views import concatenate, full, replaced, reshape


def pullback(
    outputs: Sequence[Value],
    gradients: Gradients,
    inputs: Sequence[Value],
    observed: Sequence[Value] = (),
    conversions: Container[Value] = (),
) -> list[Value | None]:
    """The gradients of `inputs`, then of the `observed` values between them and `outputs`.

    A cast of real numbers to integers is flat, unless it is one of the `conversions`.
    """
    values = ir.ancestors(outputs)
    varying: dict[Value, list[int]] = {value: [] for value in inputs}
    """What a gradient can pass on its way to `inputs`, with the operands that it goes on to."""
    for value in values:
        reached = [at for at, operand in enumerate(value.operands) if operand in varying]
        if onward := [at for at in reached if _passes(value, at, conversions)]:
            varying[value] = onward
    arriving: dict[Value, list[Value | Patch]] = defaultdict(list)
    at_results: dict[Value, dict[int, list[Value]]] = defaultdict(lambda: defaultdict(list))
    found: dict[Value, Value | None] = {}

    def send(value: Value, gradient: Value | Patch | None) -> None:
        if gradient is None or value not in varying:
            return
        dtype = _carried(value.dtype)
        if isinstance(gradient, Value) and gradient.type != (value.shape, dtype):
            gradient = reshape(gradient.astype(dtype), value.shape)
        arriving[value].append(gradient)

    def visit(value: Value) -> None:
        primitive = value.primitive
        if isinstance(primitive, Compound):
            onward = set(varying[value])
            wanted = [position in onward for position in range(len(value.operands))]
            parts = at_results.pop(value, {})
            if parts or (isinstance(primitive, CustomGradient) and primitive.is_loss):
                types = primitive.result_types(*value.operands)
                given = [_sum(parts.get(index, [])) for index in range(len(types))]
                for operand, part in zip(
                    value.operands, primitive.derivatives(value, given, wanted)
                ):
                    send(operand, part)
            return
        gradient = found[value] = _total(value, arriving.pop(value, []))
        if gradient is not None and isinstance(primitive, Result):
            at_results[value.operands[0]][primitive.index].append(gradient)
        elif gradient is not None:
            for position in varying[value]:
                send(value.operands[position], primitive.derivative(value, gradient, position))

    for output, gradient in zip(outputs, gradients, strict=True):
        send(output, gradient)
    for value in filter(varying.__contains__, reversed(values)):
        with ir.attributed_to(value.origin):
            try:
                visit(value)
            except MXNetError as error:
                raise MXNetError(f"{value.origin}: {error}") from None
    return [found.get(value) for value in (*inputs, *observed)]


def _passes(value: Value, position: int, conversions: Container[Value]) -> bool:
    """Whether the gradient of `value` goes on to an operand."""
    primitive, operand = value.primitive, value.operands[position]
    if isinstance(primitive, Compound):  # the integers of a loop, branch or host call only steer it
        return is_real(operand.dtype) or isinstance(primitive, CustomGradient)
    if isinstance(primitive, (Gather, Scatter)):
        return position == 0
    if is_real(value.dtype):
        return True
    if isinstance(primitive, Result):
        return isinstance(operand.primitive, CustomGradient)
    if isinstance(primitive, Cast):
        return value.dtype != BOOL and (value in conversions or not is_real(operand.dtype))
    return operand.dtype == value.dtype and type(primitive).derivative is not Primitive.derivative


def _carried(dtype: DType) -> DType:
    return INT32 if dtype == BOOL else widened(dtype)


def _sum(parts: Sequence[Value]) -> Value | None:
    return functools.reduce(operator.add, parts) if parts else None


def _total(value: Value, parts: Sequence[Value | Patch]) -> Value | None:
    """Patches that do not overlap are joined, not padded and summed: a split costs one pass."""
    if len(parts) == 1 and isinstance(parts[0], Value):
        return parts[0]
    waiting = [part for part in parts if isinstance(part, Patch)]
    waiting.sort(key=lambda patch: sum(factor for _, factor in dims.terms_of(patch.start)))
    whole = [part for part in parts if isinstance(part, Value)]
    while waiting:
        joined, waiting = _join(value, waiting)
        whole.append(joined)
    return _sum(whole)


def _join(value: Value, patches: Sequence[Patch]) -> tuple[Value, list[Patch]]:
    """As many `patches` as certainly follow each other, with zeros between, and the others."""
    axis, dtype = patches[0].axis, _carried(value.dtype)
    pieces: list[Value] = []
    others = []
    end: Dim = 0

    def zeros_until(position: Dim) -> None:
        if position != end:
            pieces.append(full(replaced(value.shape, axis, position - end), 0, dtype))

    for patch in patches:
        if pieces and (patch.axis != axis or not dims.never_negative(patch.start - end)):
            others.append(patch)
            continue
        zeros_until(patch.start)
        pieces.append(patch.gradient)
        end = patch.start + patch.gradient.shape[axis]
    zeros_until(value.shape[axis])
    return reshape(concatenate(pieces, axis), value.shape), others
