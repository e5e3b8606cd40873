"""What templates emit their steps through: it knows where values lie, and where steps belong."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.steps import Launch, Once, Step
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Term, ValueDraft
from glassnet.codegen.templates.teams import Teams
from glassnet.graph import dims
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order, order_to_reshape, row_major
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value
from glassnet.graph.primitives.sources import Constant, Iota, Size
from glassnet.graph.primitives.views import View, behind_views

Tally = Callable[[ValueDraft], None]
"""Adds to a draft the tallies that a monitor wants of it."""


class Templates(Protocol):
    """A back end's code generation: the module `kernels` of `codegen.cpu` or of `codegen.cuda`."""

    def add_kernels(self, emitter: Emitter, draft: Draft, group: Group) -> None:
        """Emit the launches that compute a group, whose formula is `draft`."""

    def transposes(self, group: Group) -> bool:
        """Whether the group's kernels store in any order of axes, for less than a copy costs."""

    def add_composite(self, emitter: Emitter, value: Value, result: Strided, tally: Tally) -> None:
        """For one that the target's `abilities` have let the passes make."""

    def copy_launch(self, emitter: Emitter, draft: Draft, order: Order) -> Launch:
        """Fill one array, whose axes lie in `order`."""

    def scatter_launch(self, emitter: Emitter, draft: Draft) -> Launch: ...

    def teams(self, emitter: Emitter) -> Teams:
        """What runs the routines that all back ends share."""


class Copy(NamedTuple):
    """Names an array that is made from `value`, or from this `source` view of it."""

    value: Value
    form: Hashable
    source: Strided | None = None


@dataclass
class Emitter:
    """Collects the steps of one graph, or of one group."""

    options: Options
    templates: Templates
    current: list[Step]
    """Where a step goes now."""
    preparation: list[Step]
    """Runs again only after a parameter has changed."""
    located: dict[Value, Strided]
    invariants: Container[Value]
    orders: dict[Value, Order] = field(default_factory=dict)
    scalars: Container[Value] = ()
    """Those that each kernel computes for itself."""
    unchanging: Container[Value] = ()
    """In a loop, the inputs that no step changes."""
    before_loop: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.target: Target = self.options.target
        self.threads = self.options.threads
        self.is_in_loop = bool(self.unchanging)  # a loop with no such inputs has no weights
        self.copies: dict[Copy, Strided] = {}
        self.copied: set[Value] = set()
        self._filled_before_loop: set[Buffer] = set()

    # Finding values

    def locate(self, value: Value) -> Strided:
        """Where `value` is in memory or, for a range of numbers, what they are."""
        views = []
        while value not in self.located and isinstance(value.primitive, View):
            views.append(value)
            (value,) = value.operands
        if value not in self.located:
            self.located[value] = self._source(value)
        for view in reversed(views):
            found = self.located[value].viewed(view.primitive)
            if found is None:
                order = order_to_reshape(self.orders[value], value.shape, view.shape)
                found = self.rearranged(value, order).viewed(view.primitive)
                assert found is not None
            self.located[view], value = found, view
        return self.located[value]

    def _source(self, value: Value) -> Strided:
        match value.primitive:
            case Iota():
                return Strided.dense(None, value.shape)
            case Size(dim):
                return Strided(None, dim, (), ())
            case Constant(data):
                buffer = Buffer(value.dtype, value.size, Lifetime.CONSTANT, data)
                return Strided.dense(buffer, value.shape)
        assert value in self.scalars
        return self.rearranged(value, ())

    def stored(self, value: Value) -> Strided:
        """Where `value` is in memory."""
        found = self.locate(value)
        return found if found.buffer else self.rearranged(value, row_major(value.shape))

    def dense(self, value: Value) -> Strided:
        """Where `value` is in memory, in row-major order."""
        found = self.stored(value)
        return found if found.is_row_major else self.rearranged(value, row_major(value.shape))

    def rearranged(self, value: Value, order: Order) -> Strided:
        """A dense copy of `value` in another order of axes."""

        def fill() -> Strided:
            copy = Strided.dense(self.derived(value, value.shape).buffer, value.shape, order)
            self.deliver(value, copy, order)
            return copy

        return self.shared(Copy(value, order), fill)

    def shared(self, key: Copy, fill: Callable[[], Strided]) -> Strided:
        """The array that `fill` makes, unless an earlier step has made the one for `key`."""
        if key not in self.copies:
            self.copies[key] = fill()
            self.copied.add(key.value)
        return self.copies[key]

    def derived(self, value: Value, shape: Shape, dtype: DType | None = None) -> Strided:
        """A new row-major array to fill from `value`, kept for as long as that is unchanged."""
        lifetime = Lifetime.PREPARED if value in self.invariants else Lifetime.SCRATCH
        buffer = Buffer(value.dtype if dtype is None else dtype, dims.product(shape), lifetime)
        if behind_views(value) in self.unchanging:
            self._filled_before_loop.add(buffer)
        return Strided.dense(buffer, shape)

    def scratch(self, dtype: DType, size: Dim) -> Buffer:
        return Buffer(dtype, size, Lifetime.SCRATCH)

    # Adding steps

    def emit(self, step: Step) -> None:
        if not isinstance(step, Launch) or step.items != 0:
            self.current.append(step)

    @contextlib.contextmanager
    def filling(self, array: Strided) -> Iterator[None]:
        """Steps emitted in this context fill `array`, and run no more often than it changes."""
        outer, buffer = self.current, array.buffer
        if buffer and buffer.lifetime is Lifetime.PREPARED:
            self.current = self.preparation
        elif buffer in self._filled_before_loop:
            self.current = self.before_loop
        yield
        self.current = outer

    @contextlib.contextmanager
    def inside(self, arm: list[Step]) -> Iterator[None]:
        """Emit into one arm of a choice. What only that needs is prepared only if it is taken."""
        outer, known, preparation = (self.current, self.preparation), len(self.copies), Once()
        arm.append(preparation)
        self.current, self.preparation = arm, preparation.body
        yield
        self.current, self.preparation = outer
        while len(self.copies) > known:
            self.copies.popitem()

    def copy(self, source: Strided | float, destination: Strided) -> None:
        """Emit a copy, or a fill with one number."""
        assert destination.buffer is not None
        dtype, draft = destination.buffer.dtype, Draft(destination.shape)
        if isinstance(source, Strided):
            term = draft.load(source, dtype)
        else:
            term = draft.add(Term("literal", dtype, detail=dtype.type(source).tobytes()))
        self._store(draft, term, destination, row_major(destination.shape))

    def deliver(self, value: Value, destination: Strided, order: Order) -> None:
        """Emit a copy of `value` into `destination`, whose axes lie in `order`."""
        with self.filling(destination):
            draft = self.draft(value.shape)
            self._store(draft, draft.read(value), destination, order)

    def _store(self, draft: Draft, term: int, destination: Strided, order: Order) -> None:
        if 0 in destination.shape:
            return
        # An order leaves out axes of size 1, but a part of such an axis may be empty.
        order = (*(axis for axis in row_major(destination.shape) if axis not in order), *order)
        draft.store(term, destination)
        launch = self.templates.copy_launch(self, draft, order)
        launch.copies = destination
        self.emit(launch)

    def draft(self, shape: Shape) -> ValueDraft:
        def inlined(value: Value) -> bool:
            return not value.ndim and (
                value in self.scalars or isinstance(value.primitive, Constant)
            )

        return ValueDraft(shape, self.locate, inlined)
