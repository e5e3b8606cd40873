"""The native half of the runtime: the plan runner and the thread pool, written in the loop IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from glassnet.codegen.cpu.pool_state import COPIED_BYTES, LINE, RECORD_WORDS, Field, Log
from glassnet.codegen.loops import INDEX, Builder, Reg
from glassnet.codegen.plan import Kernel, Opcode
from glassnet.codegen.target import ALIGNMENT, Target
from glassnet.graph.dtypes import INT64, UINT8

INSTRUCTION_WORDS = 5
OPEN = 1 << 20
WORTH_SHARING = 8_000
"""Cycles below which a launch stays on the calling thread."""
SMALLEST_CLAIM = 2_000
ROWS_AHEAD = 8
INTERRUPT_CYCLES = 200_000_000
"""The runner returns after about this much work, so that Python can notice Ctrl-C."""
PIECE_CYCLES = 5 * INTERRUPT_CYCLES
"""A launch of several times this much is made in pieces, with a return after each."""
PIECE_SHIFT = 32
"""The bits of a position above this one count the pieces of its launch that are done."""
JOBS_BETWEEN_MOVES = 64
MASK_WORDS = 16
SPINS, YIELDS = 1_000, 2_000
"""An idle thread spins, then yields its core, and after about a millisecond sleeps."""


class Runner(Kernel):
    """`run(pool, instructions, frame, position)` returns the position at which it stopped.

    That is a `YIELD`, the launch of a kernel that is not loaded, or anywhere after much work.
    A runner with a `clock` takes a `Log` as one more argument, and also stops when that is full. It
    is a function of its own, so that the other pays nothing for it.
    """

    clock: str = ""
    """`clock_gettime`, or the name of a function that stores a count of ticks."""

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=5 if self.clock else 4)
        pool, instructions, frame = (b.pointer(each, INT64) for each in b.parameters[:3])
        position = b.variable(b.parameters[3] & (1 << PIECE_SHIFT) - 1)
        piece, spent = b.variable(b.parameters[3] >> PIECE_SHIFT), b.variable(0)
        with b.forever():
            here = position.get()
            opcode, *operands = (
                b.load(instructions + (here * INSTRUCTION_WORDS + i))
                for i in range(INSTRUCTION_WORDS)
            )
            with b.when(opcode.equals(Opcode.YIELD) | (spent.get() > INTERRUPT_CYCLES)):
                b.finish(here)
            position.set(here + 1)
            with b.when(opcode.equals(Opcode.LAUNCH)):
                kernel, items, cycles = (b.load(frame + operands[i]) for i in (0, 2, 3))
                with b.when(items > 0):
                    with b.when(kernel.equals(0)):
                        b.finish(here)
                    call = [kernel, b.address(frame), operands[1]]
                    if self.clock:  # a profile counts launches, so they stay whole
                        with _recorded(b, self.clock, here):
                            _launch(b, pool, call, b.constant(0), items, cycles)
                    else:
                        first, count = _piece(b, pool, items, cycles, piece.get())
                        _launch(b, pool, call, first, count, cycles)
                        with b.when(first + count < items):
                            b.finish(here + ((piece.get() + 1) << PIECE_SHIFT))
                        piece.set(0)
                    spent.set(spent.get() + cycles + 20)
            with b.when(opcode.equals(Opcode.AFFINE)):
                base, slope, step = (b.load(frame + operand) for operand in operands[1:])
                b.store(frame + operands[0], base + slope * step)
            with b.when(opcode.equals(Opcode.READ)):
                byte = b.pointer(b.load(frame + operands[1]), UINT8) + b.load(frame + operands[2])
                b.store(frame + operands[0], b.convert(b.load(byte), INT64))
            with b.when(opcode.equals(Opcode.JUMP)):
                taken = b.load(frame + operands[1]) >= b.load(frame + operands[2])
                position.set(b.select(taken, operands[0], here + 1))
        return b


class Worker(Kernel):
    """`work(pool)` is a pool thread's whole life."""

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=1)
        pool = b.pointer(b.parameters[0], INT64)
        gate, worker = pool + Field.GATE, b.atomic("add", pool + Field.JOINED, 1) + 1
        seen, next_move = b.variable(0), b.variable(0)
        with b.forever():
            with _waiting(b, pool) as rounds:
                b.leave_if(_job(b.atomic("load", gate)).differs(seen.get()))
                with b.when(rounds > SPINS + YIELDS):
                    _sleep(b, pool, seen.get())
            with b.when(seen.get() >= next_move.get()):
                core = _current_core(b, pool)
                with b.when(core.equals(b.atomic("load", pool + Field.CALLERS_CORE))):
                    _move_off(b, pool, core)
                    next_move.set(seen.get() + JOBS_BETWEEN_MOVES)
            state = b.atomic("load", gate)
            with b.when((state & OPEN).equals(0)):
                seen.set(_job(state))
            with (
                b.otherwise(),
                b.when(b.atomic("compare_exchange", gate, state, state + 1).equals(state)),
            ):
                seen.set(_job(state))
                _work(b, pool, worker)
                b.atomic("sub", gate, 1)
        return b


