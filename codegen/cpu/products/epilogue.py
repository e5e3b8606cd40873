"""Applies the rest of a group to the sums that a product's template has just computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from glassnet.codegen.cpu.products.tiles import Tile
from glassnet.codegen.cpu.vectors import Width, choose_width, prefetch, sweep
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis
from glassnet.codegen.steps import KernelBuilder
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Formula
from glassnet.codegen.templates.positions import Position
from glassnet.graph.dims import Dim

Rows = Callable[[], AbstractContextManager[tuple[Reg, Sequence[Reg]]]]
"""Opens a loop, and gives the address of each row's sums, and the row's coordinates."""


class Epilogue(NamedTuple):
    """A formula whose first term is the sum, and whose last loop runs over a panel's columns."""

    formula: Formula
    width: Width

    @staticmethod
    def of(
        draft: Draft, rows: Sequence[Axis], axis: int, columns: Dim, tile: Tile, target: Target
    ) -> Epilogue:
        """The panels of `tile` cover `columns` columns, along `axis` of the draft."""
        across = columns, tuple(array.strides[axis] for array in draft.arrays)
        widest = choose_width(draft.terms, across, target, registers=4).lanes
        lanes = min(widest, tile.columns & -tile.columns)
        return Epilogue(draft.finish([*rows, across]), Width(lanes, columns % lanes != 0))

    def finish(self, b: KernelBuilder, rows: Rows, first: Reg, stop: Reg, ahead: int = 0) -> None:
        """Finish the columns `first..stop`. What all `rows` have in common is loaded only once.

        What the row that lies so many `ahead` reads and writes is fetched meanwhile.
        """
        lanes, depth = self.width.lanes, len(self.formula.accesses[0].strides) - 1

        def vector(column: Reg, mask: Reg | None) -> None:
            top = Position(b, self.formula, [*[b.constant(0)] * depth, column], depth, lanes, mask)
            common = top.unchanged_along(range(depth))
            with rows() as (sums, row):
                at = Position(b, self.formula, [*row, column], depth, lanes, mask)
                at.known = {**common, 0: b.load(sums + (column - first), lanes)}
                at.store_all()
                if ahead:
                    prefetch(at, depth - 1, ahead)

        sweep(b, first, stop, self.width, vector)
