"""The tile for Intel's AMX, whose registers are matrices of up to 16 rows of 64 bytes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from glassnet.codegen.cpu.products.micro_kernels import MicroKernel, count_faults, drawn
from glassnet.codegen.cpu.products.tiles import TABLE_ROWS, Tile
from glassnet.codegen.loops import INDEX, Builder, Operand, Reg
from glassnet.codegen.plan import Kernel
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT8, INT64, UINT8, UINT16, named

SIDE, ROW_BYTES = 16, 64
FEATURE = "amx-tile"
_PRODUCTS = {("uint8", "int8"): "tdpbusd", ("bfloat16", "bfloat16"): "tdpbf16ps"}
_SUMS, _LEFT, _RIGHT = ((0, 1), (2, 3)), (4, 5), (6, 7)
"""The registers' numbers. Sums go by the upper or lower rows, and then by the columns."""
_GATHERED_BYTES = 512
"""How much of each row is copied at a time, if the rows lie unevenly."""


class Matrices:
    """The registers, by the definitions of their instructions. Strides are in bytes."""

    def __init__(self, b: Builder, micro: MicroKernel, upper: Operand, lower: Operand) -> None:
        """So many rows have the left factors and the sums, of which neither may be 0."""
        self.b, self.micro = b, micro
        self.heights = [upper, upper, lower, lower, upper, lower, SIDE, SIDE]
        self.start()

    def start(self) -> None:
        self._memory = self.b.stack(INT8, len(self.heights) * SIDE * ROW_BYTES)
        with self.b.loop(0, len(self.heights) * SIDE * ROW_BYTES, ROW_BYTES) as at:
            self.b.store(self._memory + at, self.b.constant(0, INT8, ROW_BYTES))

    def finish(self) -> None:
        pass

    def load(self, register: int, first: Reg, stride: Operand) -> None:
        with self.b.loop(0, self.heights[register]) as row:
            self.b.store(self._row(register, row), self.b.load(first + row * stride, ROW_BYTES))

    def store(self, register: int, first: Reg, stride: Operand) -> None:
        with self.b.loop(0, self.heights[register]) as row:
            self.b.store(first + row * stride, self.b.load(self._row(register, row), ROW_BYTES))

    def multiply(self, sums: int, left: int, right: int) -> None:
        b, micro = self.b, self.micro
        with b.loop(0, self.heights[sums]) as row, b.loop(0, SIDE) as k:
            pieces = (
                (self._row(sums, row), ROW_BYTES, micro.sums),
                (self._row(left, row) + 4 * k, 4, micro.left),
                (self._row(right, k), ROW_BYTES, micro.right),
            )
            vectors = [b.reinterpret(b.load(at, count), named(name)) for at, count, name in pieces]
            b.store(self._row(sums, row), b.reinterpret(micro.defined(b, *vectors), INT8))

    def _row(self, register: int, row: Reg) -> Reg:
        return self._memory + (register * SIDE + row) * ROW_BYTES


class RealMatrices(Matrices):
    def start(self) -> None:
        """Configure the registers, which zeroes them: a version, their widths, their heights."""
        b = self.b
        configuration = b.stack(UINT8, 64)
        b.store(configuration, b.constant(0, UINT8, 64))
        b.store(configuration, 1)
        widths = b.pointer(b.address(configuration + 16), UINT16)
        b.store(widths, b.constant(ROW_BYTES, UINT16, len(self.heights)))
        for register, height in enumerate(self.heights):
            b.store(configuration + 48 + register, b.convert(b.lift(height), UINT8))
        self._do("ldtilecfg", (), configuration)

    def finish(self) -> None:
        self._do("tilerelease", ())

    def load(self, register: int, first: Reg, stride: Operand) -> None:
        self._do("tileloadd64", (register,), first, self.b.lift(stride))

    def store(self, register: int, first: Reg, stride: Operand) -> None:
        self._do("tilestored64", (register,), first, self.b.lift(stride))

    def multiply(self, sums: int, left: int, right: int) -> None:
        self._do(_PRODUCTS[self.micro[:2]], (sums, left, right))

    def _do(self, instruction: str, registers: tuple[int, ...], *operands: Reg) -> None:
        numbers = (self.b.constant(each, INT8) for each in registers)
        self.b.effect("instruction", INDEX, *numbers, *operands, detail=f"llvm.x86.{instruction}")


