"""What the quantized operators declare alike: their inputs' roles, their outputs, their dtypes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from glassnet._support.errors import MXNetError
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, INT8, UINT8, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Operator, Role, Rule, operator

SINGLE = Role.OWN_TYPE | Role.FLOAT32
SIGNED = Role.OWN_TYPE | Role.INT8

Data = Annotated[Value, Role.OWN_TYPE]
Single = Annotated[Value, SINGLE]
SingleWeight = Annotated[Value, SINGLE | Role.WEIGHT]
SignedWeight = Annotated[Value, SIGNED | Role.WEIGHT]

WITH_RANGE = ("output", "min_output", "max_output")
NUMBERED = ("output0", "output1", "output2")


def require_bytes(*dtypes: DType | None) -> None:
    for dtype in dtypes:
        if dtype is not None and dtype not in (INT8, UINT8):
            raise MXNetError(f"it takes data of type int8 or uint8, not {dtype}")


def with_bounds(dtype: DType | None) -> list[DType | None]:
    return [dtype, FLOAT32, FLOAT32]


def _same_type(given: Sequence[DType | None]) -> list[DType | None]:
    require_bytes(given[0])
    return with_bounds(given[0])


def quantized_operator(
    name: str,
    like: Operator | None = None,
    *,
    outputs: Sequence[str] | Rule = WITH_RANGE,
    output_types: Rule = _same_type,
    **declared: Any,
) -> Callable[[Callable[..., Any]], Operator]:
    """`operator` for a function whose inputs with `min` or `max` in their names are bounds.

    It has the attributes and the shape rules of the operator that it is `like`.
    """

    def register(function: Callable[..., Any]) -> Operator:
        own = inspect.signature(function, eval_str=True).parameters
        bounds = [each for each in own if {"min", "max"} & set(each.split("_"))]
        if like is not None:
            theirs = inspect.signature(like.function, eval_str=True).parameters.values()
            merged = [p for p in own.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
            merged += [p for p in (*theirs, *own.values()) if p.kind is p.KEYWORD_ONLY]
            vars(function)["__signature__"] = inspect.Signature(merged)
            declared["ignored"] = [each for each in like.ignored if each not in own]
        made = operator(name, outputs=outputs, output_types=output_types, **declared)(function)

        @made.requires
        def _() -> dict[str, Shape]:
            return dict.fromkeys(bounds, (1,))

        if like is not None:
            made.required_shapes += like.required_shapes
            made.suggested_shapes += like.suggested_shapes
        return made

    return register
