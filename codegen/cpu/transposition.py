"""The template for copies that transpose: they go through square tiles of registers."""

from __future__ import annotations

from dataclasses import dataclass

from glassnet.codegen.cpu.vectors import walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, Strided, axes_of, count
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT32, DType

STRIP = 64
"""One item of work writes rows of up to this many elements."""
SMALLEST_SIDE = 4
OUTER_LOOPS = 3
"""Every kernel has at least this many, so that nearly all copies share one."""

Loop = tuple[Argument, Argument, Argument]
"""An extent, the source's stride and the destination's."""


class TranspositionKernel(Kernel):
    """The source is contiguous along `across`, and the destination along `down`."""

    dtype: DType
    source: tuple[Argument, Argument]
    destination: tuple[Argument, Argument]
    outer: tuple[Loop, ...]
    across: Loop
    down: Loop

    def build(self, target: Target) -> Builder:
        b, side = KernelBuilder(), min(target.lanes(self.dtype), 16)
        (width, _, write_pitch), (height, read_pitch, _) = (
            map(b.size, loop) for loop in (self.across, self.down)
        )
        extents = [b.size(loop[0]) for loop in self.outer]
        extents += [(height + STRIP - 1) // STRIP, (width + side - 1) // side]
        with walk(b, extents, b.begin, b.end) as (_, (*outer, strip, column)):
            source, destination = (
                b.array(buffer, self.dtype)
                + b.size(offset)
                + sum(at * b.size(loop[which]) for at, loop in zip(outer, self.outer))
                for which, (buffer, offset) in enumerate((self.source, self.destination), start=1)
            )
            left = column * side
            with b.loop(strip * STRIP, b.smaller((strip + 1) * STRIP, height), side) as top:
                tile = Tile(b, side, b.smaller(height - top, side), b.smaller(width - left, side))
                vectors = tile.read(source + left + top * read_pitch, read_pitch)
                tile.write(destination + left * write_pitch + top, write_pitch, vectors)
        return b


@dataclass
class Tile:
    """A square of registers, of which `rows` and `columns` lie inside the source."""

    b: Builder
    side: int
    rows: Reg
    columns: Reg

    def read(self, line: Reg, pitch: Reg) -> list[Reg]:
        b, vectors = self.b, []
        for row in range(1, self.side + 1):
            vectors.append(b.load(line, self.side, self._first(self.columns)))
            line += b.select(self.rows > row, pitch, 0)
        return self._transposed(vectors)

    def write(self, first: Reg, pitch: Reg, vectors: list[Reg]) -> None:
        b = self.b

        def store(mask: Reg | None) -> None:
            with b.forever():
                line = b.variable(first)
                for written, vector in enumerate(vectors, start=1):
                    b.store(line.get(), vector, mask)
                    b.leave_if(self.columns <= written)
                    line.set(line.get() + pitch)

        with b.when(self.rows.equals(self.side)):
            store(None)  # a masked store is slow on some processors
        with b.otherwise():
            store(self._first(self.rows))

    def _first(self, count: Reg) -> Reg:
        return self.b.lane_numbers(self.side, INT32) < self.b.convert(count, INT32)

    def _transposed(self, vectors: list[Reg]) -> list[Reg]:
        """Each round swaps one bit of the row number with the same bit of the lane number."""
        side, bit = self.side, 1
        while bit < side:
            low = [lane - bit + side if lane & bit else lane for lane in range(side)]
            high = [lane + side if lane & bit else lane + bit for lane in range(side)]
            vectors = [
                self.b.shuffle(vectors[row & ~bit], vectors[row | bit], high if row & bit else low)
                for row in range(side)
            ]
            bit *= 2
        return vectors


def transposition_launch(
    source: Strided, destination: Strided, order: Order, target: Target
) -> Launch | None:
    """The launch for a copy, if it is a transposition that is large enough for tiles."""
    if source.buffer is None or destination.buffer is None or source.buffer.dtype.itemsize < 4:
        return None
    for axis, stride in enumerate(source.strides):
        if isinstance(stride, int) and stride < 0:  # read forwards, and write backwards
            last, length = source.shape[axis] - 1, source.shape[axis]
            source, destination = (
                each.sliced(axis, last, length, -1) for each in (source, destination)
            )
    assert source.buffer is not None and destination.buffer is not None
    axes = axes_of(destination.shape, order, [source, destination])
    across, down = (next((axis for axis in axes if axis[1][which] == 1), None) for which in (0, 1))
    if across is None or down is None or across is down or down[1][0] == 0:
        return None
    if any(isinstance(extent, int) and extent < SMALLEST_SIDE for extent, _ in (across, down)):
        return None
    arguments, outer = (
        Arguments(),
        [axis for axis in axes if axis is not across and axis is not down],
    )

    outer = [(1, (0, 0))] * (OUTER_LOOPS - len(outer)) + outer

    def loop(axis: Axis) -> Loop:
        extent, (read, write) = axis
        return arguments.add(extent), arguments.add(read), arguments.add(write)

    dtype = source.buffer.dtype
    kernel = TranspositionKernel(
        dtype,
        (arguments.add(source.buffer), arguments.add(source.offset)),
        (arguments.add(destination.buffer), arguments.add(destination.offset)),
        tuple(map(loop, outer)),
        loop(across),
        loop(down),
    )
    tiles: Dim = dims.ceil_div(across[0], min(target.lanes(dtype), 16))
    return Launch(
        kernel, arguments, count(outer) * dims.ceil_div(down[0], STRIP) * tiles, count(axes)
    )
