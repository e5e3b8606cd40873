"""The register tile for weights that are stored in blocks. It decodes them as it reads them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.tiles import Tile
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.graph.dtypes import FLOAT32, INT8, INT32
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
    def plain(self) -> Tile:
        """The tile for decoded weights."""
        return Tile(self.micro, self.rows, self.vectors, self.lanes)

    @property
    def steps_in_a_chunk(self) -> int:
        return self.plain.steps_in_a_chunk // self.depth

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


class Decoder(Kernel):
    """`decode(skip, run, panel, result, *companions)` writes what the tile would multiply by."""

    tile: BlockTile

    def build(self, target: Target) -> Builder:
        b, tile = Builder(parameters=4 + self.tile.companions), self.tile
        skip, run, panel, result = b.parameters[:4]
        with b.loop(0, run // tile.depth) as step:
            line, k = b.pointer(panel, INT8) + step * tile.line_bytes, step * tile.depth
            place = b.pointer(result, FLOAT32) + k * tile.columns
            for vector in itertools.chain.from_iterable(tile.weights(b, line, skip + k)):
                b.store(place, vector)
                place += tile.lanes
        return b


class Decoding(NamedTuple):
    """How several tiles share the decoding of a chunk: a plain tile then reads it from `room`."""

    decoder: Argument
    multiply: Argument
    room: Argument
    each: Argument
    """The elements that a worker has there."""

    @staticmethod
    def of(emitter: Emitter, arguments: Arguments, tile: BlockTile) -> Decoding:
        each = tile.plain.steps_in_a_chunk * tile.columns
        room = emitter.scratch(FLOAT32, each * emitter.threads)
        add = arguments.add
        return Decoding(add(Decoder(tile)), add(tile.plain), add(room), add(each))
