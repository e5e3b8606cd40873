"""The template for attention. A block has a few queries of one head, and goes over tiles of keys.

Each sweep of the formula is one such pass, and the last multiplies its weights by the values. The
scores of the first tiles wait in shared memory for the later sweeps. The rest are computed again.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence

from glassnet.codegen import functions
from glassnet.codegen.cuda.blocks import LANES, BlockBuilder, GridKernel, operations
from glassnet.codegen.cuda.products.cores import Core, core_for
from glassnet.codegen.cuda.products.fetching import Fetcher, MatrixReader, Region, both_ways
from glassnet.codegen.cuda.products.operands import Matrix
from glassnet.codegen.cuda.products.pipeline import Pipeline
from glassnet.codegen.cuda.products.tilings import Arithmetic, Slice, Tiling, arithmetic_of
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis, Strided, axes_of, count
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.attention import draft_weights
from glassnet.codegen.templates.choosing import add_first, both
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft, Formula
from glassnet.codegen.templates.positions import Position, unravel
from glassnet.codegen.templates.sweeps import nothing, sweep_numbers
from glassnet.graph import dims
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.ir import Value

KEYS = 64
"""In a tile."""
MANY_QUERIES, FEW_QUERIES = 64, 16
MANY_FEATURES, FEW_FEATURES = 128, 64
"""Of the result. Further ones go to other blocks, which compute the same weights."""
_RESERVED_BYTES = 1024
"""Of shared memory, what the driver keeps for each block."""


class AttentionKernel(GridKernel):
    """The formula's loops are the leading ones, the queries and the keys.

    Shared memory has room for operands on their way, then a tile of weights, and then scores.
    """

    formula: Formula
    """It stores nothing, but its last access is to the result, with features in place of keys."""
    weight: int
    leading: tuple[Argument, ...]
    depth: Argument
    scoring: Pipeline
    mixing: Tiling
    """Of the product of weights and values."""
    values: MatrixReader
    kept: int
    """The keys whose scores there is room for. The last tile of that room serves all later ones."""

    @property
    def variant(self) -> str:
        return f"{self.mixing}{self.mixing.unit}"

    @property
    def words(self) -> Iterable[object]:
        return "attention", self.weights.dtype, self.variant, *operations(self.formula)

    @property
    def team(self) -> int:
        """The threads that sweep a row. They are neighbours, and take neighbouring keys."""
        return THREADS // self.mixing.rows

    @property
    def weights(self) -> Slice:
        return Slice(self.mixing.rows, KEYS, True, self.values.slice.dtype)

    @property
    def staging_bytes(self) -> int:
        results = self.mixing.rows * (self.mixing.columns + LANES) * FLOAT32.itemsize
        return max(self.scoring.nbytes, self.values.slice.nbytes, results)

    @property
    def shared_bytes(self) -> int:
        scores = self.mixing.rows * (self.kept + self.team) * FLOAT32.itemsize
        return self.staging_bytes + self.weights.nbytes + scores

    def build(self, target: Target) -> BlockBuilder:
        block, terms = _Block(self), self.formula.terms
        ready = sweep_numbers(terms)
        for number in range(max(ready)):
            folds = [i for i, t in enumerate(terms) if t.op == "reduce" and ready[i] == number + 1]
            block.fold(folds, is_first=number == 0)
        block.store(block.mix(is_first=max(ready) == 0))
        return block.b


class _Block:
    def __init__(self, kernel: AttentionKernel) -> None:
        self._kernel, tiling = kernel, kernel.mixing
        self.b = b = BlockBuilder(tiling.resident)
        self._queries, self._keys, self._features = (
            b.size(x.length) for x in (kernel.scoring.left, kernel.scoring.right, kernel.values)
        )
        down = (self._queries + tiling.rows - 1) // tiling.rows
        across = (self._features + tiling.columns - 1) // tiling.columns
        *self._head, top, left = unravel(b.block, [*map(b.size, kernel.leading), down, across])
        self._top, self._left = top * tiling.rows, left * tiling.columns
        self._line, self._member = b.thread // kernel.team, b.thread % kernel.team
        self._query = b.smaller(self._top + self._line, self._queries - 1)
        self._totals: dict[int, Reg] = {}
        self._weights = b.launch_memory(kernel.weights.dtype, kernel.staging_bytes)
        self._scores = b.launch_memory(FLOAT32, kernel.staging_bytes + kernel.weights.nbytes)
        self._pitch = kernel.kept + kernel.team  # which gives each thread of a warp its own bank

    def fold(self, folds: Sequence[int], is_first: bool) -> None:
        """One sweep, after which each thread knows these reductions of its row."""
        b, terms, team = self.b, self._kernel.formula.terms, self._kernel.team
        totals = {index: b.variable(nothing(b, terms[index], 1)) for index in folds}

        def include(index: int, value: Reg) -> None:
            so_far = totals[index].get()
            operands = b.convert(value, so_far.dtype), so_far
            totals[index].set(functions.evaluate(b, terms[index].detail, operands))

        with (
            self._tiles(is_first) as first,
            b.unrolled(4, self._member, b.smaller(self._keys - first, KEYS), team) as key,
        ):
            at = self._at(first, key)
            for index in folds:
                include(index, at[terms[index].operands[0]])
        for index, total in totals.items():
            for bit in range(team.bit_length() - 1):
                include(index, b.exchange(total.get(), 1 << bit))
            self._totals[index] = b.convert(total.get(), terms[index].dtype)

    def mix(self, is_first: bool) -> Core:
        """The last sweep. A tile's values arrive while its weights are computed."""
        b, kernel, weights = self.b, self._kernel, self._kernel.weights
        core = core_for(b, kernel.mixing, (weights, kernel.values.slice), FLOAT32)
        values = b.launch_memory(weights.dtype)
        with self._tiles(is_first) as first:
            region = Region(self._head, self._left, first, self._keys)
            for is_ordinary in both_ways(b, [kernel.values]):
                Fetcher(b, kernel.values, region, is_ordinary).fetch(values)
            b.end_batch_of_copies()
            last = self._keys - first - 1
            with b.unrolled(4, self._member, KEYS, kernel.team) as key:
                weight = self._at(first, b.smaller(key, last))[kernel.weight]
                weight = functions.cast(b, b.select(key <= last, weight, 0), weights.dtype)
                b.store(self._weights + weights.place(self._line, key), weight)
            b.await_copies()
            b.barrier()
            with b.unrolled(2, 0, KEYS // kernel.mixing.slabs, core.step) as k:
                core.multiply(self._weights, values, k)
        return core

    def store(self, core: Core) -> None:
        b, tiling, formula = self.b, self._kernel.mixing, self._kernel.formula
        sums, pitch = b.launch_memory(FLOAT32), tiling.columns + LANES
        b.barrier()
        self._collect(core, tiling, sums, pitch)
        with b.loop(b.thread, tiling.rows * tiling.columns, THREADS) as number:
            line, column = number // tiling.columns, number % tiling.columns
            query, feature = self._top + line, self._left + column
            with b.when((query < self._queries) & (feature < self._features)):
                at = Position(b, formula, [*self._head, query, feature])
                place, _ = at.locate(len(formula.accesses) - 1, FLOAT32)
                b.store(place, b.load(sums + (line * pitch + column)))

    @contextlib.contextmanager
    def _tiles(self, is_first: bool) -> Iterator[Reg]:
        """A loop over each tile's first key. Its scores are there, and the staging room is free."""
        b, scoring, kept = self.b, self._kernel.scoring, self._kernel.kept
        with b.loop(0, self._keys, KEYS) as first:
            b.barrier()
            is_lost = (self._keys > kept) & (first >= kept - KEYS)
            with contextlib.nullcontext() if is_first else b.when(is_lost):
                depth = b.constant(0), b.size(self._kernel.depth)
                core = scoring.multiply(
                    b, [Region(self._head, x, *depth) for x in (self._top, first)]
                )
                self._collect(core, scoring.tiling, self._scores_from(first), self._pitch)
            yield first

    def _collect(self, core: Core, tiling: Tiling, memory: Reg, pitch: int) -> None:
        """Put a tile's sums where the whole block sees them. The slabs take turns to add theirs."""
        b = self.b
        for slab in range(tiling.slabs):
            with b.when(core.slab.equals(slab)):
                for row, column, sums in core.results():
                    place = memory + (row * pitch + column)
                    b.store(place, sums + b.load(place, sums.lanes) if slab else sums)
            b.barrier()

    def _scores_from(self, first: Reg) -> Reg:
        return self._scores + self.b.smaller(first, self._kernel.kept - KEYS)

    def _at(self, first: Reg, key: Reg) -> Position:
        """In this thread's row, at one of the keys of the tile from `first` on."""
        at = Position(self.b, self._kernel.formula, [*self._head, self._query, first + key])
        score = self.b.load(self._scores_from(first) + (self._line * self._pitch + key))
        at.known.update({0: score, **self._totals})
        return at


def add_attention(emitter: Emitter, value: Value, result: Strided) -> None:
    """Blocks take many queries if there is room for them, and if that leaves enough blocks."""
    draft, weight = draft_weights(emitter, value, emitter.locate)
    operands = [emitter.stored(each) for each in value.operands[:3]]
    queries, features = result.shape[-2:]

    def add(launch: Launch) -> None:
        launch.computes = [value]
        emitter.emit(launch)

    arms = []
    for rows in MANY_QUERIES, FEW_QUERIES:
        for columns, is_wide in (MANY_FEATURES, features - FEW_FEATURES), (FEW_FEATURES, 1):
            launch = _launch(emitter, draft.fork(), weight, [*operands, result], rows, columns)
            is_tall = both(queries - FEW_QUERIES, 2 * launch.items - emitter.threads)
            if launch.kernel.shared_bytes <= emitter.target.shared_bytes:
                pays = both(is_wide, 1 if rows == FEW_QUERIES else is_tall)
                arms.append((pays, functools.partial(add, launch)))
    add_first(emitter, arms)


def _tiling(arithmetic: Arithmetic, rows: int, columns: int, depth: int) -> Tiling:
    """With the smallest shares that the cores can have, or else with a share for each worker."""
    tiling = Tiling(arithmetic, rows, columns, depth, LANES, LANES, stages=2, resident=2)
    side = 16 if tiling.uses_tensor_cores else LANES
    return tiling._replace(height=side, width=max(side, rows * columns // (tiling.workers * side)))


def _launch(
    emitter: Emitter, draft: Draft, weight: int, arrays: Sequence[Strided], rows: int, columns: int
) -> Launch:
    """`arrays` are the queries, keys, values and results."""
    *operands, result = arrays
    arguments, rank, dtype = draft.arguments, len(draft.shape) - 2, operands[0].dtype
    draft.arrays = walked = [*draft.arrays, result]
    leading = axes_of(draft.shape, range(rank), [*walked, *operands])

    def matrix(number: int, side: int, depth: int) -> Matrix:
        array, strides = operands[number], [x[len(walked) + number] for _, x in leading]
        across, deep = (axes_of(array.shape, [axis], [array]) for axis in (side, depth))
        return Matrix(array, strides, across, deep)

    def along(axis: int) -> Axis:
        return draft.shape[axis], tuple(each.strides[axis] for each in walked)

    arithmetic = arithmetic_of((dtype, dtype), FLOAT32, emitter.options)
    scoring = _tiling(arithmetic, rows, KEYS, 128 // dtype.itemsize)
    kernel = AttentionKernel(
        draft.finish([*leading, along(-2), along(-1)]),
        weight,
        tuple(arguments.add(extent) for extent, _ in leading),
        arguments.add(operands[0].shape[-1]),
        Pipeline.of(scoring, matrix(0, -2, -1), matrix(1, -1, -2), FLOAT32, arguments),
        _tiling(arithmetic, rows, columns, KEYS),
        MatrixReader.of(matrix(2, -1, -2), columns, KEYS, arguments),
        KEYS,
    )
    spare = emitter.target.shared_bytes // scoring.resident - _RESERVED_BYTES - kernel.shared_bytes
    kernel = kernel._replace(kept=KEYS + max(spare // (rows * KEYS * FLOAT32.itemsize), 0) * KEYS)
    tiles = map(dims.ceil_div, result.shape[-2:], (rows, columns))
    return Launch(kernel, arguments, count(leading) * dims.product(tiles), cycles=0)
