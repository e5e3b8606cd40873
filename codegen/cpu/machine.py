"""What a template may ask of the schedule that it works for."""

from __future__ import annotations

from typing import Protocol

from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.steps import Launch
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value
from glassnet.graph.passes.layout import Order


class Machine(Protocol):
    target: Target
    threads: int

    def stored(self, value: Value) -> Strided:
        """Where `value` is in memory."""

    def rearranged(self, value: Value, order: Order) -> Strided:
        """A dense copy of `value` in another order of axes."""

    def derived(self, value: Value, shape: Shape) -> Strided:
        """A new row-major array to fill from `value`, kept for as long as that is unchanged."""

    def scratch(self, dtype: DType, size: Dim) -> Buffer: ...

    def copy(self, source: Strided | None, destination: Strided, when: Dim = 1) -> None:
        """Copy, or without a source fill with zeros, if `when` is 1 and not 0."""

    def launch(self, launch: Launch, filling: Strided | None = None) -> None:
        """Add a launch: now, or if it is `filling` a derived array, as early as that can be."""
