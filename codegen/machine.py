"""What a template may ask of the schedule that it works for."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Protocol

from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.steps import Step
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value
from glassnet.graph.passes.layout import Order


class Machine(Protocol):
    target: Target
    threads: int
    winograd: bool

    def stored(self, value: Value) -> Strided:
        """Where `value` is in memory."""

    def rearranged(self, value: Value, order: Order) -> Strided:
        """A dense copy of `value` in another order of axes."""

    def is_kept(self, value: Value) -> bool:
        """Whether what is derived from `value` lasts from one run to the next."""

    def derived(self, value: Value, shape: Shape, dtype: DType | None = None) -> Strided:
        """A new row-major array to fill from `value`, kept for as long as that is unchanged."""

    def shared(self, key: Hashable, fill: Callable[[], Strided]) -> Strided:
        """The array that `fill` makes, unless an earlier step has made the one for `key`."""

    def scratch(self, dtype: DType, size: Dim) -> Buffer: ...

    def filling(self, array: Strided) -> AbstractContextManager[None]:
        """Steps added in this context fill `array`, and run no more often than it changes."""

    def inside(self, arm: list[Step]) -> AbstractContextManager[None]:
        """Steps added in this context go to one arm of a choice."""

    def copy(self, source: Strided | None, destination: Strided) -> None:
        """Add a copy or, without a source, a fill with zeros."""

    def launch(self, step: Step) -> None: ...
