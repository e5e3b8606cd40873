"""The ways to cut a product into tiles, and what each costs. `make tune-gpu` writes the table."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from glassnet.codegen.cuda.blocks import WARP, WIDEST
from glassnet.codegen.loops import Operand
from glassnet.codegen.options import Options
from glassnet.codegen.target import THREADS, Target
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, DType, is_half, named

TABLE = Path(__file__).with_name("tilings.json")
SHORTEST_PART = 2
"""In slices."""

Arithmetic = Literal["float32", "float16", "tf32", "int8", "other"]
"""What has tilings of its own. Bfloat16 takes those of float16."""

FACTORS = {"float32": "f4", "float16": "f2", "tf32": "f4", "int8": "i1", "other": "f8"}
"""The widest dtype that each reads."""


def arithmetic_of(factors: Sequence[DType], sums: DType, options: Options) -> Arithmetic:
    left, right = factors
    if options.target.has_tensor_cores:
        if left == right and is_half(left):
            return "float16"
        if left == right == FLOAT32 and options.precision == "tf32":
            return "tf32"
        if (left.itemsize, right, sums) == (1, INT8, INT32):
            return "int8"
    return "float32" if sums == FLOAT32 else "other"


class Slice(NamedTuple):
    """One step of the depth of an operand's tile, in shared memory. It runs as the operand does."""

    side: int
    depth: int
    runs_along_depth: bool
    dtype: DType

    @property
    def pitch(self) -> int:
        """Padding puts the lines that a warp reads at once into different banks."""
        vector = WIDEST // self.dtype.itemsize
        if self.runs_along_depth:
            return (self.depth // vector | 1) * vector
        return self.side + max(vector, 8)

    @property
    def nbytes(self) -> int:
        lines = self.side if self.runs_along_depth else self.depth
        return lines * self.pitch * self.dtype.itemsize

    def place(self, index: Operand, k: Operand) -> Operand:
        return index * self.pitch + k if self.runs_along_depth else index + k * self.pitch


class Tiling(NamedTuple):
    """A block computes `rows` by `columns` sums, and takes in `depth` products of each at a time.

    Each worker, a thread or on tensor cores a warp, keeps `height` by `width` of the sums. Where
    that takes only some of the workers, they form several slabs, which share out each slice.
    """

    arithmetic: Arithmetic
    rows: int
    columns: int
    depth: int
    height: int
    width: int
    stages: int
    """The slices that are in shared memory, or on their way there."""
    resident: int
    """The blocks that run on a multiprocessor at once."""

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def uses_tensor_cores(self) -> bool:
        return self.arithmetic in ("float16", "tf32", "int8")

    @property
    def unit(self) -> str:
        """What an algorithm's name ends in."""
        return (
            " in tf32" if self.arithmetic == "tf32" else " on tensor cores" * self.uses_tensor_cores
        )

    @property
    def workers(self) -> int:
        return THREADS // WARP if self.uses_tensor_cores else THREADS

    @property
    def slabs(self) -> int:
        return self.workers * self.height * self.width // (self.rows * self.columns)

    def fitted(self, target: Target) -> Tiling | None:
        """With no more stages than the target has room for, if that leaves a pipeline."""
        dtype = named(FACTORS[self.arithmetic])
        stage = sum(
            max(Slice(side, self.depth, way, dtype).nbytes for way in (False, True))
            for side in (self.rows, self.columns)
        )
        stages = min(self.stages, target.shared_bytes // stage)
        return self._replace(stages=stages) if stages >= 2 else None


class Problem(NamedTuple):
    batch: Dim
    rows: Dim
    columns: Dim
    depth: Dim
    processors: int

    @property
    def size(self) -> Dim:
        return self.batch * self.rows * self.columns

    def tiles(self, tiling: Tiling) -> Dim:
        down = dims.ceil_div(self.rows, tiling.rows)
        return self.batch * down * dims.ceil_div(self.columns, tiling.columns)

    def parts(self, tiling: Tiling) -> Dim:
        """Into how many to cut the depth: until the device is full, or they get too short."""
        room = dims.floor_div(self.processors * tiling.resident, self.tiles(tiling))
        return dims.maximum(dims.minimum(room, self.depth // (SHORTEST_PART * tiling.depth)), 2)

    def slices(self, tiling: Tiling, parts: Dim) -> Dim:
        """Of each part."""
        return dims.ceil_div(dims.ceil_div(self.depth, tiling.depth), parts)

    def work(self, tiling: Tiling, parts: Dim) -> tuple[Dim, ...]:
        """What the busiest multiprocessor has to do, in the units of `Costs`."""
        blocks = dims.ceil_div(self.tiles(tiling) * parts, self.processors)
        rounds, slices = dims.ceil_div(blocks, tiling.resident), self.slices(tiling, parts)
        return blocks, blocks * slices, rounds, rounds * slices


class Costs(NamedTuple):
    """In nanoseconds. A round is of blocks that run together, and hide each other's waits."""

    block: int
    slice: int
    round: int
    slice_of_round: int


@functools.cache
def tilings(arithmetic: Arithmetic, target: Target) -> dict[Tiling, Costs]:
    """From the largest tile to the smallest."""
    rows = json.loads(TABLE.read_text("utf-8"))["tilings"]
    listed = ((Tiling(*tiling), Costs(*costs)) for tiling, costs in rows)
    return {
        fitted: costs
        for tiling, costs in listed
        if tiling.arithmetic == arithmetic and (fitted := tiling.fitted(target))
    }
