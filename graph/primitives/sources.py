"""Primitives without operands: inputs, constants, positions and sizes."""

from __future__ import annotations

import functools
import math

import numpy as np
import numpy.typing as npt

from glassnet.graph.dims import Dim, Expr
from glassnet.graph.dtypes import INT64, DType, Tensor, convert
from glassnet.graph.ir import Primitive, Sizer, Type, Value


class Input(Primitive, eq=False):
    """A value given from outside the graph."""

    name: str
    type: Type

    def result_type(self, *operands: Value) -> Type:
        return self.type

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        raise LookupError(f"{self.name} is not among the graph's inputs")


class Constant(Primitive):
    """Literal data. It is held as bytes, so equal constants merge, and -0.0 is not 0.0."""

    data: bytes
    shape: tuple[int, ...]
    dtype: DType

    @property
    def array(self) -> Tensor:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)

    def result_type(self, *operands: Value) -> Type:
        return Type(self.shape, self.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return self.array


class Iota(Primitive):
    """The numbers `0, 1, ..., length - 1`."""

    length: Dim
    dtype: DType

    def result_type(self, *operands: Value) -> Type:
        return Type((self.length,), self.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return convert(np.arange(size(self.length)), self.dtype)


class Size(Primitive):
    """The run-time value of a dimension, as a scalar."""

    dim: Dim
    dtype: DType

    def result_type(self, *operands: Value) -> Type:
        return Type((), self.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return convert(np.array(size(self.dim)), self.dtype)


def placeholder(name: str, type: Type) -> Value:
    return Input(name, type)()


def constant(data: npt.ArrayLike, dtype: DType) -> Value:
    array = convert(np.asarray(data), dtype)
    return Constant(array.tobytes(), array.shape, dtype)()


def scalar(number: float | Dim, dtype: DType) -> Value:
    """A number or a dimension as a value of rank 0."""
    if isinstance(number, Expr):
        return Size(number, dtype)()
    return _number(number, math.copysign(1, number), dtype)()


@functools.lru_cache(maxsize=1024, typed=True)
def _number(number: float, sign: float, dtype: DType) -> Primitive:
    """The sign tells -0.0 from 0.0, which are equal as keys."""
    return constant(number, dtype).primitive


def iota(length: Dim, dtype: DType = INT64) -> Value:
    return Iota(length, dtype)()
