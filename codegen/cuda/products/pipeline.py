"""The main loop of a product: later slices are on their way while the present one is multiplied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import BlockBuilder
from glassnet.codegen.cuda.products.cores import Core, core_for
from glassnet.codegen.cuda.products.fetching import Fetcher, MatrixReader, Region, both_ways
from glassnet.codegen.cuda.products.operands import Matrix
from glassnet.codegen.cuda.products.tilings import Tiling
from glassnet.codegen.loops import Reg
from glassnet.codegen.steps import Arguments
from glassnet.graph.dtypes import DType


class Pipeline(NamedTuple):
    """Its stages take the start of the launch's shared memory."""

    tiling: Tiling
    left: MatrixReader
    right: MatrixReader
    dtype: DType
    """Of the sums."""

    @staticmethod
    def of(
        tiling: Tiling, left: Matrix, right: Matrix, dtype: DType, arguments: Arguments
    ) -> Pipeline:
        rows = MatrixReader.of(left, tiling.rows, tiling.depth, arguments)
        columns = MatrixReader.of(right, tiling.columns, tiling.depth, arguments)
        return Pipeline(tiling, rows, columns, dtype)

    @property
    def nbytes(self) -> int:
        return self.tiling.stages * self._stage

    @property
    def _stage(self) -> int:
        return self.left.slice.nbytes + self.right.slice.nbytes

    def multiply(self, b: BlockBuilder, regions: Sequence[Region]) -> Core:
        """Sum one tile. A barrier must stand between this and any other use of that memory."""
        core = core_for(b, self.tiling, (self.left.slice, self.right.slice), self.dtype)
        for is_ordinary in both_ways(b, (self.left, self.right)):
            self._accumulate(b, core, regions, is_ordinary)
        return core

    def _accumulate(
        self, b: BlockBuilder, core: Core, regions: Sequence[Region], is_ordinary: bool
    ) -> None:
        tiling, last = self.tiling, (self.tiling.stages - 1) * self._stage
        fetchers = [
            Fetcher(b, source, region, is_ordinary)
            for source, region in zip((self.left, self.right), regions)
        ]

        def slices(stage: Reg) -> tuple[Reg, Reg]:
            left, right = self.left.slice, self.right.slice
            return b.launch_memory(left.dtype, stage), b.launch_memory(
                right.dtype, stage + left.nbytes
            )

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
