"""Gives each primitive that the expansions leave its ONNX nodes, or its array if that is known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet._onnx.exporting.dimensions import Dimensions
from glassnet._onnx.exporting.draft import DraftGraph, OnnxCall, Port, Wire, integers
from glassnet.graph import ir, sizes
from glassnet.graph.dims import Dim, Expr, Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.compound import Compound, Result
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.sources import Constant, Iota, Size
from glassnet.graph.primitives.views import Broadcast, Concatenate, Reshape, Slice, Transpose

FUNCTIONS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow",
    "negative": "Neg", "maximum": "Max", "minimum": "Min", "select": "Where",
    "less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "and": "And", "or": "Or",
    "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan",
    "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh",
    **{name: name.title() for name in ("abs", "sqrt", "exp", "log", "erf", "floor", "ceil")},
    "rint": "Round",
    **{name: name.title() for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}  # fmt: skip
_FOLDS = {
    "add": "ReduceSum",
    "multiply": "ReduceProd",
    "maximum": "ReduceMax",
    "minimum": "ReduceMin",
}

_END = 2**63 - 1
_SMALL_BYTES = 4096
"""A known array is stored if it is no larger than this, or than what it is computed from."""


class Translation:
    """The wires of one graph's values. It adds their steps to `scope`."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Wire], scope: DraftGraph, dimensions: Dimensions
    ) -> None:
        self._scope, self._dimensions = scope, dimensions
        self._add, self._vector = scope.add, dimensions.vector
        self._results: dict[Value, list[Wire]] = {}
        self.wires = dict(zip(graph.inputs, inputs, strict=True))
        for value in graph.values:
            with ir.attributed_to(value.origin):
                if isinstance(value.primitive, Compound):
                    self._results[value] = self._compound(value)
                elif isinstance(value.primitive, Result):
                    self.wires[value] = self._results[value.operands[0]][value.primitive.index]
                elif value not in self.wires:
                    self.wires[value] = self._known(value) or self._computed(value)

    def _known(self, value: Value) -> Wire | None:
        """The array of a value that depends only on weights and constants."""
        if isinstance(value.primitive, Constant):
            return Wire(array=value.primitive.array)
        operands = [self.wires[operand] for operand in value.operands]
        arrays = [wire.array for wire in operands if wire.array is not None]
        try:
            shape = list(map(self._number, value.shape))
            if 0 in shape:
                return Wire(array=np.empty(shape, value.dtype))
            room = max(sum(array.nbytes for array in arrays), _SMALL_BYTES)
            if len(arrays) < len(operands) or math.prod(shape) * value.dtype.itemsize > room:
                return None
            with np.errstate(all="ignore"):
                return Wire(array=np.asarray(value.primitive.evaluate(self._number, *arrays)))
        except sizes.Undecided:
            return None

    def _number(self, dim: Dim) -> int:
        (size,) = self._dimensions.resolved([dim])
        if isinstance(size, Expr):
            raise sizes.Undecided
        return size

    def _computed(self, value: Value) -> Wire:
        add, operands = self._add, [self.wires[operand] for operand in value.operands]
        match value.primitive:
            case Map(function):
                return self._elementwise(FUNCTIONS[function], value)
            case Cast(dtype):
                return add("Cast", *operands, to=dtype)
            case Reduce(fold, axes):
                return add(_FOLDS[fold], *operands, integers(*axes))
            case Reshape(shape):
                return self._reshaped(operands[0], value.operands[0].shape, shape)
            case Transpose(axes):
                return add("Transpose", *operands, perm=axes)
            case Broadcast(shape):
                return add("Expand", *operands, self._vector(*shape))
            case Slice() as part:
                return self._sliced(operands[0], value.operands[0].shape[part.axis], part)
            case Concatenate(axis):
                return add("Concat", *operands, axis=axis)
            case Size(dim, dtype):
                size = self._scalar(dim)
                return size if dtype == INT64 else add("Cast", size, to=dtype)
            case Iota(length, dtype):
                numbers = add("Range", *map(self._scalar, (0, length, 1)))
                return numbers if dtype == INT64 else add("Cast", numbers, to=dtype)
        raise AssertionError(f"{value.primitive} should have been expanded or refused")

    def _scalar(self, dim: Dim) -> Wire:
        vector = self._vector(dim)
        return (
            self._add("Squeeze", vector)
            if vector.array is None
            else Wire(array=vector.array[0, ...])
        )

    def _elementwise(self, op_type: str, value: Value) -> Wire:
        """ONNX broadcasts operands itself, so they need not be repeated first."""
        sources = list(map(_before_repeating, value.operands))
        result = self._add(op_type, *(self.wires[source] for source in sources))
        shapes = [source.shape[::-1] for source in sources]
        joint = ({*along} for along in itertools.zip_longest(*shapes, fillvalue=1))
        is_whole = [found != {1} for found in joint] == [dim != 1 for dim in value.shape[::-1]]
        return result if is_whole else self._add("Expand", result, self._vector(*value.shape))

    def _reshaped(self, data: Wire, before: Shape, after: Shape) -> Wire:
        """Runtimes optimise best around a literal shape: 0 keeps a size, and -1 takes the rest."""
        before, after = map(self._dimensions.resolved, (before, after))
        if before == after:
            return data
        for op_type, longer, shorter in ("Unsqueeze", after, before), ("Squeeze", before, after):
            if axes := _extra_ones(longer, shorter):
                return self._add(op_type, data, integers(*axes))
        literal = [
            dim if isinstance(dim, int) else 0 if before[axis : axis + 1] == (dim,) else -1
            for axis, dim in enumerate(after)
        ]
        if literal.count(-1) <= 1 and 0 not in map(sizes.current().hint, after):
            return self._add("Reshape", data, integers(*literal))
        return self._add("Reshape", data, self._vector(*after), allowzero=1)

    def _sliced(self, data: Wire, size: Dim, part: Slice) -> Wire:
        size, start, length = self._dimensions.resolved((size, part.start, part.length))
        axis, step = integers(part.axis), abs(part.step)
        if part.step < 0:
            start -= (length - 1) * step

        def position(index: Dim) -> Wire:
            """Counted from the end, if that makes it a constant."""
            beyond = index - size
            if isinstance(index, Expr) and isinstance(beyond, int):
                return integers(beyond if beyond < 0 else _END)
            return self._vector(index)

        if (start, length, step) != (0, size, 1):
            bounds = map(position, (start, start + length * step))
            data = self._add("Slice", data, *bounds, axis, integers(step))
        if part.step < 0:
            data = self._add("Slice", data, integers(-1), integers(-_END), axis, integers(-1))
        return data

    def _compound(self, handle: Value) -> list[Wire]:
        add_all, operands = self._scope.add_all, [self.wires[each] for each in handle.operands]
        match handle.primitive:
            case OnnxCall(op_type, template, attributes, types):
                rest = iter(operands)
                inputs = (
                    next(rest) if each is ... else None if each is None else self._vector(*each)
                    for each in template
                )
                return add_all(op_type, len(types), *inputs, **dict(attributes))
            case Scan(body, states, sequences):
                own, captured = operands[: states + sequences], operands[states + sequences :]
                form: dict[str, Any] = {
                    "body": self._body(body, captured),
                    "num_scan_inputs": sequences,
                }
                return add_all("Scan", len(body.outputs), *own, **form)
            case Branch(then, otherwise):
                condition, *captured = operands
                first, second = self._body(then, captured), self._body(otherwise, captured)
                return add_all(
                    "If", len(then.outputs), condition, then_branch=first, else_branch=second
                )
        raise AssertionError(f"{handle.primitive} should have been expanded or refused")

    def _body(self, graph: Graph, captured: Sequence[Wire]) -> DraftGraph:
        """A scope that reads the graph's last inputs, the `captured` ones, from outside."""

        def port(wire: Wire, value: Value) -> Port:
            return Port(wire, value.dtype, self._dimensions.described(value.shape))

        scope = DraftGraph(
            [port(Wire(), value) for value in graph.inputs[: len(graph.inputs) - len(captured)]]
        )
        inputs = [*(each.wire for each in scope.inputs), *captured]
        wires = Translation(graph, inputs, scope, self._dimensions).wires
        # A body's outputs must be its own, and must differ.
        scope.outputs += (port(scope.add("Identity", wires[each]), each) for each in graph.outputs)
        return scope


def _before_repeating(value: Value) -> Value:
    """`value` without the views that broadcasting implies: repeats, and new leading axes."""
    while isinstance(value.primitive, (Broadcast, Reshape)):
        (source,) = value.operands
        extended = (1,) * (value.ndim - source.ndim) + source.shape
        if isinstance(value.primitive, Reshape) and value.shape != extended:
            break
        value = source
    return value


def _extra_ones(longer: Shape, shorter: Shape) -> list[int]:
    """The axes of size 1 without which `longer` is `shorter`. Empty if there are no such."""
    extra: list[int] = []
    for axis, dim in enumerate(longer):
        if shorter[axis - len(extra) :][:1] != (dim,):
            extra.append(axis)
    fits = len(longer) - len(extra) == len(shorter) and all(longer[axis] == 1 for axis in extra)
    return extra if fits else []
