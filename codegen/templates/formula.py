"""What a group computes at one position, as terms over strided arrays. Knows no loops."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.memory import Axis, Buffer, Strided
from glassnet.codegen.steps import Argument, Arguments, Size
from glassnet.graph import ir
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, DType
from glassnet.graph.ir import Value
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.sources import Constant
from glassnet.graph.primitives.views import Broadcast, View, behind_views, literal, repeated_scalar

CURSORS = 128
"""For tallies, in each worker's part of their array. No group has as many members."""
_ARITHMETIC = frozenset(map(Map, ("add", "subtract", "multiply", "divide", "nearest_within")))


class Term(NamedTuple):
    """One operation. `operands` are earlier terms, and `array` is one of the formula's accesses.

    Besides the elementwise functions, `op` may be:

    - `literal`, with its bytes as `detail`;
    - `cast`, whose `detail` is true if the operand is known to fit in 32 bits;
    - `load`, and `scalar` for a load that is the same everywhere and always safe;
    - `gather`, whose `detail` has a length and a stride for each operand;
    - `scatter`, which adds its second operand into the place that its first, a `gather`, reads;
    - `reduce`, over the kernel's inner loops, with the fold as `detail`;
    - `anchor`, which the template computes;
    - `tally`, which is stored by appending its operand where the cursor in `array` points. The
      store's own access is the row that the operand's statistics go to in the end.
    """

    op: str
    dtype: DType
    operands: tuple[int, ...] = ()
    array: int | None = None
    detail: Any = None


class Access(NamedTuple):
    """A `Strided` as a kernel sees it, with one stride for each of the kernel's loops."""

    buffer: Argument | None
    offset: Size
    strides: tuple[Size, ...]


class Formula(NamedTuple):
    terms: tuple[Term, ...]
    accesses: tuple[Access, ...]
    stores: tuple[tuple[int, int], ...]
    """Which term is stored through which access."""


class Draft:
    """Collects a formula over `shape`, before the kernel's loops are chosen."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.arguments = Arguments()
        self.terms: list[Term] = []
        self.arrays: list[Strided] = []
        self.stores: list[tuple[int, int]] = []

    @property
    def cycles(self) -> int:
        """Roughly what one vector of positions costs."""
        return sum(functions.cycles(term.op) for term in self.terms) + 2 * len(self.arrays)

    @property
    def once(self) -> Axis:
        """A loop that runs once, for a template that needs a loop where there is none."""
        return 1, (0,) * len(self.arrays)

    def fork(self) -> Draft:
        """The same formula, for another kernel."""
        other = copy.copy(self)
        other.arguments = Arguments(self.arguments)
        return other

    def add(self, term: Term) -> int:
        self.terms.append(term)
        return len(self.terms) - 1

    def array(self, array: Strided) -> int:
        """Register an array whose axes have the formula's sizes or size 1, or that has none."""
        if 1 in array.shape or not array.shape:
            strides = tuple([0 if dim == 1 else s for dim, s in zip(array.shape, array.strides)])
            array = array._replace(strides=strides or (0,) * len(self.shape))
        self.arrays.append(array)
        return len(self.arrays) - 1

    def load(self, array: Strided, dtype: DType) -> int:
        op = "load" if array.shape else "scalar"
        stored = array.dtype
        term = self.add(Term(op, stored, array=self.array(array)))
        return term if stored == dtype else self.add(Term("cast", dtype, (term,)))

    def store(self, term: int, destination: Strided) -> None:
        self.stores.append((term, self.array(destination)))

    def tally(self, term: int, shape: Shape, cursors: Buffer, row: Buffer) -> None:
        """Have the statistics of a term of that shape put into `row`."""
        still, number = (0,) * len(shape), len(self.tallies)
        assert number < CURSORS
        cursor = self.array(Strided(cursors, number, shape, still))
        self.store(self.add(Term("tally", FLOAT32, (term,), cursor)), Strided(row, 0, shape, still))

    @property
    def tallies(self) -> list[tuple[Strided, Strided]]:
        """The cursor and the row of each."""
        stored = ((self.terms[term], array) for term, array in self.stores)
        return [
            (self.arrays[term.array], self.arrays[array])
            for term, array in stored
            if term.op == "tally" and term.array is not None
        ]

    def indexed(self, op: str, dtype: DType, array: Strided, indices: tuple[int, ...]) -> Term:
        """A term for the element of `array` whose leading axes the terms `indices` choose."""
        axes = []
        for _ in indices:
            axes.append(tuple(map(self.arguments.add, (array.shape[0], array.strides[0]))))
            array = array.item(0)
        return Term(op, dtype, indices, self.array(array), tuple(axes))

    def scatter(
        self, new: int, result: Strided, indices: tuple[int, ...], fold: str = "add"
    ) -> None:
        """End the formula by folding a term into the element of `result` that `indices` choose."""
        dtype = self.terms[new].dtype
        old = self.add(self.indexed("gather", dtype, result, indices))
        self.add(Term("scatter", dtype, (old, new), detail=fold))

    def finish(self, axes: Sequence[Axis]) -> Formula:
        """The formula for a kernel with these loops, made by `axes_of(..., self.arrays)`."""
        add, stride = self.arguments.add, self.arguments.stride
        accesses = tuple(
            Access(
                add(array.buffer) if array.buffer else None,
                add(array.offset),
                tuple(stride(strides[index]) for _, strides in axes),
            )
            for index, array in enumerate(self.arrays)
        )
        return Formula(tuple(self.terms), accesses, tuple(self.stores))


