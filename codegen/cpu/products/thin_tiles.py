"""A register tile for so few columns that they would leave most of a vector idle.

The lanes of each column share out its depth, and are added up in the end. The groups of a
convolution go side by side, a vector to each, until their results fill one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from glassnet.codegen.cpu.products.micro_kernels import FLOAT_FMA
from glassnet.codegen.cpu.products.operands import Product
from glassnet.codegen.cpu.products.tiles import TALLEST, Tile
from glassnet.codegen.loops import Builder, Reg, Variable
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32


def lanes_per_column(columns: Dim, runs: Sequence[Dim], target: Target) -> int:
    """As many as the columns leave, if they divide each factor's runs along the depth."""
    lanes = min(target.lanes(FLOAT32), 16)
    if not (isinstance(columns, int) and 0 < columns <= lanes // 2):
        return 1
    known = (run if isinstance(run, int) else 1 for run in runs)
    return math.gcd(*known, lanes >> (columns - 1).bit_length())


class ThinTile(Tile):
    spacing: int
    """The elements from the run of one vector's group to that of the next."""

    @staticmethod
    def serving(product: Product, target: Target) -> ThinTile | None:
        groups, *_, innermost, columns = product.right.shape
        if (depth := lanes_per_column(columns, (product.run, innermost), target)) == 1:
            return None
        lanes, vectors = min(target.lanes(FLOAT32), 16), 1
        are_adjacent = not product.batch_is_rows and product.batch_stride == product.run
        if are_adjacent and isinstance(groups, int) and columns * depth == lanes:
            vectors = math.gcd(groups, depth, target.registers // 8)
        rows = min((target.registers - vectors - 1) // vectors, TALLEST)
        spacing = product.run if vectors > 1 else 0
        assert isinstance(spacing, int)
        return ThinTile(FLOAT_FMA._replace(depth=depth), rows, vectors, lanes, spacing)

    def merged(self, product: Product) -> Product:
        """`product` with one batch for each `vectors` groups."""
        right, together = product.right, self.vectors
        (groups, *depth, columns), (stride, *strides) = right.shape, right.strides
        shape = groups // together, *depth, columns * together
        return product._replace(
            right=right._replace(shape=shape, strides=(stride * together, *strides)),
            batch_stride=product.batch_stride * together,
        )

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes // self.depth

    @property
    def reach(self) -> int:
        return (self.vectors - 1) * self.spacing

    def weights(self, b: Builder, line: Reg, k: Reg) -> Iterator[Sequence[Reg]]:
        first = b.pointer(b.address(line), FLOAT32)
        yield [b.load(first + vector * self.lanes, self.lanes) for vector in range(self.vectors)]

    def add_products(
        self,
        b: Builder,
        target: Target,
        totals: Sequence[Variable],
        left: Reg,
        right: Sequence[Reg],
    ) -> None:
        picks = [lane % self.depth for lane in range(self.lanes)]
        for group, (total, factor) in enumerate(zip(totals, right)):
            some = b.load(left + group * self.spacing, self.depth)
            total.set(b.apply("fma", b.shuffle(some, some, picks), factor, total.get()))

    def start_row(self, b: Builder, totals: Sequence[Variable], sums: Reg) -> None:
        """Each earlier sum goes into the first lane of its column."""
        count = self.lanes // self.depth
        is_first = (b.lane_numbers(self.lanes, INT32) & (self.depth - 1)).equals(0)
        for group, total in enumerate(totals):
            earlier = b.splat(b.load(sums + group * count, count), max(count, 2))
            spread = b.shuffle(earlier, earlier, [n // self.depth for n in range(self.lanes)])
            total.set(b.select(is_first, spread, 0))

    def finish_row(self, b: Builder, totals: Sequence[Variable], sums: Reg) -> None:
        vectors = [total.get() for total in totals]
        while len(vectors) * vectors[0].lanes > self.columns:
            pairs = zip(vectors[::2], vectors[1::2] or vectors)
            lanes = vectors[0].lanes * min(len(vectors), 2)
            vectors = [
                b.shuffle(x, y, range(0, lanes, 2)) + b.shuffle(x, y, range(1, lanes, 2))
                for x, y in pairs
            ]
        b.store(sums, *vectors)
