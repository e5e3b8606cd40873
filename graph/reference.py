"""The same graph in float64: exact, or with the errors that a sound kernel may make."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet._support.records import Record
from glassnet.graph.dtypes import FLOAT64, DType, Tensor, convert, is_real
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Primitive, Sizer, Type, Value
from glassnet.graph.passes.rewriting import with_bodies
from glassnet.graph.primitives.blocks import BlockMatMul
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.compound import HostCall
from glassnet.graph.primitives.contraction import (
    Convolution,
    MatMul,
    TransposedConvolution,
    WeightGradient,
)
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.indexing import Scatter
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.sequential import CumulativeSum, Sequential
from glassnet.graph.primitives.sources import Constant, Iota, Size
from glassnet.graph.primitives.windows import ReduceWindows

_ERROR = {"bfloat16": 2.0**-6, "float16": 2.0**-9, "float32": 2.0**-17, "float64": 2.0**-46}
"""The relative error that one operation is forgiven: 64 units in the last place, 2 in a half."""
_EXACT = frozenset(
    {
        "negative",
        "abs",
        "maximum",
        "minimum",
        "select",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "nearest_within",
        "remainder",
    }
)
_SUMS = (
    MatMul, BlockMatMul, Convolution, TransposedConvolution, WeightGradient,
    Scatter, Reduce, ReduceWindows, CumulativeSum,
)  # fmt: skip


class Noise(Record):
    """Random errors. Two with one seed and opposite signs err in opposite directions."""

    generator: np.random.Generator
    sign: int

    def like(self, array: Tensor) -> Tensor:
        draws = self.generator.uniform(-0.5, 0.5, array.shape)
        return np.asarray(self.sign * (draws + np.copysign(0.5, draws)))


def interpret_wide(
    graph: Graph, inputs: Sequence[Tensor], size: Sizer, noise: Noise | None = None
) -> list[Tensor]:
    """The graph's outputs if all its real numbers were float64."""
    return interpret(_widened(graph, noise), [_wide_array(each) for each in inputs], size)


def _wide(dtype: DType) -> DType:
    return FLOAT64 if is_real(dtype) else dtype


def _wide_array(array: Tensor) -> Tensor:
    return np.asarray(array, _wide(array.dtype))


def _widened(graph: Graph, noise: Noise | None) -> Graph:
    copies: dict[Value, Value] = {}
    for value in dict.fromkeys((*graph.inputs, *graph.values)):
        primitive = with_bodies(_wide_primitive(value), lambda body: _widened(body, noise))
        if isinstance(primitive, Attention):
            primitive = primitive._replace(body=_widened(primitive.body, noise))
        if noise is not None and _rounds(value):
            primitive = _Erring(primitive, _ERROR[value.dtype.name], noise)
        operands = tuple(copies[each] for each in value.operands)
        copies[value] = Value(primitive, operands, Type(value.shape, _wide(value.dtype)))
    inputs, outputs = (tuple(copies[v] for v in side) for side in (graph.inputs, graph.outputs))
    return Graph(inputs, outputs)


def _wide_primitive(value: Value) -> Primitive:
    match primitive := value.primitive:
        case Cast() | Iota() | Size():
            return primitive._replace(dtype=_wide(value.dtype))
        case MatMul() | Convolution() if primitive.accumulator is not None:
            return primitive._replace(accumulator=_wide(value.dtype))
        case Constant():
            return Constant(
                _wide_array(primitive.array).tobytes(), primitive.shape, _wide(value.dtype)
            )
        case HostCall() | Sequential(chooses=True):
            return _Narrow(primitive, tuple(each.dtype for each in value.operands))
    return primitive


class _Narrow(Primitive, eq=False):
    """`exact` on its own dtypes, which the user's code expects, and which decide what ties."""

    exact: Primitive
    dtypes: tuple[DType, ...]

    def result_type(self, *operands: Value) -> Type:
        return self.exact.result_type(*operands)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Any:
        narrow = list(map(convert, operands, self.dtypes))
        if not isinstance(self.exact, HostCall):
            return self.exact.evaluate(size, *narrow)
        types = tuple(Type(shape, _wide(dtype)) for shape, dtype in self.exact.types)
        return self.exact._replace(types=types).evaluate(size, *narrow)


def _rounds(value: Value) -> bool:
    match value.primitive:
        case _ if not is_real(value.dtype):
            return False
        case Map(function):
            return function not in _EXACT
        case Cast():
            return not np.can_cast(value.operands[0].dtype, value.dtype)
        case Reduce(fold=fold) | ReduceWindows(fold=fold) | Scatter(fold=fold):
            return fold not in _EXACT
    return isinstance(value.primitive, _SUMS)


class _Erring(Primitive, eq=False):
    """`exact`, off by about `error` times what its rounding errors grow with."""

    exact: Primitive
    error: float
    noise: Noise

    def result_type(self, *operands: Value) -> Type:
        return self.exact.result_type(*operands)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        result = np.asarray(self.exact.evaluate(size, *operands))
        scale = result
        if isinstance(self.exact, _SUMS):  # terms may cancel, and their errors do not
            terms = (np.abs(each) if is_real(each.dtype) else each for each in operands)
            scale = self.exact.evaluate(size, *terms)
        if isinstance(self.exact, BlockMatMul):  # whose codes have signs that `abs` does not reach
            largest = np.abs(operands[2]).max(1, initial=0) * self.exact.blocks.middle
            scale = np.abs(operands[0]).sum(-1, keepdims=True) * largest
        scale = np.where(np.isfinite(scale), np.abs(scale), 0)
        if isinstance(self.exact, Convolution) and scale.size:
            scale += scale.mean()  # Winograd's transforms spread errors to neighbouring pixels
        return np.asarray(result + self.error * scale * self.noise.like(result))