class ValueDraft(Draft):
    """A draft of values of a graph, which are `inlined` or else loaded from where they lie."""

    def __init__(
        self, shape: Shape, locate: Callable[[Value], Strided], inlined: Callable[[Value], bool]
    ) -> None:
        super().__init__(shape)
        self._locate, self._inlined = locate, inlined
        self._known: dict[Value, int] = {}

    def define(self, value: Value, term: Term) -> None:
        self._known[value] = self.add(term)

    def alias(self, value: Value, term: int) -> None:
        self._known[value] = term

    def compute(self, value: Value, loads_numbers: bool = False) -> None:
        """Add a member of the group. Kernels that load their numbers may differ in them."""
        primitive, dtype = value.primitive, value.dtype
        read = self._number if loads_numbers and primitive in _ARITHMETIC else self.read
        operands = tuple(map(read, value.operands[isinstance(primitive, Gather) :]))
        match primitive:
            case Map():
                term = Term(primitive.function, dtype, operands)
            case Constant():
                term = Term("literal", dtype, detail=primitive.data)
            case Cast():
                term = Term("cast", dtype, operands, detail=_is_clipped(value.operands[0]) or None)
            case Reduce(fold):
                term = Term("reduce", dtype, operands, detail=fold)
            case _:
                assert isinstance(primitive, Gather)
                term = self.indexed("gather", dtype, self._locate(value.operands[0]), operands)
        self.define(value, term)

    def _number(self, value: Value) -> int:
        if literal(value) in (None, 1):
            return self.read(value)
        return self.load(self._locate(behind_views(value)), value.dtype)

    def read(self, value: Value) -> int:
        """The term for an operand: a member's, a scalar's formula, or a load."""
        if value in self._known and not isinstance(value.primitive, View):
            return self._known[value]
        if isinstance(value.primitive, Broadcast) and value.operands[0] in self._known:
            (value,) = value.operands
        scalar = repeated_scalar(value)
        value = value if scalar is None else scalar
        if value not in self._known:
            for each in ir.ancestors([value], self._known) if self._inlined(value) else [value]:
                if self._inlined(each):
                    self.compute(each)
                else:
                    self._known[each] = self.load(self._locate(each), each.dtype)
        return self._known[value]


def _is_clipped(value: Value) -> bool:
    """Whether it is NaN, or else has just been clipped to numbers that fit in 32 bits."""
    limited = set[str]()
    while isinstance(value.primitive, Map) and len(limited) < 2:
        function, (value, *others) = value.primitive.function, value.operands
        if function in ("maximum", "minimum") and (bound := literal(others[0])) is not None:
            if function in limited or not abs(bound) <= 2**30:
                break
            limited.add(function)
        elif function not in ("rint", "floor", "ceil", "trunc"):
            break
    return len(limited) == 2
