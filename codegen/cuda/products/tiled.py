"""The template for products. A block computes one tile, a slice of the depth at a time.

The next slices are on their way into shared memory while the present one is multiplied. The sums
then pass through that memory too, so that the epilogue is a short loop of coalesced accesses.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from glassnet.codegen.cuda.blocks import (
    LANES,
    BlockBuilder,
    GridKernel,
    are_multiples,
    operations,
    suits_vectors,
)
from glassnet.codegen.cuda.products.cores import Core, FmaCore, TensorCore
from glassnet.codegen.cuda.products.epilogues import Epilogue
from glassnet.codegen.cuda.products.fetching import Fetcher, MatrixReader, Region, is_ordinary
from glassnet.codegen.cuda.products.tilings import Tiling
from glassnet.codegen.loops import Reg
from glassnet.codegen.steps import Argument
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.positions import unravel
from glassnet.graph.dtypes import DType, widened

ROWS_AT_ONCE = 4
"""For how many an epilogue starts its loads before it waits for the first."""


class ProductKernel(GridKernel):
    dtype: DType
    """Of the operands."""
    tiling: Tiling
    left: MatrixReader
    right: MatrixReader
    batch: Argument
    depth: Argument
    part: Argument | None
    """The depth of each, if blocks share out the depth too."""
    epilogue: Epilogue

    @property
    def variant(self) -> str:
        unit = {"float16": " on tensor cores", "tf32": " in tf32"}.get(self.tiling.arithmetic, "")
        return f"{self.tiling}{' in parts' if self.part else ''}{unit}"

    @property
    def words(self) -> Iterable[object]:
        return "product", self.dtype, self.variant, *operations(self.epilogue.formula)

    @property
    def shared_bytes(self) -> int:
        return self.tiling.stages * self._stage * self.dtype.itemsize

    @property
    def _stage(self) -> int:
        return self.left.slice.size + self.right.slice.size

    @property
    def _band(self) -> int:
        """The rows of sums that pass through shared memory at once."""
        row = self.tiling.slabs * (self.tiling.columns + LANES) * widened(self.dtype).itemsize
        return min(self.tiling.rows, 1 << ((self.shared_bytes // row).bit_length() - 1))

    def build(self, target: Target) -> BlockBuilder:
        tiling, sources = self.tiling, (self.left, self.right)
        b, slices = BlockBuilder(tiling.resident), [each.slice for each in sources]
        core = (
            TensorCore(b, tiling, slices)
            if tiling.uses_tensor_cores
            else FmaCore(b, tiling, slices, self.dtype)
        )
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
        regions = [Region(batch, first, begin, end) for first in (top, left)]
        with b.when(Reg.__and__(*(is_ordinary(b, each, self.dtype) for each in sources))):
            self._accumulate(b, core, regions, is_ordinary=True)
        with b.otherwise():
            self._accumulate(b, core, regions, is_ordinary=False)
        self._finish(b, core, layer, top, left)
        return b

    def _accumulate(
        self, b: BlockBuilder, core: Core, regions: Sequence[Region], is_ordinary: bool
    ) -> None:
        tiling, last = self.tiling, (self.tiling.stages - 1) * self._stage
        fetchers = [
            Fetcher(b, source, self.dtype, region, is_ordinary)
            for source, region in zip((self.left, self.right), regions)
        ]

        def slices(stage: Reg) -> tuple[Reg, Reg]:
            first = b.launch_memory(self.dtype) + stage
            return first, first + self.left.slice.size

        def fetch(stage: Reg) -> None:
            for fetcher, memory in zip(fetchers, slices(stage)):
                fetcher.fetch(memory)
            b.end_batch_of_copies()

        with b.loop(0, last, self._stage) as stage:
            fetch(stage)
        oldest, free = b.variable(0), b.variable(last)
        with b.loop(regions[0].begin, regions[0].end, tiling.depth):
            b.await_copies(but=tiling.stages - 2)
            b.barrier()  # the oldest slice has arrived, and the one before it is done with
            stage, depth = oldest.get(), tiling.depth // tiling.slabs
            if is_ordinary:
                for k in range(0, depth, core.step):
                    core.multiply(*slices(stage), k)
                    if k == 0:  # whose last instructions hide the arithmetic on addresses
                        fetch(free.get())
            else:  # rare, so it is kept short
                fetch(free.get())
                with b.loop(0, depth, core.step) as each:
                    core.multiply(*slices(stage), each)
            free.set(stage)
            oldest.set(b.select(stage.equals(last), 0, stage + self._stage))
        b.await_copies()

    def _finish(self, b: BlockBuilder, core: Core, layer: Reg, top: Reg, left: Reg) -> None:
        tiling, band, pitch = self.tiling, self._band, self.tiling.columns + LANES
        memory, epilogue = b.launch_memory(widened(self.dtype)), self.epilogue
        height = b.smaller(b.size(self.left.length) - top, tiling.rows)

        def drain(first: Reg, lanes: int) -> None:
            vectors, lines = tiling.columns // lanes, b.smaller(height - first, band)
            down = min(band, 32) if epilogue.runs_along_rows else max(THREADS // vectors, 1)
            across = THREADS // down
            if epilogue.runs_along_rows:
                own_vector, own_line = unravel(b.thread, [b.constant(across), b.constant(down)])
            else:
                own_line, own_vector = unravel(b.thread, [b.constant(down), b.constant(across)])
            reach = min(down * (ROWS_AT_ONCE if epilogue.reads_matrices else 1), max(band, down))
            width = b.smaller(b.size(self.right.length) - left, tiling.columns)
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
        is_whole = are_multiples(b, [self.right.length], LANES)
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
