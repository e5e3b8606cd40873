"""Primitives that a pass puts in the place of several, and that mean what those do."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import DType, Tensor
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Primitive, Sizer, Type, Value


class Attention(Primitive, eq=False):
    """`f(queries @ keys) @ values`, where `f` works on each row by itself, as a softmax does.

    The operands are `(..., M, D)`, `(..., D, N)` and `(..., N, E)` with equal leading axes, and
    then what else `f` reads, such as a mask. They are the inputs of `body`, which spells it out.
    """

    body: Graph
    scores: Value
    """The first product in `body`, with the leading axes."""
    steps: Sequence[Value]
    """Those of `f`, of which the last is its result."""
    factors: DType
    """What both products round their factors to. The first three operands may come in it."""

    def result_type(self, *operands: Value) -> Type:
        return self.body.outputs[0].type

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        wide = [x.astype(like.dtype, copy=False) for x, like in zip(operands, self.body.inputs)]
        return interpret(self.body, wide, size)[0]

    def flops(self, result: Value) -> Dim:
        return dims.total(each.primitive.flops(each) for each in self.body.values)

    def algorithm(self, result: Value) -> str:
        return "attention"


class Inside(Primitive):
    """A value between the products of its operand, an `Attention`: the scores, or else a step.

    Only its statistics can be had, which that kernel tallies. So only a tap is ever one.
    """

    number: int

    def of(self, attention: Value) -> Value:
        assert isinstance(attention.primitive, Attention)
        return [attention.primitive.scores, *attention.primitive.steps][self.number]

    def result_type(self, *operands: Value) -> Type:
        return self.of(*operands).type

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        raise NotImplementedError("the result of an attention does not tell what was inside it")