class Copier(Kernel):
    """A kernel whose frame starts with two addresses and a length. An item is `COPIED_BYTES`."""

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=5)
        frame, (begin, end) = b.pointer(b.parameters[0], INT64), b.parameters[2:4]
        destination, source, nbytes = (b.load(frame + slot) for slot in range(3))
        start, stop = begin * COPIED_BYTES, b.smaller(end * COPIED_BYTES, nbytes)
        b.call("memcpy", destination + start, source + start, stop - start)
        return b


class RowCopier(Kernel):
    """Copies between scattered rows of a table and adjacent ones. An item is a row.

    Its frame starts with the addresses of the table, of the adjacent rows and of their int64
    numbers in the table, then a row's bytes, and whether the table is written.
    """

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=5)
        frame, (begin, end) = b.pointer(b.parameters[0], INT64), b.parameters[2:4]
        table, adjacent, numbers, width, writes = (b.load(frame + slot) for slot in range(5))

        def scattered(row: Reg) -> Reg:
            return table + b.load(b.pointer(numbers, INT64) + row) * width

        with b.loop(begin, end) as row:
            coming = b.pointer(scattered(b.smaller(row + ROWS_AHEAD, end - 1)), UINT8)
            with b.loop(0, b.smaller(width, 8 * ALIGNMENT), ALIGNMENT) as byte:
                b.prefetch(coming + byte, level=2)
            pair = scattered(row), adjacent + row * width
            destination, source = (b.select(writes > 0, *each) for each in (pair, pair[::-1]))
            b.call("memcpy", destination, source, width)
        return b


@contextlib.contextmanager
def _recorded(b: Builder, clock: str, position: Reg) -> Iterator[None]:
    """Log the time that the body takes. With no room for that, return from the runner instead."""
    log, reading = b.pointer(b.parameters[4], INT64), b.stack(INT64, 2)

    def now() -> Reg:
        setting = b.load(log + Log.CLOCK)
        if clock == "clock_gettime":
            b.call(clock, setting, reading)
            return b.load(reading) * 10**9 + b.load(reading + 1)
        b.call(clock, reading)
        ticks = b.load(reading)
        seconds = ticks // setting
        return seconds * 10**9 + (ticks - seconds * setting) * 10**9 // setting

    count = b.load(log + Log.COUNT)
    with b.when(count >= b.load(log + Log.CAPACITY)):
        b.finish(position)
    start = now()
    yield
    for index, word in enumerate((position, start, now())):
        b.store(log + (count * RECORD_WORDS + (Log.RECORDS + index)), word)
    b.store(log + Log.COUNT, count + 1)


def _job(gate: Reg) -> Reg:
    return gate // (2 * OPEN)


@contextlib.contextmanager
def _waiting(b: Builder, pool: Reg) -> Iterator[Reg]:
    """Repeat the body, ever more politely, until it leaves. Gives the number of rounds so far."""
    rounds = b.variable(0)
    with b.forever():
        count = rounds.get()
        yield count
        rounds.set(count + 1)
        with b.when(count < SPINS):
            b.effect("spin", INDEX)
        with b.otherwise():
            b.call(b.load(pool + Field.GIVE_WAY))


def _current_core(b: Builder, pool: Reg) -> Reg:
    """The number of this thread's core, or a larger one than any core has."""
    core, function = b.variable(-1), b.load(pool + Field.GET_CORE)
    with b.when(function.differs(0)):
        core.set(b.call(function))
    return core.get() & 0xFFFFFFFF


