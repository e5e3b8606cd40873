"""The loop IR: structured loops and branches around operations on explicit vectors.

The builder keeps the code tidy as it is written. A pure operation is placed in the outermost block
in which its operands exist, and is never made twice, so templates can spell an address out where
they use it. That also means that a pure operation may run when its user does not: none can trap.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, Union

import numpy as np

from glassnet.graph.dtypes import BOOL, INT64, DType, is_integer

Operand: TypeAlias = Union["Reg", float]


class Kind(NamedTuple):
    """The type of a register: a scalar, a vector of `lanes`, or a pointer to such scalars."""

    dtype: DType
    lanes: int = 1
    pointer: bool = False


INDEX = Kind(INT64)


@dataclass(eq=False)
class Block:
    depth: int
    statements: list[Reg | Loop | Branch] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    """`for index in range(start, stop, step)`; without an index, a loop until a `leave`."""

    body: Block
    index: Reg | None = None
    bounds: tuple[Reg, ...] = ()


@dataclass(eq=False)
class Branch:
    condition: Reg
    then: Block
    otherwise: Block | None = None


@dataclass(eq=False, slots=True)
class Reg:
    """An operation and its result. Arithmetic on registers appends to their function."""

    builder: Builder
    block: Block
    op: str
    kind: Kind
    operands: tuple[Reg, ...] = ()
    detail: Any = None

    @property
    def dtype(self) -> DType:
        return self.kind.dtype

    @property
    def lanes(self) -> int:
        return self.kind.lanes

    @property
    def literal(self) -> Any:
        """The value of a constant, and None for anything else."""
        return _decoded(self.detail, self.kind.dtype) if self.op == "constant" else None

    def __add__(self, other: Operand) -> Reg:
        if self.kind.pointer:
            return self.builder.offset(self, other)
        return self.builder.apply("add", self, other)

    def __radd__(self, other: Operand) -> Reg:
        return self.builder.apply("add", other, self)

    def __sub__(self, other: Operand) -> Reg:
        return self.builder.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Reg:
        return self.builder.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Reg:
        return self.builder.apply("multiply", self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Reg:
        return self.builder.apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Reg:
        return self.builder.apply("divide", other, self)

    def __floordiv__(self, other: Operand) -> Reg:
        """Division of sizes, which are never negative. A zero divisor counts as one."""
        return self.builder.apply("divide_sizes", self, self.builder.larger(other, 1))

    def __mod__(self, other: Operand) -> Reg:
        return self - self // other * other

    def __neg__(self) -> Reg:
        return self.builder.apply("negative", self)

    def __and__(self, other: Operand) -> Reg:
        return self.builder.apply("and", self, other)

    def __or__(self, other: Operand) -> Reg:
        return self.builder.apply("or", self, other)

    def __xor__(self, other: Operand) -> Reg:
        return self.builder.apply("xor", self, other)

    def __invert__(self) -> Reg:
        return self ^ (True if self.dtype == BOOL else -1)

    def __lshift__(self, other: Operand) -> Reg:
        return self.builder.apply("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Reg:
        """Shifts zeros in."""
        return self.builder.apply("shift_right", self, other)

    def __lt__(self, other: Operand) -> Reg:
        return self.builder.apply("less", self, other)

    def __le__(self, other: Operand) -> Reg:
        return self.builder.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Reg:
        return self.builder.apply("less", other, self)

    def __ge__(self, other: Operand) -> Reg:
        return self.builder.apply("less_equal", other, self)

    def equals(self, other: Operand) -> Reg:
        return self.builder.apply("equal", self, other)

    def differs(self, other: Operand) -> Reg:
        return self.builder.apply("not_equal", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a register has no truth value; use Builder.when")


class Variable:
    """A mutable scalar or vector."""

    def __init__(self, builder: Builder, initial: Reg) -> None:
        self._builder, self._kind = builder, initial.kind
        self._cell = builder.effect("variable", initial.kind, block=builder.body)
        self.set(initial)

    def get(self) -> Reg:
        return self._builder.effect("get", self._kind, self._cell)

    def set(self, value: Operand) -> None:
        value = self._builder.splat(self._builder.lift(value, self._kind.dtype), self._kind.lanes)
        self._builder.effect("set", self._kind, self._cell, value)


PREDICATES = frozenset({"less", "less_equal", "equal", "not_equal", "below"})
_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide_sizes": operator.floordiv,
    "integer_maximum": max,
    "integer_minimum": min,
}
_RIGHT_IDENTITY = {"add": 0, "subtract": 0, "multiply": 1, "divide_sizes": 1}


class Builder:
    """Builds one function. Every parameter, and the result, is an int64."""

    def __init__(self, parameters: int) -> None:
        self.body = Block(0)
        self.parameters = [
            Reg(self, self.body, "parameter", INDEX, detail=index) for index in range(parameters)
        ]
        self._open = [self.body]
        self._made: dict[Hashable, Reg] = {}
        self._cached: dict[Reg, Variable] = {}

    # Operations

    def pure(self, op: str, kind: Kind, *operands: Reg, detail: Hashable = None) -> Reg:
        key = op, kind, operands, detail
        if (made := self._made.get(key)) is None:
            block = self.body
            for operand in operands:
                if operand.block.depth > block.depth:
                    block = operand.block
            made = self._made[key] = Reg(self, block, op, kind, operands, detail)
            block.statements.append(made)
        return made

    def effect(
        self, op: str, kind: Kind, *operands: Reg, detail: Any = None, block: Block | None = None
    ) -> Reg:
        """An operation that happens exactly where it is written."""
        result = Reg(self, block or self._open[-1], op, kind, operands, detail)
        result.block.statements.append(result)
        return result

    def constant(self, value: float, dtype: DType = INT64, lanes: int = 1) -> Reg:
        if is_integer(dtype):
            data = (int(value) % 256**dtype.itemsize).to_bytes(dtype.itemsize, sys.byteorder)
        else:
            data = np.array(value).astype(dtype).tobytes()
        return self.pure("constant", Kind(dtype, lanes), detail=data)

    def lift(self, value: Operand, dtype: DType = INT64) -> Reg:
        return value if isinstance(value, Reg) else self.constant(value, dtype)

    def apply(self, op: str, *operands: Operand) -> Reg:
        """An operation on each lane. Numbers take the registers' dtype, and scalars spread."""
        regs = self._alike(operands)
        if regs[0].kind == INDEX and op in _FOLDED:
            left, right = (each.literal for each in regs)
            if left is not None and right is not None:
                return self.constant(_FOLDED[op](left, right))
            if op == "multiply" and 0 in (left, right):
                return self.constant(0)
            if op in _RIGHT_IDENTITY and right == _RIGHT_IDENTITY[op]:
                return regs[0]
            if op in ("add", "multiply") and left == _RIGHT_IDENTITY[op]:
                return regs[1]
        kind = Kind(BOOL, regs[0].lanes) if op in PREDICATES else regs[0].kind
        return self.pure(op, kind, *regs)

    def select(self, condition: Reg, if_true: Operand, if_false: Operand) -> Reg:
        choices = self._alike([if_true, if_false], condition.lanes)
        return self.pure("select", choices[0].kind, condition, *choices)

    def larger(self, left: Operand, right: Operand) -> Reg:
        return self.apply("integer_maximum", left, right)

    def smaller(self, left: Operand, right: Operand) -> Reg:
        return self.apply("integer_minimum", left, right)

    def _alike(self, operands: Sequence[Operand], lanes: int = 1) -> list[Reg]:
        regs = [each for each in operands if isinstance(each, Reg)]
        if len(regs) == len(operands) == 2 and regs[0].kind.lanes == regs[1].kind.lanes >= lanes:
            return regs
        dtype = regs[0].dtype if regs else INT64
        lanes = max([lanes, *(each.lanes for each in regs)])
        return [self.splat(self.lift(each, dtype), lanes) for each in operands]

    def convert(self, value: Reg, dtype: DType) -> Reg:
        """The machine's own conversion, which for floats is undefined outside the new range."""
        return (
            value if value.dtype == dtype else self.pure("convert", Kind(dtype, value.lanes), value)
        )

    def reinterpret(self, value: Reg, dtype: DType) -> Reg:
        """The same bits, in as many lanes as they fill."""
        lanes = value.lanes * value.dtype.itemsize // dtype.itemsize
        return self.pure("reinterpret", Kind(dtype, lanes), value)

    def library(self, name: str, kind: Kind, *operands: Reg) -> Reg:
        """A pure function of the C library's, or an instruction that goes by a name."""
        return self.pure("library", kind, *operands, detail=name)

    # Vectors

    def splat(self, value: Reg, lanes: int) -> Reg:
        if value.lanes == lanes:
            return value
        assert value.lanes == 1
        if value.op == "constant":
            return self.pure("constant", Kind(value.dtype, lanes), detail=value.detail)
        return self.pure("splat", Kind(value.dtype, lanes), value)

    def lane_numbers(self, lanes: int, dtype: DType = INT64) -> Reg:
        return (
            self.pure("lane_numbers", Kind(dtype, lanes)) if lanes > 1 else self.constant(0, dtype)
        )

    def shuffle(self, first: Reg, second: Reg, picks: Sequence[int]) -> Reg:
        """Some lanes of `first` followed by `second`. A single pick, of `first`, is a scalar."""
        if first.lanes == len(picks) == 1:
            return first
        return self.pure(
            "shuffle", Kind(first.dtype, len(picks)), first, second, detail=tuple(picks)
        )

    def vector(self, scalars: Sequence[Reg]) -> Reg:
        if len(scalars) == 1:
            return scalars[0]
        return self.pure("vector", Kind(scalars[0].dtype, len(scalars)), *scalars)

    # Memory

    def pointer(self, address: Reg, dtype: DType) -> Reg:
        return self.pure("pointer", Kind(dtype, pointer=True), address)

    def address(self, pointer: Reg) -> Reg:
        return self.pure("address", INDEX, pointer)

    def offset(self, pointer: Reg, elements: Operand) -> Reg:
        """A pointer further on. With a vector of offsets, loads gather and stores scatter."""
        count = self.lift(elements)
        if count.literal == 0:
            return pointer
        kind = Kind(pointer.dtype, max(pointer.lanes, count.lanes), pointer=True)
        return self.pure("offset", kind, pointer, count)

    def stack(self, dtype: DType, count: int) -> Reg:
        """Room for `count` elements on this thread's stack, starting on a cache line."""
        return self.effect("stack", Kind(dtype, pointer=True), detail=count, block=self.body)

    def variable(self, initial: Operand) -> Variable:
        return Variable(self, self.lift(initial))

    def cached(self, pointer: Reg) -> Variable:
        """The one variable that starts the function with the value at `pointer`."""
        if pointer not in self._cached:
            with self._inside(self.body):
                self._cached[pointer] = self.variable(self.load(pointer))
        return self._cached[pointer]

    def load(self, pointer: Reg, lanes: int = 1, mask: Reg | None = None) -> Reg:
        """Lanes outside `mask` are not read, and come as zero."""
        masks = () if mask is None else (mask,)
        return self.effect("load", Kind(pointer.dtype, lanes), pointer, *masks)

    def load_invariant(self, pointer: Reg) -> Reg:
        """Load a scalar that always exists and that nothing changes while the function runs."""
        return self.pure("load", Kind(pointer.dtype), pointer)

    def store(self, pointer: Reg, value: Operand, mask: Reg | None = None) -> None:
        value = self.lift(value, pointer.dtype)
        self.effect("store", value.kind, pointer, value, *(() if mask is None else (mask,)))

    def prefetch(self, pointer: Reg, *, level: int) -> None:
        """Ask for a line in the cache of that level. Any address is allowed."""
        self.effect("prefetch", INDEX, pointer, detail=level)

    def atomic(self, op: str, pointer: Reg, *operands: Operand) -> Reg:
        """A sequentially consistent operation on an int64. Returns the value that it found."""
        return self.effect("atomic", INDEX, pointer, *map(self.lift, operands), detail=op)

    # Control

    @contextlib.contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        self._open.append(block)
        yield
        self._open.pop()

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Reg]:
        body = Block(len(self._open))
        index = Reg(self, body, "index", INDEX)
        with self._inside(body):
            yield index
        bounds = tuple(map(self.lift, (start, stop, step)))
        self._open[-1].statements.append(Loop(body, index, bounds))

    @contextlib.contextmanager
    def forever(self) -> Iterator[None]:
        body = Block(len(self._open))
        with self._inside(body):
            yield
        self._open[-1].statements.append(Loop(body))

    def leave_if(self, condition: Reg) -> None:
        """Break out of the innermost loop."""
        self.effect("leave", INDEX, condition)

    @contextlib.contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        then = Block(len(self._open))
        with self._inside(then):
            yield
        self._open[-1].statements.append(Branch(condition, then))

    @contextlib.contextmanager
    def otherwise(self) -> Iterator[None]:
        """The alternative to the `when` just before."""
        branch = self._open[-1].statements.pop()
        assert isinstance(branch, Branch)
        branch.otherwise = Block(len(self._open))
        with self._inside(branch.otherwise):
            yield
        self._open[-1].statements.append(branch)

    def call(self, function: Reg | str, *arguments: Operand) -> Reg:
        """Call a function of int64s, by its address or by its name in the C library."""
        regs = [self.address(a) if a.kind.pointer else a for a in map(self.lift, arguments)]
        if isinstance(function, str):
            return self.effect("call", INDEX, *regs, detail=function)
        return self.effect("call", INDEX, self.pointer(function, INT64), *regs)

    def finish(self, result: Operand) -> None:
        self.effect("return", INDEX, self.lift(result))


@functools.lru_cache(maxsize=1024)
def _decoded(data: bytes, dtype: DType) -> Any:
    return np.frombuffer(data, dtype)[0].item()
