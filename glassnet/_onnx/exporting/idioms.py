"""Patterns of primitives for which ONNX has one node, whichever operator they come from."""

from __future__ import annotations

from glassnet._onnx.exporting.draft import call, call_on
from glassnet.graph import dims
from glassnet.graph.dtypes import is_real
from glassnet.graph.ir import Value
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import Broadcast, literal


def recognize(value: Value) -> Value | None:
    if not is_real(value.dtype):
        return None
    match value.primitive, value.operands:
        case Map("maximum"), (data, floor) if literal(floor) == 0:
            return call_on("Relu", data)
        case Map("divide"), (one, total) if literal(one) == 1:
            return _sigmoid(total)
        case Map("divide"), (total, count) if isinstance(total.primitive, Reduce):
            return _mean(total.primitive, total, count)
        case Map("multiply"), (weights, share):
            return _softmax("Softmax", _operand("exp", weights), _reciprocal(_unrepeated(share)))
        case Map("subtract"), (shifted, total):
            return _softmax("LogSoftmax", shifted, _operand("log", _unrepeated(total)))
    return None


def _sigmoid(total: Value) -> Value | None:
    """`1 / total`, if that is `1 / (1 + exp(-x))`."""
    if total.primitive != Map("add") or literal(total.operands[0]) != 1:
        return None
    data = _operand("negative", _operand("exp", total.operands[1]))
    return None if data is None else call_on("Sigmoid", data)


def _mean(reduction: Reduce, total: Value, count: Value) -> Value | None:
    """`total / count`, if that is the mean of a fixed number of elements."""
    (data,) = total.operands
    summed = dims.product(data.shape[axis] for axis in reduction.axes)
    is_mean = reduction.fold == "add" and summed != 0 and literal(count) == summed
    return call("ReduceMean", total.type, data, reduction.axes) if is_mean else None


def _softmax(op_type: str, shifted: Value | None, total: Value | None) -> Value | None:
    """The node, if `shifted` is `x - max(x)` along some axes, and `total` sums its `exp` there."""
    if shifted is None or total is None or shifted.primitive != Map("subtract"):
        return None
    logits, highest, total = shifted.operands[0], *map(_unrepeated, (shifted.operands[1], total))
    match highest.primitive, total.primitive:
        case Reduce("maximum", axes), Reduce("add", summed) if axes == summed:
            is_softmax = (
                highest.operands == (logits,) and _operand("exp", *total.operands) is shifted
            )
            spanned = [axis for axis in axes if logits.shape[axis] != 1]
            if is_softmax and len(spanned) == 1:
                return call_on(op_type, logits, axis=spanned[0])
    return None


def _reciprocal(value: Value | None) -> Value | None:
    """`x`, if `value` is `1 / x`."""
    if value is None or value.primitive != Map("divide") or literal(value.operands[0]) != 1:
        return None
    return value.operands[1]


def _operand(function: str, value: Value | None) -> Value | None:
    """`x`, if `value` is `function(x)`."""
    return value.operands[0] if value is not None and value.primitive == Map(function) else None


def _unrepeated(value: Value) -> Value:
    return value.operands[0] if isinstance(value.primitive, Broadcast) else value
