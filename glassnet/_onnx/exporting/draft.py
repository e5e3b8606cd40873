"""An ONNX graph while it is being made: its parts refer to each other, and have no final names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from glassnet.graph import ir
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64, DType, Tensor
from glassnet.graph.ir import Sizer, Type, Value
from glassnet.graph.network.nodes import Node
from glassnet.graph.primitives.compound import Compound, Gradients, Result


@dataclass(eq=False)
class Wire:
    """A tensor: a step's result, a known array, or else an input."""

    step: DraftNode | None = None
    array: Tensor | None = None
    name: str = ""
    """The user's name for it, if there is one."""


@dataclass(eq=False)
class DraftNode:
    """An ONNX node. An attribute may be a `DraftGraph`, or a dtype."""

    op_type: str
    inputs: tuple[Wire | None, ...]
    attributes: dict[str, Any]
    origin: Node | None = field(default_factory=ir.tracing.get)
    outputs: list[Wire] = field(default_factory=list)
    name: str = ""


class Port(NamedTuple):
    """An input or an output. A size is a number, a name, or None."""

    wire: Wire
    dtype: DType
    shape: tuple[int | str | None, ...]


@dataclass(eq=False)
class DraftGraph:
    """The model's graph, or the body of a loop or a branch. Steps that lead nowhere are free."""

    inputs: list[Port] = field(default_factory=list)
    steps: list[DraftNode] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    def add_all(
        self, op_type: str, count: int, *inputs: Wire | None, **attributes: Any
    ) -> list[Wire]:
        """The `count` results of a new step."""
        step = DraftNode(op_type, inputs, attributes)
        step.outputs += (Wire(step) for _ in range(count))
        self.steps.append(step)
        return step.outputs

    def add(self, op_type: str, *inputs: Wire | None, **attributes: Any) -> Wire:
        return self.add_all(op_type, 1, *inputs, **attributes)[0]


def integers(*numbers: int) -> Wire:
    return Wire(array=np.array(numbers, INT64))


class OnnxCall(Compound):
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
    return OnnxCall(op_type, template, tuple(attributes.items()), tuple(types)).results(*operands)


def call(op_type: str, type: Type, *inputs: Value | Shape | None, **attributes: Any) -> Value:
    return call_all(op_type, [type], *inputs, **attributes)[0]


def call_on(op_type: str, data: Value, *inputs: Value | Shape | None, **attributes: Any) -> Value:
    """`call`, for a result that has the type of the first input."""
    return call(op_type, data.type, data, *inputs, **attributes)


def called(value: Value) -> tuple[OnnxCall, tuple[Value, ...]] | None:
    """The node and the operands that `value` is a result of, if it is one."""
    if isinstance(value.primitive, Result):
        (handle,) = value.operands
        if isinstance(handle.primitive, OnnxCall):
            return handle.primitive, handle.operands
    return None
