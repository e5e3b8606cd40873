"""Primitives with several results, and two simple ones: the host call and the custom gradient."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, Tensor, widened
from glassnet.graph.ir import Primitive, Sizer, Type, Value
from glassnet.graph.primitives.views import full

NO_GRADIENT = "this operator has no gradient; BlockGrad stops one from reaching it"

Gradients = Sequence["Value | None"]
"""None stands for a gradient that is zero, or that nobody asked for."""


class Compound(Primitive):
    """A primitive with several results. Its own value is only a handle for `Result`."""

    @abstractmethod
    def result_types(self, *operands: Value) -> Sequence[Type]: ...

    @abstractmethod
    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
        """The gradients of the `wanted` operands, from those of the results."""

    def result_type(self, *operands: Value) -> Type:
        return Type((), BOOL)

    def results(self, *operands: Value) -> list[Value]:
        return results_of(self(*operands))


class Result(Primitive):
    index: int

    def result_type(self, *operands: Value) -> Type:
        (handle,) = operands
        assert isinstance(handle.primitive, Compound)
        return handle.primitive.result_types(*handle.operands)[self.index]

    def evaluate(self, size: Sizer, *operands: Sequence[Tensor]) -> Tensor:
        return operands[0][self.index]


def results_of(handle: Value) -> list[Value]:
    assert isinstance(handle.primitive, Compound)
    types = handle.primitive.result_types(*handle.operands)
    return [Value(Result(index), (handle,), type) for index, type in enumerate(types)]


def or_zeros(gradient: Value | None, value: Value) -> Value:
    return full(value.shape, 0, widened(value.dtype)) if gradient is None else gradient


class HostCall(Compound, eq=False):
    """Calls a function from NumPy arrays, which it must not change or keep, to NumPy arrays."""

    function: Callable[..., Sequence[Any]]
    types: tuple[Type, ...]

    @property
    def name(self) -> str:
        function = getattr(self.function, "func", self.function)  # it may be a `partial`
        return str(getattr(function, "__name__", type(function).__name__)).strip("_")

    def result_types(self, *operands: Value) -> Sequence[Type]:
        return self.types

    def evaluate(self, size: Sizer, *operands: Tensor) -> list[Tensor]:
        return [
            np.asarray(result, type.dtype).reshape([size(dim) for dim in type.shape])
            for result, type in zip(self.function(*operands), self.types, strict=True)
        ]

    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
        raise MXNetError(NO_GRADIENT)


def host_call(
    function: Callable[..., Sequence[Any]], operands: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    return HostCall(function, tuple(types)).results(*operands)


GradientRule = Callable[..., Gradients]


class CustomGradient(Compound):
    """Its results are its first `count` operands, and `rule` gives the others' gradients."""

    rule: GradientRule
    count: int
    is_loss: bool

    def result_types(self, *operands: Value) -> Sequence[Type]:
        return [operand.type for operand in operands[: self.count]]

    def evaluate(self, size: Sizer, *operands: Tensor) -> Sequence[Tensor]:
        return operands[: self.count]

    def derivatives(self, handle: Value, gradients: Gradients, wanted: Sequence[bool]) -> Gradients:
        results, inputs = results_of(handle), handle.operands[self.count :]
        found = self.rule(*map(or_zeros, gradients, results), *results, *inputs)
        return [*[None] * self.count, *found, *[None] * (len(inputs) - len(found))]


def with_gradients(
    results: Sequence[Value], inputs: Sequence[Value], rule: GradientRule, is_loss: bool = False
) -> list[Value]:
    """`results`, whose gradients reach only `inputs`, by `rule(*gradients, *results, *inputs)`.

    The rule returns the gradients of the first few inputs. It must get every value that it uses as
    an argument, because loops copy the graphs that they run. The rule of a loss applies even where
    no gradient arrives.
    """
    return CustomGradient(rule, len(results), is_loss).results(*results, *inputs)


def with_gradient(
    result: Value, inputs: Sequence[Value], rule: GradientRule, is_loss: bool = False
) -> Value:
    """`with_gradients` for one result: the rule is `rule(gradient, result, *inputs)`."""
    return with_gradients([result], inputs, rule, is_loss)[0]


def pass_through(gradient: Value, result: Value, source: Value) -> Gradients:
    """The rule of a result that stands in for its one input."""
    return [gradient]


def _no_gradients(*_: Value) -> Gradients:
    return ()


def stop_gradient(data: Value) -> Value:
    return with_gradient(data, [], _no_gradients)
