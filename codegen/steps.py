"""What a schedule is made of: kernels, their launches, and the steps that leave native code."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.plan import Kernel
from glassnet.graph.dims import Dim, Expr
from glassnet.graph.dtypes import INT32, INT64, DType
from glassnet.graph.ir import Type, Value


class Argument(NamedTuple):
    """In a kernel's description, something that only its launch knows."""

    position: int


Size: TypeAlias = int | Argument


class Arguments(list[Dim | Buffer | Kernel]):
    """Collects a launch's arguments while its kernel is being described."""

    __slots__ = ()

    def add(self, value: Dim | Buffer | Kernel) -> Argument:
        self.append(value)
        return Argument(len(self) - 1)

    def stride(self, stride: Dim) -> Size:
        """Strides of 0 and 1 change the code. All others share it."""
        return stride if isinstance(stride, int) and stride in (0, 1) else self.add(stride)


class ArgumentReader(Builder, ABC):
    """Builds a function that a launch gives arguments to."""

    @abstractmethod
    def size(self, size: Size) -> Reg: ...

    def array(self, buffer: Argument, dtype: DType) -> Reg:
        return self.pointer(self.size(buffer), dtype)


class KernelBuilder(ArgumentReader):
    """Builds `kernel(frame, slots, begin, end, worker)`, which does the items `begin..end`.

    Argument `i` is `frame[slots[i]]`, so rebinding a plan only rewrites its frame.
    """

    def __init__(self, more: int = 0) -> None:
        """A routine, which only kernels call, may take `more` parameters."""
        super().__init__(parameters=5 + more)
        frame, slots, self.begin, self.end, self.worker, *self.more = self.parameters
        self._frame, self._slots = self.pointer(frame, INT64), self.pointer(slots, INT32)

    def size(self, size: Size) -> Reg:
        if isinstance(size, int):
            return self.constant(size)
        slot = self.convert(self.load_invariant(self._slots + size.position), INT64)
        return self.load_invariant(self._frame + slot)


@dataclass(eq=False, slots=True)
class Launch:
    """Runs a kernel over `items` independent pieces of work. It is compiled when first needed."""

    kernel: Kernel
    arguments: Arguments
    items: Dim
    cycles: Dim
    """A rough total, which decides whether other threads are worth waking."""
    computes: Sequence[Value] = ()
    copies: Strided | None = None
    """What it fills, if it only copies."""
    positions: Dim = 0
    """No item evaluates the kernel's formula at more. Only a CPU's templates say so."""


@dataclass(eq=False)
class HostStep:
    """Evaluates the host call `call` in Python."""

    call: Value
    operands: list[Strided]
    results: list[Strided]


@dataclass(eq=False)
class TapStep:
    """Hands a tapped value to the monitor."""

    tap: int
    source: Strided
    summarized: Sequence[Type] = ()
    """If given, `source` has a row of statistics for each of these tensors, from `tap` on."""


@dataclass(eq=False)
class Repeat:
    """Runs `body` for each `counter` below `length`. Offsets may be linear in the counter."""

    counter: Expr
    length: Dim
    condition: Strided | None = None
    """A stored bool that ends the loop once it is false."""
    body: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Choose:
    """Runs one of two lists of steps, as a stored bool decides or as a size is positive or not."""

    condition: Strided | Dim
    then: list[Step] = field(default_factory=list)
    otherwise: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Once:
    """Runs `body` when it is first reached, and again only after a parameter has changed."""

    body: list[Step] = field(default_factory=list)


Step: TypeAlias = Launch | HostStep | TapStep | Repeat | Choose | Once


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """`steps` and all the steps inside them, in order."""
    for step in steps:
        yield step
        if isinstance(step, Choose):
            yield from flattened(step.then + step.otherwise)
        elif isinstance(step, (Repeat, Once)):
            yield from flattened(step.body)


def buffers_of(step: Step) -> list[Buffer]:
    """The buffers that a step uses itself."""
    used: Sequence[object] = ()
    match step:
        case Launch():
            used = step.arguments
        case HostStep():
            used = [each.buffer for each in step.operands + step.results]
        case TapStep(source=Strided(buffer)):
            used = [buffer]
        case Choose(condition=Strided(buffer)) | Repeat(condition=Strided(buffer)):
            used = [buffer]
    return [each for each in used if type(each) is Buffer]


def algorithm_of(step: Launch | HostStep) -> str:
    """A template with variants gives its kernels a `variant`. Others go by their class's name."""
    if isinstance(step, HostStep):
        return "host call"
    described = getattr(step.kernel, "routine", step.kernel)
    words = re.findall("[A-Z][a-z]*", type(described).__name__.removesuffix("Kernel"))
    name = " ".join(words).lower()
    if name in ("contraction", "product", "map"):  # which serve several primitives
        own = (value.primitive.algorithm(value) for value in step.computes)
        name = next(filter(None, own), name if step.computes else "copy")
    return f"{name} {getattr(step.kernel, 'variant', '')}".rstrip()
