"""ONNX's operators as one more primitive, so that passes can build them from values."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NoReturn

from glassnet.graph.dims import Shape
from glassnet.graph.ir import Sizer, Type, Value
from glassnet.graph.primitives.compound import Compound, Gradients, Result


class Call(Compound):
    """One ONNX node."""

    op_type: str
    inputs: tuple[EllipsisType | Shape | None, ...]
    """For each of the node's inputs: the next operand, a vector of sizes, or nothing."""
    attributes: tuple[tuple[str, Any], ...]
    types: tuple[Type, ...]

    def result_types(self, *operands: Value) -> Sequence[Type]:
        return self.types

    def evaluate(self, size: Sizer, *operands: Any) -> NoReturn:
        raise NotImplementedError("only an ONNX runtime computes an ONNX node")

    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> NoReturn:
        raise NotImplementedError("only inference is exported")


def call_all(
    op_type: str, types: Sequence[Type], *inputs: Value | Shape | None, **attributes: Any
) -> list[Value]:
    """The results of an ONNX node, which have `types`."""
    template = tuple(... if isinstance(each, Value) else each for each in inputs)
    operands = (each for each in inputs if isinstance(each, Value))
    return Call(op_type, template, tuple(attributes.items()), tuple(types)).results(*operands)


def call(op_type: str, type: Type, *inputs: Value | Shape | None, **attributes: Any) -> Value:
    return call_all(op_type, [type], *inputs, **attributes)[0]


def call_on(op_type: str, data: Value, *inputs: Value | Shape | None, **attributes: Any) -> Value:
    """`call`, for a result that has the type of the first input."""
    return call(op_type, data.type, data, *inputs, **attributes)


def called(value: Value) -> tuple[Call, tuple[Value, ...]] | None:
    """The node and the operands that `value` is a result of, if it is one."""
    if isinstance(value.primitive, Result):
        (handle,) = value.operands
        if isinstance(handle.primitive, Call):
            return handle.primitive, handle.operands
    return None
