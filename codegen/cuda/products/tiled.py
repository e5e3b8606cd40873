"""The template for products. A block computes one tile, a slice of the depth at a time.

Its sums pass through shared memory, so that the epilogue is a short loop of coalesced accesses.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from glassnet.codegen.cuda.blocks import (
    LANES,
    BlockBuilder,
    GridKernel,
    are_multiples,
    operations,
    suits_vectors,
)
from glassnet.codegen.cuda.products.cores import Core
from glassnet.codegen.cuda.products.epilogues import Epilogue
from glassnet.codegen.cuda.products.fetching import Region
from glassnet.codegen.cuda.products.pipeline import Pipeline
from glassnet.codegen.loops import Reg
from glassnet.codegen.steps import Argument
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.positions import unravel

ROWS_AT_ONCE = 4
"""For how many an epilogue starts its loads before it waits for the first."""


class ProductKernel(GridKernel):
    pipeline: Pipeline
    batch: Argument
    depth: Argument
    part: Argument | None
    """The depth of each, if blocks share out the depth too."""
    epilogue: Epilogue

    @property
    def variant(self) -> str:
        tiling = self.pipeline.tiling
        return f"{tiling}{' in parts' if self.part else ''}{tiling.unit}"

    @property
    def words(self) -> Iterable[object]:
        factors = dict.fromkeys(x.slice.dtype for x in (self.pipeline.left, self.pipeline.right))
        return "product", *factors, self.variant, *operations(self.epilogue.formula)

    @property
    def shared_bytes(self) -> int:
        return self.pipeline.nbytes

    @property
    def _band(self) -> int:
        """The rows of sums that pass through shared memory at once."""
        tiling = self.pipeline.tiling
        row = tiling.slabs * (tiling.columns + LANES) * self.pipeline.dtype.itemsize
        return min(tiling.rows, 1 << ((self.shared_bytes // row).bit_length() - 1))

    def build(self, target: Target) -> BlockBuilder:
        tiling, sources = self.pipeline.tiling, (self.pipeline.left, self.pipeline.right)
        b = BlockBuilder(tiling.resident)
        tiles = [(b.size(x.length) + x.slice.side - 1) // x.slice.side for x in sources]
        layer, top, left = unravel(b.block, [b.size(self.batch), *tiles])
        top, left = top * tiling.rows, left * tiling.columns
        batch, begin, end = layer, b.constant(0), b.size(self.depth)
        if self.part:
            batch, begin = (
                layer % b.size(self.batch),
                layer // b.size(self.batch) * b.size(self.part),
            )
            end = b.smaller(begin + b.size(self.part), end)
        core = self.pipeline.multiply(b, [Region([batch], x, begin, end) for x in (top, left)])
        self._finish(b, core, layer, top, left)
        return b

    def _finish(self, b: BlockBuilder, core: Core, layer: Reg, top: Reg, left: Reg) -> None:
        (tiling, rows, columns, dtype), band, epilogue = self.pipeline, self._band, self.epilogue
        memory, pitch = b.launch_memory(dtype), tiling.columns + LANES
        height = b.smaller(b.size(rows.length) - top, tiling.rows)

        def drain(first: Reg, lanes: int) -> None:
            vectors, lines = tiling.columns // lanes, b.smaller(height - first, band)
            down = min(band, 32) if epilogue.runs_along_rows else max(THREADS // vectors, 1)
            across = THREADS // down
            if epilogue.runs_along_rows:
                own_vector, own_line = unravel(b.thread, [b.constant(across), b.constant(down)])
            else:
                own_line, own_vector = unravel(b.thread, [b.constant(down), b.constant(across)])
            reach = min(down * (ROWS_AT_ONCE if epilogue.reads_matrices else 1), max(band, down))
            width = b.smaller(b.size(columns.length) - left, tiling.columns)
            with (
                b.loop(own_vector * lanes, width, across * lanes) as column,
                b.loop(own_line, lines, reach) as line,
            ):
                positions = {}
                for more in range(0, reach, down):
                    row = b.smaller(line + more, lines - 1) if more else line
                    places = (memory + ((slab * band + row) * pitch + column) for slab in slabs)
                    total = functools.reduce(Reg.__add__, (b.load(x, lanes) for x in places))
                    positions[more] = epilogue.at(b, layer, top + first + row, left + column, total)
                    positions[more].evaluate_stores()
                for more, at in positions.items():
                    with b.when(line + more < lines):
                        at.store_all()

        slabs = range(tiling.slabs)
        is_whole = are_multiples(b, [columns.length], LANES)
        with b.loop(0, height if band < tiling.rows else 1, band) as first:
            b.barrier()
            for row, column, sums in core.results():
                with b.when(b.apply("below", row - first, band)):
                    b.store(memory + ((core.slab * band + row % band) * pitch + column), sums)
            b.barrier()
            with b.when(is_whole & suits_vectors(b, epilogue.formula, LANES)):
                drain(first, LANES)
            with b.otherwise():
                drain(first, 1)
