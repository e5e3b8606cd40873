"""An ONNX graph while it is being made: its parts refer to each other, and have no final names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from glassnet.graph import ir
from glassnet.graph.dtypes import INT64, DType, Tensor
from glassnet.graph.network.nodes import Node


@dataclass(eq=False)
class Wire:
    """A tensor: a step's result, a known array, or else an input."""

    step: Step | None = None
    array: Tensor | None = None
    name: str = ""
    """The user's name for it, if there is one."""


@dataclass(eq=False)
class Step:
    """An ONNX node. An attribute may be a `Scope`, or a dtype."""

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
class Scope:
    """The model's graph, or the body of a loop or a branch. Steps that lead nowhere are free."""

    inputs: list[Port] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    def add_all(
        self, op_type: str, count: int, *inputs: Wire | None, **attributes: Any
    ) -> list[Wire]:
        """The `count` results of a new step."""
        step = Step(op_type, inputs, attributes)
        step.outputs += (Wire(step) for _ in range(count))
        self.steps.append(step)
        return step.outputs

    def add(self, op_type: str, *inputs: Wire | None, **attributes: Any) -> Wire:
        return self.add_all(op_type, 1, *inputs, **attributes)[0]


def integers(*numbers: int) -> Wire:
    return Wire(array=np.array(numbers, INT64))