def _move_off(b: Builder, pool: Reg, core: Reg) -> None:
    """Leave the caller's core, where a scheduler may keep a woken thread for seconds on end."""
    mask, size = b.stack(INT64, MASK_WORDS), MASK_WORDS * INT64.itemsize
    get, set = (b.load(pool + each) for each in (Field.GET_AFFINITY, Field.SET_AFFINITY))
    with b.when(core < 8 * size), b.when((b.call(get, 0, size, mask) & 0xFFFFFFFF).equals(0)):
        word = mask + (core >> 6)
        allowed = b.load(word)
        for bits in (allowed & ~(b.constant(1) << (core & 63)), allowed):
            b.store(word, bits)
            b.call(set, 0, size, mask)


@contextlib.contextmanager
def _locked(b: Builder, pool: Reg) -> Iterator[None]:
    b.call(b.load(pool + Field.LOCK), pool + Field.MUTEX)
    yield
    b.call(b.load(pool + Field.UNLOCK), pool + Field.MUTEX)


def _sleep(b: Builder, pool: Reg, seen: Reg) -> None:
    with _locked(b, pool):
        b.atomic("xchg", pool + Field.SLEEPING, 1)
        with b.when(_job(b.atomic("load", pool + Field.GATE)).equals(seen)):
            # Windows also takes a timeout, here none, and flags. POSIX does not look at them.
            b.call(b.load(pool + Field.WAIT), pool + Field.CONDITION, pool + Field.MUTEX, -1, 0)


def _piece(b: Builder, pool: Reg, items: Reg, cycles: Reg, index: Reg) -> tuple[Reg, Reg]:
    """The first item of a launch's piece, and how many it has: still several for each thread."""
    first, count = b.variable(0), b.variable(items)
    with b.when(cycles >= 2 * PIECE_CYCLES):
        pieces = b.smaller(cycles // PIECE_CYCLES, 1 << 30)
        length = b.larger(items // pieces + 1, 4 * b.load(pool + Field.THREADS))
        first.set(index * length)
        count.set(b.smaller(length, items - index * length))
    return first.get(), count.get()


def _launch(b: Builder, pool: Reg, call: list[Reg], first: Reg, items: Reg, cycles: Reg) -> None:
    """Run a kernel on the pool. The caller never waits for a thread that has not turned up."""
    shares, owner = b.smaller(b.load(pool + Field.THREADS), items), b.variable(0)
    with b.when((shares > 1) & (cycles >= WORTH_SHARING)):
        owner.set(1 - b.atomic("xchg", pool + Field.BUSY, 1))
    with b.when(owner.get().equals(0)):
        b.call(*call, first, first + items, 0)
    with b.otherwise():
        grain = b.larger(items * SMALLEST_CLAIM // cycles, 1)
        core = _current_core(b, pool)
        for field, value in enumerate([*call, shares, grain, core], start=Field.KERNEL):
            b.store(pool + field, value)
        with b.loop(0, shares) as share:
            cursor = pool + Field.CURSORS + share * LINE
            b.store(cursor, first + share * items // shares)
            b.store(cursor + 1, first + (share + 1) * items // shares)
        b.atomic("add", pool + Field.GATE, 3 * OPEN)  # the next job, and open
        with b.when(b.atomic("load", pool + Field.SLEEPING).differs(0)), _locked(b, pool):
            b.atomic("xchg", pool + Field.SLEEPING, 0)
            b.call(b.load(pool + Field.WAKE_ALL), pool + Field.CONDITION)
        _work(b, pool, b.constant(0))
        b.atomic("sub", pool + Field.GATE, OPEN)
        with _waiting(b, pool):
            b.leave_if((b.atomic("load", pool + Field.GATE) & (OPEN - 1)).equals(0))
        b.atomic("xchg", pool + Field.BUSY, 0)


def _work(b: Builder, pool: Reg, worker: Reg) -> None:
    """Do one's own share, whose data is likely in one's cache, and then help with the others."""
    *call, shares, grain = (b.load(pool + field) for field in range(Field.KERNEL, Field.GRAIN + 1))
    with b.when(worker < shares), b.loop(worker, worker + shares) as turn:
        cursor = pool + Field.CURSORS + b.select(turn < shares, turn, turn - shares) * LINE
        with b.forever():
            begin, limit = b.atomic("load", cursor), b.load(cursor + 1)
            b.leave_if(begin >= limit)
            end = b.smaller(begin + b.larger((limit - begin) // 3, grain), limit)
            with b.when(b.atomic("compare_exchange", cursor, begin, end).equals(begin)):
                b.call(*call, begin, end, worker)
