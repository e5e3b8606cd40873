"""What the loop IR gains on a GPU: a place in the grid, and ways for threads to work together."""

from __future__ import annotations

from glassnet.codegen.loops import INDEX, Kind, Reg
from glassnet.codegen.steps import ArgumentReader, Size
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import DType

THREADS = 256
"""In every block of every kernel. A launch's items are its blocks."""
WARP = 32
LANES = 4
"""The elements that a thread moves at once, where they are adjacent."""


def blocks_for(threads: Dim) -> Dim:
    return dims.ceil_div(threads, THREADS)


class BlockBuilder(ArgumentReader):
    """Builds what one thread does. The launch's arguments are the kernel's parameters."""

    def __init__(self, may_fill_registers: bool = False) -> None:
        """The assembler otherwise spills a few registers where that fits in one more block."""
        super().__init__(parameters=0)
        self.may_fill_registers = may_fill_registers
        self.thread, self.block = self.pure("thread", INDEX), self.pure("block", INDEX)
        self.number = self.block * THREADS + self.thread

    def size(self, size: Size) -> Reg:
        if isinstance(size, int):
            return self.constant(size)
        return self.pure("argument", INDEX, detail=size.position)

    def shared(self, dtype: DType, count: int) -> Reg:
        """Room for `count` elements that the block's threads share."""
        return self.effect("shared", Kind(dtype, pointer=True), detail=count, block=self.body)

    def retype(self, pointer: Reg, dtype: DType) -> Reg:
        return self.pure("retype", Kind(dtype, pointer=True), pointer)

    def load_aligned(self, pointer: Reg, lanes: int) -> Reg:
        """`load`, without its test of whether one instruction can do it."""
        return self.effect("load", Kind(pointer.dtype, lanes), pointer, detail="aligned")

    def store_aligned(self, pointer: Reg, value: Reg) -> None:
        self.effect("store", value.kind, pointer, value, detail="aligned")

    def add_atomically(self, pointer: Reg, value: Reg) -> None:
        self.effect("atomic_add", value.kind, pointer, value)

    def barrier(self) -> None:
        """Wait for the whole block, which must all get here."""
        self.effect("barrier", INDEX)

    def exchange(self, value: Reg, distance: int) -> Reg:
        """The `value` of the thread whose number differs in that bit. The whole warp must ask."""
        return self.effect("exchange", value.kind, value, detail=distance)

    def multiply_tiles(self, left: Reg, right: Reg, sums: Reg) -> Reg:
        """PTX's `mma.m16n8k16` on float16, of which each thread of a warp holds a fragment."""
        return self.effect("mma", sums.kind, left, right, sums)
