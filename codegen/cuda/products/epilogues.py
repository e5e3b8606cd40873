"""What becomes of a product's sums: they go through a formula, or wait for those of other parts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import BlockBuilder, GridKernel, operations
from glassnet.codegen.cuda.products.operands import Product
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Buffer, axes_of, count
from glassnet.codegen.steps import Argument, Arguments
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Access, Draft, Formula, Term
from glassnet.codegen.templates.positions import Position, unravel


class Epilogue(NamedTuple):
    """A formula whose first term is the sum, and whose innermost loop is over the columns."""

    formula: Formula
    row_extents: tuple[Argument, ...]
    rows_per_batch: Argument
    columns_per_batch: Argument

    @staticmethod
    def of(draft: Draft, product: Product) -> Epilogue:
        add, axis = draft.arguments.add, product.column_axis
        rows = axes_of(draft.shape, product.row_axes, draft.arrays)
        columns = draft.shape[axis], tuple(array.strides[axis] for array in draft.arrays)
        return Epilogue(
            draft.finish([*rows, columns]),
            tuple(add(extent) for extent, _ in rows),
            add(count(product.left.side) if product.batch_is_rows else 0),
            add(0 if product.batch_is_rows else count(product.right.side)),
        )

    @staticmethod
    def storing(sums: Buffer, product: Product, arguments: Arguments) -> Epilogue:
        """Keeps the sums as they are, in the order `(part, batch, row, column)`."""
        add = arguments.add
        access = Access(add(sums), 0, (add(count(product.right.side)), 1))
        formula = Formula((Term("anchor", sums.dtype),), (access,), ((0, 0),))
        rows = add(count(product.left.side))
        return Epilogue(formula, (rows,), rows, add(0))

    @property
    def runs_along_rows(self) -> bool:
        """Whether results of one row lie apart, as the channels of a user's image do."""
        return self.formula.accesses[self.formula.stores[0][1]].strides[-1] != 1

    @property
    def reads_matrices(self) -> bool:
        """Whether it loads more than a bias, say, which would soon be in the cache."""
        loads = (self.formula.accesses[t.array] for t in self.formula.terms if t.array is not None)
        return any(any(each.strides[:-1]) and each.strides[-1] for each in loads)

    def at(self, b: BlockBuilder, batch: Reg, row: Reg, column: Reg, total: Reg) -> Position:
        row += batch * b.size(self.rows_per_batch)
        column += batch * b.size(self.columns_per_batch)
        rows = unravel(row, [*map(b.size, self.row_extents)])
        at = Position(b, self.formula, [*rows, column], len(rows), total.lanes)
        at.known[0] = total
        return at


class SumOfPartsKernel(GridKernel):
    """Adds up in a fixed order what `Epilogue.storing` has left."""

    sums: Argument
    parts: Argument
    extents: tuple[Argument, ...]
    epilogue: Epilogue

    @property
    def words(self) -> Iterable[object]:
        return "sum of parts", *operations(self.epilogue.formula)

    def build(self, target: Target) -> BlockBuilder:
        b, dtype = BlockBuilder(), self.epilogue.formula.terms[0].dtype
        batches, rows, columns = extents = list(map(b.size, self.extents))
        size, total = batches * rows * columns, b.variable(b.constant(0, dtype))
        with b.when(b.number < size):
            with b.unrolled(8, 0, b.size(self.parts), 1) as part:
                total.set(total.get() + b.load(b.array(self.sums, dtype) + b.number + part * size))
            batch, row, column = unravel(b.number, extents)
            self.epilogue.at(b, batch, row, column, total.get()).store_all()
        return b
