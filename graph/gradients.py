"""Reverse-mode differentiation of primitive graphs.

A gradient has its value's shape and its widened dtype, so float16 networks sum them in float32.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, ir
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import is_half, is_real, widened
from glassnet.graph.ir import Patch, Value
from glassnet.graph.primitives.compound import Compound, CustomGradient, Gradients, Result
from glassnet.graph.primitives.views import concatenate, full, replaced, reshape


def pullback(
    outputs: Sequence[Value],
    gradients: Gradients,
    inputs: Sequence[Value],
    observed: Sequence[Value] = (),
) -> list[Value | None]:
    """The gradients of `inputs`, then of the `observed` values between them and `outputs`."""
    values = ir.ancestors(outputs)
    varying = _depending_on(inputs, values)
    arriving: dict[Value, list[Value | Patch]] = defaultdict(list)
    at_results: dict[Value, dict[int, list[Value]]] = defaultdict(lambda: defaultdict(list))
    found: dict[Value, Value | None] = {}

    def send(value: Value, gradient: Value | Patch | None) -> None:
        if gradient is None or value not in varying:
            return
        if isinstance(gradient, Value) and (gradient.type != value.type or is_half(value.dtype)):
            gradient = reshape(gradient.astype(widened(value.dtype)), value.shape)
        arriving[value].append(gradient)

    def visit(value: Value) -> None:
        primitive = value.primitive
        if isinstance(primitive, Compound):
            wanted = [each in varying for each in value.operands]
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
            for position, operand in enumerate(value.operands):
                if operand in varying:
                    send(operand, primitive.derivative(value, gradient, position))

    for output, gradient in zip(outputs, gradients, strict=True):
        send(output, gradient)
    for value in filter(varying.__contains__, reversed(values)):
        with ir.attributed_to(value.origin):
            try:
                visit(value)
            except MXNetError as error:
                raise MXNetError(f"{value.origin}: {error}") from None
    return [found.get(value) for value in (*inputs, *observed)]


def _depending_on(inputs: Sequence[Value], values: Sequence[Value]) -> set[Value]:
    """The values through which a gradient can reach `inputs`. Integers carry none."""
    varying = {value for value in inputs if is_real(value.dtype)}
    for value in values:
        carries = is_real(value.dtype) or isinstance(value.primitive, Compound)
        if carries and not varying.isdisjoint(value.operands):
            varying.add(value)
    return varying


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
    axis, dtype = patches[0].axis, widened(value.dtype)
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