class MatrixTile(Tile):
    """Two by two matrices of sums. It reads panels as the micro-kernel's own tile would."""

    @staticmethod
    def serving(micro: MicroKernel, run: Dim, columns: Dim, target: Target) -> MatrixTile | None:
        """For a product whose runs fill whole rows of a register."""
        tile, is_offered = MatrixTile(micro, 2 * SIDE, 2, SIDE), FEATURE in target.offered
        fits = isinstance(run, int) and run % tile.depth == 0
        is_narrow = isinstance(columns, int) and columns < SIDE
        return tile if is_offered and micro[:2] in _PRODUCTS and fits and not is_narrow else None

    @property
    def depth(self) -> int:
        return SIDE * self.micro.depth

    @property
    def together(self) -> int:
        return self.micro.depth

    def trial(self, target: Target) -> Kernel | None:
        return MatrixTrial(self.micro) if FEATURE in target.features else None

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=10)
        registers = RealMatrices if FEATURE in target.features else Matrices
        height = b.parameters[0]
        with b.when(height > SIDE):
            self._multiply_by(registers(b, self.micro, SIDE, height - SIDE), halves=2)
        with b.otherwise():
            self._multiply_by(registers(b, self.micro, height, 1), halves=1)
        return b

    def _multiply_by(self, matrices: Matrices, halves: int) -> None:
        b, size, pitch = matrices.b, named(self.micro.left).itemsize, 2 * ROW_BYTES
        _, table, taps, skip, run, panel, sums, resume, _, _ = b.parameters
        cells = list(itertools.product(range(halves), range(2)))

        def places() -> Iterator[tuple[int, Reg, int]]:
            for half, side in cells:
                offset = half * SIDE * pitch + side * ROW_BYTES
                yield _SUMS[half][side], b.pointer(sums, INT8) + offset, pitch

        with b.when(resume.differs(0)):
            for place in places():
                matrices.load(*place)
        weights, end = b.variable(b.pointer(panel, INT8)), (skip + run) * size
        with b.loop(0, taps) as tap, b.loop(skip * size, end, _GATHERED_BYTES) as start:
            addresses = b.pointer(table, INT64) + tap * TABLE_ROWS
            length = b.smaller(end - start, _GATHERED_BYTES)
            lefts = [
                _evenly(b, addresses + half * SIDE, matrices.heights[_LEFT[half]], start, length)
                for half in range(halves)
            ]
            with b.loop(0, length, ROW_BYTES) as k:
                line = weights.get()
                for half, side in cells:
                    if not side:
                        matrices.load(_LEFT[half], lefts[half][0] + k, lefts[half][1])
                    if not half:
                        matrices.load(_RIGHT[side], line + side * ROW_BYTES, pitch)
                    matrices.multiply(_SUMS[half][side], _LEFT[half], _RIGHT[side])
                weights.set(line + self.line_bytes)
        for place in places():
            matrices.store(*place)
        matrices.finish()


def _evenly(b: Builder, addresses: Reg, rows: Operand, start: Reg, length: Reg) -> tuple[Reg, Reg]:
    """Where `length` bytes of some rows lie at one stride, and that stride. They may be copies."""
    first = b.load(addresses)
    stride = b.load(addresses + b.smaller(b.lift(rows) - 1, 1)) - first
    is_uneven, copies = b.variable(b.constant(False, BOOL)), b.stack(INT8, SIDE * _GATHERED_BYTES)
    with b.loop(2, rows) as row:
        is_uneven.set(is_uneven.get() | b.load(addresses + row).differs(first + row * stride))
    with b.when(copied := is_uneven.get()), b.loop(0, rows) as row:
        source = b.pointer(b.load(addresses + row) + start, INT8)
        with b.loop(0, length, ROW_BYTES) as k:
            b.store(copies + row * _GATHERED_BYTES + k, b.load(source + k, ROW_BYTES))
    address = b.select(copied, b.address(copies), first + start)
    return b.pointer(address, INT8), b.select(copied, _GATHERED_BYTES, stride)


class MatrixTrial(Kernel):
    """A function that counts the sums in which the instructions depart from their definitions."""

    micro: MicroKernel

    def build(self, target: Target) -> Builder:
        b, micro, sums = Builder(parameters=0), self.micro, named(self.micro.sums)
        left, right, *results = (b.stack(INT8, SIDE * ROW_BYTES) for _ in range(4))
        with b.loop(0, SIDE) as row:
            for seed, (matrix, name) in enumerate(((left, micro.left), (right, micro.right))):
                numbers = drawn(b, name, SIDE * micro.depth, row * 71 + seed * 1999)
                b.store(matrix + row * ROW_BYTES, b.reinterpret(numbers, INT8))
        for registers, result in zip((RealMatrices, Matrices), results):
            matrices = registers(b, micro, SIDE, 1)
            matrices.load(_LEFT[0], left, ROW_BYTES)
            matrices.load(_RIGHT[0], right, ROW_BYTES)
            for _ in range(2):
                matrices.multiply(_SUMS[0][0], _LEFT[0], _RIGHT[0])
            matrices.store(_SUMS[0][0], result, ROW_BYTES)
            matrices.finish()
        faults = b.variable(0)
        with b.loop(0, SIDE * ROW_BYTES, ROW_BYTES) as at:
            rows = (b.reinterpret(b.load(each + at, ROW_BYTES), sums) for each in results)
            faults.set(faults.get() + count_faults(b, *rows))
        b.finish(faults.get())
        return b
