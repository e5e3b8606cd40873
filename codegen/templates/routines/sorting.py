"""Sorting, and finding the first few of an order, as a stable merge sort of integer keys."""

from __future__ import annotations

import math

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.templates.teams import Job, Place, Routine, Scratch, Team
from glassnet.graph import dims
from glassnet.graph.dtypes import INT32, INT64, DType, extremes, is_real, widened
from glassnet.graph.primitives.sequential import Sort

_BLOCK = 128
"""So many elements are skipped at once if none of them can be among the first."""


def _key_type(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def _key(b: Builder, x: Reg, ascending: bool) -> Reg:
    """An integer that is smaller for what comes earlier."""
    dtype = _key_type(x.dtype)
    if is_real(x.dtype):
        x, highest = functions.cast(b, x, widened(x.dtype)), extremes(dtype)[1]
        bits = b.reinterpret(x, dtype)
        size = bits & highest
        key = b.select(x.differs(x), highest, b.select(bits < 0, -size, size))
    else:
        key = b.convert(x, dtype)
        if x.dtype.kind == "u" and x.dtype.itemsize == dtype.itemsize:
            key ^= extremes(dtype)[0]
    return key if ascending else ~key


class _Entries:
    """Keys with their positions, in one half of the scratch arrays. Merging fills the other."""

    def __init__(self, team: Team, keys: Scratch, positions: Scratch) -> None:
        self._team, self._b = team, team.b
        self._keys, self._positions = keys.start(team), positions.start(team)
        self._room, self._half = team.b.size(keys.room) // 2, team.b.variable(0)

    def key(self, index: Reg) -> Reg:
        return self._b.load(self._keys + (self._half.get() + index))

    def position(self, index: Reg) -> Reg:
        return self._b.load(self._positions + (self._half.get() + index))

    def put(self, index: Reg, key: Reg, position: Reg, in_other_half: bool = False) -> None:
        at = (self._room - self._half.get() if in_other_half else self._half.get()) + index
        self._b.store(self._keys + at, key)
        self._b.store(self._positions + at, position)

    def sort(self, count: Reg) -> None:
        """The first `count`, by merging ever longer runs. Each member makes its part of a pass."""
        b, (first, last) = self._b, self._team.part(count)
        with b.loop(0, b.smaller(count, 62)) as doublings:
            run = b.constant(1) << doublings
            with b.when(run < count):
                with b.loop(first & -(2 * run), last, 2 * run) as start:
                    middle, end = (b.smaller(start + runs * run, count) for runs in (1, 2))
                    self._merge(start, middle, end, b.larger(first, start), b.smaller(last, end))
                self._team.wait()
                self._half.set(self._room - self._half.get())

    def _merge(self, start: Reg, middle: Reg, end: Reg, first: Reg, last: Reg) -> None:
        """Make the entries `first..last` of what the runs before and after `middle` merge to."""
        b = self._b
        left = b.variable(start if self._team.size == 1 else self._split(start, middle, end, first))
        right = b.variable(middle + first - left.get())
        with b.loop(first, last) as index:
            i, j = left.get(), right.get()
            one, other = self.key(i), self.key(j)  # there is room for one beyond the last
            is_left = (i < middle) & ((j >= end) | (one <= other))
            key, position = b.select(is_left, one, other), self.position(b.select(is_left, i, j))
            self.put(index, key, position, in_other_half=True)
            left.set(i + b.convert(is_left, INT64))
            right.set(j + b.convert(~is_left, INT64))

    def _split(self, start: Reg, middle: Reg, end: Reg, index: Reg) -> Reg:
        """How far a merge has come in its left run when it reaches `index`, by bisection."""
        b = self._b
        low = b.variable(b.larger(start, index - (end - middle)))
        high = b.variable(b.smaller(middle, index))
        with b.loop(0, b.smaller(middle - start, 62)), b.when(low.get() < high.get()):
            i = (low.get() + high.get()) >> 1
            is_taken = self.key(i) <= self.key(middle + index - i - 1)
            low.set(b.select(is_taken, i + 1, low.get()))
            high.set(b.select(is_taken, high.get(), i))
        return low.get()


class SortRows(Routine):
    """An item is a row."""

    data: Place
    result: Place
    keys: Scratch
    positions: Scratch
    length: Argument
    count: Argument
    ascending: bool
    lanes: int

    def run(self, team: Team) -> None:
        b, entries = team.b, _Entries(team, self.keys, self.positions)
        length, count = b.size(self.length), b.size(self.count)
        row = self.data.start(team) + team.item * length
        result = self.result.start(team) + team.item * count
        if team.size == 1:
            self._select(team, entries, row, result)
            return
        team.share(
            b.constant(0), length, 1, lambda at, _: entries.put(at, self._key(b, row + at), at)
        )
        team.wait()
        entries.sort(length)
        team.share(
            b.constant(0), count, 1, lambda at, _: b.store(result + at, entries.position(at))
        )

    def _key(self, b: Builder, pointer: Reg, lanes: int = 1, mask: Reg | None = None) -> Reg:
        return _key(b, b.load(pointer, lanes, mask), self.ascending)

    def _select(self, team: Team, entries: _Entries, row: Reg, result: Reg) -> None:
        """Enter only what beats a bar, which rises each time that twice enough have been sorted.

        The bar starts at the last value of all. Elements that have it are in order as they are.
        """
        b, dtype = team.b, self.data.dtype
        length, count = b.size(self.length), b.size(self.count)
        highest = math.nan if is_real(dtype) else extremes(dtype)[1]
        last = b.constant(highest if self.ascending else extremes(dtype)[0], dtype)
        worst = _key(b, last, self.ascending)
        bar, entered = b.variable(worst), b.variable(0)
        with b.loop(0, length, _BLOCK) as start:
            stop, best = b.smaller(start + _BLOCK, length), b.variable(b.splat(worst, self.lanes))

            def look(at: Reg, mask: Reg | None) -> None:
                best.set(b.smaller(best.get(), self._key(b, row + at, self.lanes, mask)))

            team.share(start, stop, self.lanes, look)
            is_promising = functions.fold_lanes(b, "minimum", best.get()) < bar.get()
            with b.when(is_promising), b.loop(start, stop) as at:
                entries.put(entered.get(), key := self._key(b, row + at), at)
                entered.set(entered.get() + b.convert(key < bar.get(), INT64))
            with b.when(stop.equals(length) | (entered.get() > 2 * count)):
                entries.sort(entered.get())
                with b.when(entered.get() >= count):
                    entered.set(count)
                    bar.set(entries.key(count - 1))
        with b.loop(0, entered.get()) as at:
            b.store(result + at, entries.position(at))
        with b.when(entered.get() < count), b.loop(0, length) as at:
            filled = entered.get()
            with b.when((filled < count) & self._key(b, row + at).equals(worst)):
                b.store(result + filled, at)
                entered.set(filled + 1)


def sort(job: Job, primitive: Sort, data: Strided, result: Strided) -> Launch:
    *outer, length = data.shape
    count, source = primitive.count, job.place(data)
    rows = dims.product(outer) * dims.minimum(count, 1)
    most = dims.minimum(length, 2 * count + _BLOCK) if job.teams.size == 1 else length
    scratch = (job.scratch(each, 2 * most + 2, rows) for each in (_key_type(source.dtype), INT64))
    routine = SortRows(
        source, job.place(result), next(scratch), next(scratch), job.add(length), job.add(count),
        primitive.ascending, job.teams.lanes,
    )  # fmt: skip
    return job.launch(routine, rows, rows * (length + 100 * most))
