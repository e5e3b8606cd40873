"""The primitive graph: typed values, each computed by one primitive from earlier values."""

from __future__ import annotations

import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from glassnet._support.records import Record
from glassnet.graph import dims
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType

if TYPE_CHECKING:
    # The primitives are built on the classes here, so their package sets this when it is loaded.
    from glassnet.graph import primitives as p
    from glassnet.graph.network.nodes import Node

Sizer: TypeAlias = Callable[[Dim], int]
Axes: TypeAlias = int | Sequence[int] | None
Operand: TypeAlias = "Value | float | Dim"

tracing: ContextVar[Node | None] = ContextVar("tracing", default=None)
"""The operator node to which new values are attributed."""

_serials = itertools.count()
by_age = operator.attrgetter("serial")
"""The sorting key that puts values in the order in which they were made."""


class attributed_to:  # not a generator, which would cost more than many of the steps it encloses
    """The context in which new values come from `node`."""

    def __init__(self, node: Node | None) -> None:
        self._node = node

    def __enter__(self) -> None:
        self._token = tracing.set(self._node)

    def __exit__(self, *error: object) -> None:
        tracing.reset(self._token)


class Type(NamedTuple):
    shape: Shape
    dtype: DType


class Patch(NamedTuple):
    """A gradient that is zero outside one range of one axis."""

    axis: int
    start: Dim
    gradient: Value


class Primitive(Record):  # no ABC: passes ask `isinstance` so often that its slow path would show
    """An operation with its static parameters. Equal primitives compute equal results.

    Beside its three rules it has traits, which passes ask for in place of testing its class.
    """

    has_epilogue: ClassVar[bool] = False
    """Whether its template can go on to do elementwise work on each result."""
    is_product: ClassVar[bool] = False
    """Whether it is a sum of products of its two operands, and so costly to repeat."""
    may_restart: ClassVar[bool] = False
    """Whether a fast algorithm may give up halfway, so that the epilogue runs twice."""

    @abstractmethod
    def result_type(self, *operands: Value) -> Type:
        """The shape rule. Raises `MXNetError` for operands that do not fit."""

    @abstractmethod
    def evaluate(self, size: Sizer, *operands: Any) -> Any:
        """The meaning, in NumPy. `size` gives the current value of a dimension."""

    def derivative(self, result: Value, gradient: Value, position: int) -> Value | Patch | None:
        """What the gradient of `result` contributes to that of one operand. None is zero."""
        raise NotImplementedError(self)

    def flops(self, result: Value) -> Dim:
        """The operations in its definition, where a multiply-add is two. A body's do not count."""
        return 0

    def layout(self, ndim: int) -> Sequence[int] | None:
        """The order of axes, outermost first, in which its template writes, if it has one."""
        return None

    def slides(self, result: Value) -> bool:
        """Whether it folds a window at each position, and mixes no channels."""
        return False

    def algorithm(self, result: Value) -> str:
        """What profilers call the plain way to compute it, if that has a name of its own."""
        return ""

    def __call__(self, *operands: Value) -> Value:
        return Value(self, operands, self.result_type(*operands))


class Value:
    """A tensor in a primitive graph.

    The operators follow NumPy, broadcasting included. `==` is identity: see `primitives.equal`.
    """

    __slots__ = ("dtype", "ndim", "operands", "origin", "primitive", "serial", "shape", "type")
    __array_ufunc__ = None  # so that `numpy_scalar * value` reaches `__rmul__`

    def __init__(self, primitive: Primitive, operands: tuple[Value, ...], type: Type) -> None:
        self.primitive, self.operands = primitive, operands
        self.shape, self.dtype = self.type = type
        self.ndim = len(self.shape)
        self.origin = tracing.get()
        self.serial = next(_serials)

    def __repr__(self) -> str:
        return f"%{self.serial}: {self.dtype}{list(self.shape)}"

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    def with_operands(
        self, operands: tuple[Value, ...], primitive: Primitive | None = None
    ) -> Value:
        """A value of the same type and origin, computed from other operands."""
        copy = Value(primitive or self.primitive, operands, self.type)
        copy.origin = self.origin
        return copy

    def mark(self) -> Value:
        """The same numbers as a value of their own, whose gradient can be told apart."""
        return Value(p.views.reshaping(self.shape), (self,), self.type)

    def __add__(self, other: Operand) -> Value:
        return p.apply("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return p.apply("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return p.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return p.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return p.apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return p.apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return p.apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return p.apply("divide", other, self)

    def __pow__(self, other: Operand) -> Value:
        return p.apply("power", self, other)

    def __neg__(self) -> Value:
        return p.apply("negative", self)

    def __abs__(self) -> Value:
        return p.apply("abs", self)

    def __lt__(self, other: Operand) -> Value:
        return p.apply("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return p.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return p.apply("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return p.apply("less_equal", other, self)

    def __and__(self, other: Operand) -> Value:
        return p.apply("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return p.apply("or", self, other)

    def __invert__(self) -> Value:
        return p.apply("equal", self, False)

    def __matmul__(self, other: Value) -> Value:
        return p.matmul(self, other)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; use primitives.where")

    def astype(self, dtype: DType) -> Value:
        return p.cast(self, dtype)

    def reshape(self, *shape: Dim) -> Value:
        return p.reshape(self, shape)

    def transpose(self, *axes: int) -> Value:
        return p.transpose(self, axes)

    def sum(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return p.reduce("add", self, axes, keepdims)

    def max(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return p.reduce("maximum", self, axes, keepdims)

    def min(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return p.reduce("minimum", self, axes, keepdims)

    def mean(self, axes: Axes = None, keepdims: bool = False) -> Value:
        return p.mean(self, axes, keepdims)


class Graph(Record, eq=False):
    """The values that lead from `inputs` to `outputs`."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    taps: frozenset[int] = frozenset()
    """The positions of the outputs that only a monitor reads, for as long as passes run."""
    forward_outputs: int | None = None
    """In a training step, so many of the first outputs are those of the forward pass."""

    def rebuilt(self, copies: Mapping[Value, Value]) -> Graph:
        """This graph with the copy of each output in its place."""
        return self._replace(outputs=tuple(copies[value] for value in self.outputs))

    @cached_property
    def values(self) -> list[Value]:
        """Everything that the outputs depend on, in the order in which it was traced."""
        return ancestors(self.outputs)


class OlderThan(Record):
    """The set of all values that were made before the one with this serial number."""

    serial: int

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and value.serial < self.serial


def ancestors(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """`roots` and all that they depend on, operands first. The walk stops short of `known`."""
    found = {root for root in roots if root not in known}
    waiting = list(found)
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found and operand not in known:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=by_age)
