"""What a schedule and a back end's templates ask of each other."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.steps import Launch, Step
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value


class Copy(NamedTuple):
    """Names an array that is made from `value`, or from this `source` view of it."""

    value: Value
    form: Hashable
    source: Strided | None = None


class Machine(Protocol):
    target: Target
    threads: int
    options: Options
    is_in_loop: bool

    def stored(self, value: Value) -> Strided:
        """Where `value` is in memory."""

    def rearranged(self, value: Value, order: Order) -> Strided:
        """A dense copy of `value` in another order of axes."""

    def derived(self, value: Value, shape: Shape, dtype: DType | None = None) -> Strided:
        """A new row-major array to fill from `value`, kept for as long as that is unchanged."""

    def shared(self, key: Copy, fill: Callable[[], Strided]) -> Strided:
        """The array that `fill` makes, unless an earlier step has made the one for `key`."""

    def scratch(self, dtype: DType, size: Dim) -> Buffer: ...

    def filling(self, array: Strided) -> AbstractContextManager[None]:
        """Steps added in this context fill `array`, and run no more often than it changes."""

    def inside(self, arm: list[Step]) -> AbstractContextManager[None]:
        """Steps added in this context go to one arm of a choice."""

    def copy(self, source: Strided | None, destination: Strided) -> None:
        """Add a copy or, without a source, a fill with zeros."""

    def launch(self, step: Step) -> None: ...


class Templates(Protocol):
    """A back end: the module `kernels` of `codegen.cpu` or of `codegen.cuda`."""

    def add_kernels(self, machine: Machine, draft: Draft, group: Group) -> None:
        """Add the launches that compute a group, whose formula is `draft`."""

    def copy_launch(self, machine: Machine, draft: Draft, order: Order) -> Launch:
        """Fill one array, whose axes lie in `order`."""

    def scatter_launch(self, machine: Machine, draft: Draft) -> Launch: ...
