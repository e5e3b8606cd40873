"""Walks and names the values of a primitive graph."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glassnet.graph.dims import Expr
from glassnet.graph.ir import Graph, Sizer, Value
from glassnet.graph.network.nodes import Node
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.compound import HostCall
from glassnet.graph.primitives.contraction import (
    MatMul,
)
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.sources import Constant, Input
from glassnet.runtime.watching.workload import parts

_TOLD_ELSEWHERE = ("function", "name", "type", "types", "shape", "dtype", "data", "tuning")
_MOST_LITERALS = 4


class Nesting(NamedTuple):
    """A graph, or the body of a loop or a branch."""

    graph: Graph
    inside: tuple[str, ...] = ()
    repeats: int = 1
    owner: Value | None = None
    """The loop or the branch. Its last operands are the graph's inputs."""

    @property
    def arguments(self) -> dict[Value, Value]:
        operands = self.owner.operands if self.owner is not None else ()
        return dict(zip(reversed(self.graph.inputs), reversed(operands)))

    def bodies(self, value: Value, size: Sizer) -> list[Nesting]:
        name = value.origin.name if value.origin else ""
        match value.primitive:
            case Scan(body=body, length=length):
                inside = (*self.inside, f"loop of {name}")
                return [Nesting(body, inside, self.repeats * size(length), value)]
            case Branch(then=then, otherwise=otherwise):
                arms = {f"then of {name}": then, f"else of {name}": otherwise}
                return [
                    Nesting(g, (*self.inside, arm), self.repeats, value) for arm, g in arms.items()
                ]
        return []


def walk(scope: Nesting, size: Sizer) -> Iterator[tuple[Value, Nesting]]:
    """The values at every depth. A body's come before the loop or branch that owns it."""
    for value in scope.graph.values:
        for body in scope.bodies(value, size):
            yield from walk(body, size)
        yield value, scope


def origins(values: Iterable[Value]) -> list[Node]:
    """The user's operators that `values` come from."""
    return list(dict.fromkeys(value.origin for value in parts(values) if value.origin is not None))


def input_name(value: Value) -> str:
    return value.primitive.name if isinstance(value.primitive, Input) else ""


def in_words(camel_case: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", camel_case).lower()


def kind(value: Value) -> str:
    match value.primitive:
        case Map(function=function):
            return function
        case MatMul():
            return "matmul"
    return in_words(type(value.primitive).__name__).replace(" ", "_")


def attributes(value: Value, size: Sizer) -> dict[str, str]:
    """The static parameters of a primitive, with the sizes of the moment."""

    def show(item: object) -> str:
        if isinstance(item, Expr):
            return str(size(item))
        if not isinstance(item, tuple):
            return str(item)
        keys = [f"{key}=" for key in getattr(item, "_fields", ())] or [""] * len(item)
        return f"({', '.join(key + show(each) for key, each in zip(keys, item))})"

    primitive = value.primitive
    if isinstance(primitive, Constant):
        numbers = np.frombuffer(primitive.data, primitive.dtype)
        rest = ", ..." * (len(numbers) > _MOST_LITERALS)
        return {"value": ", ".join(map(str, numbers[:_MOST_LITERALS])) + rest}
    if isinstance(primitive, (HostCall, Attention)):
        return {}
    return {
        key: show(item)
        for key, item in primitive._asdict().items()
        if key not in _TOLD_ELSEWHERE and not isinstance(item, Graph)
    }
