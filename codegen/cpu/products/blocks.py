"""The register tile for weights that are stored in blocks. It decodes them as it reads them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from glassnet.codegen.cpu.products.tiles import Tile
from glassnet.codegen.loops import Builder, Reg
from glassnet.graph.dtypes import FLOAT32, INT32
from glassnet.graph.primitives.blocks import Blocks


class BlockTile(Tile):
    """Each lane reads a word of codes at a step. Its further parameters are the panel's scales and
    perhaps its zero points, with a line for each block.
    """

    blocks: Blocks
    has_zeros: bool

    @property
    def depth(self) -> int:
        return 32 // self.blocks.bits

    @property
    def together(self) -> int:
        return INT32.itemsize

    @property
    def line_bytes(self) -> int:
        return self.columns * INT32.itemsize

    @property
    def companions(self) -> int:
        return 1 + self.has_zeros

    def weights(self, b: Builder, line: Reg, k: Reg) -> Iterator[Sequence[Reg]]:
        (bits, size), places = self.blocks, range(0, self.columns, self.lanes)

        def vectors(first: Reg) -> list[Reg]:
            return [b.load(first + place, self.lanes) for place in places]

        words = vectors(b.pointer(b.address(line), INT32))
        for shift in range(0, 32, bits):
            scales, *zeros = (
                vectors(b.pointer(each, FLOAT32) + k // size * self.columns)
                for each in b.parameters[-self.companions :]
            )
            codes = (b.convert(word >> shift & 2**bits - 1, FLOAT32) for word in words)
            centres = zeros[0] if zeros else [b.lift(self.blocks.middle, FLOAT32)] * self.vectors
            yield [(code - zero) * scale for code, zero, scale in zip(codes, centres, scales)]
