"""A plan together with the memory that one run at a time works in."""

from __future__ import annotations

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from glassnet.codegen.steps import HostStep
from glassnet.codegen.steps import Report as ReportStep
from glassnet.graph.dtypes import INT64, UINT8, Tensor
from glassnet.graph.errors import MXNetError
from glassnet.graph.network.taps import Tap
from glassnet.graph.primitives.compound import HostCall
from glassnet.runtime.native.plan import Exit, Plan, Region
from glassnet.runtime.native.pool import Pool
from glassnet.runtime.storage import Array, Storage
from glassnet.runtime.watching.statistics import Statistics
from glassnet.runtime.watching.timing import Stopwatch, now

Report = Callable[[Tap, Any], object]
"""Receives each tap's `Array`, or its `Statistics` if the watch asks for those."""


class Workspace:
    """Holds a plan's frame, its arena, and what it has prepared from the parameters."""

    def __init__(self, plan: Plan, pool: Pool, taps: Sequence[Tap]) -> None:
        self.plan, self._pool, self._taps = plan, pool, taps
        self._frame_array = Array.from_numpy(plan.frame)
        self._frame = self._frame_array.write()
        self._slots = self._frame.data  # a memoryview sets single words faster than NumPy
        self._arena = Storage(0)
        self._prepared = Storage(plan.prepared_bytes)
        for slot, offset in plan.prepared:
            self._slots[slot] = self._prepared.address + offset
        words = Array((8 * len(plan.word_slots),), UINT8)
        self._words = words.write().data
        for index, slot in enumerate(plan.word_slots):
            self._slots[slot] = words.address + 8 * index
        self._set_addresses = struct.Struct(f"{plan.array_count}q").pack_into
        self._versions: list[int] = []
        self._context = pool.address, plan.instructions.address, self._frame_array.address
        self.axes: Sequence[int] | None = None
        """The sizes that the frame is set up for."""

    @property
    def arena_bytes(self) -> int:
        return self._arena.nbytes

    def release_arena(self) -> None:
        self._arena, self.axes = Storage(0), None

    def resize(self, axes: Sequence[int]) -> None:
        """Move to other input sizes. Nothing is traced, and only rarely anything compiled."""
        plan, count = self.plan, len(self.plan.size_slots)
        values = plan.evaluate(*axes) or ()
        *offsets, needed = itertools.accumulate(values[count:], initial=0)
        if not needed <= self._arena.nbytes <= 4 * needed + 2**24:
            self.release_arena()
            self._arena = Storage(needed + needed // 8)
        try:
            self._frame[plan.size_slots] = values[:count]
        except OverflowError:
            raise MXNetError(
                "the arrays are too large: their sizes do not fit in 64 bits"
            ) from None
        self._frame[plan.cell_slots] = [self._arena.address + offset for offset in offsets]
        self.axes = axes

    def run(
        self,
        addresses: Iterable[int],
        words: bytes,
        versions: list[int],
        report: Report | None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """Run on the inputs and outputs at `addresses`. `versions` are those of the parameters."""
        plan, slots = self.plan, self._slots
        self._set_addresses(slots, 0, *addresses)
        self._words[:] = words
        if versions != self._versions:
            self._frame[plan.once_slots] = 0
            self._versions = versions
        position, run = 0, (stopwatch or self._pool).run
        while (position := run(*self._context, position)) != plan.end:
            if position in plan.exits:
                start = now()
                self._leave(plan.exits[position], report)
                if stopwatch and position in plan.timed:
                    stopwatch.add(position, start, now())
                position += 1
            else:  # a kernel that is not loaded yet, or only a pause in which Ctrl-C can act
                for kernel in plan.kernels.get(position, ()):
                    slots[plan.slot(kernel)] = plan.load(kernel)

    def _leave(self, exit: Exit, report: Report | None) -> None:
        operands = [self._numpy(region) for region in exit.reads]
        if not isinstance(exit.step, HostStep):
            if report is not None and exit.step.summarized:
                self._report_table(exit.step, exit.shapes, operands[0], report)
            elif report is not None:
                report(self._taps[exit.step.tap], Array.from_numpy(operands[0]))
            return
        call = exit.step.call
        assert isinstance(call.primitive, HostCall)
        for operand in operands:
            operand.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                results = call.primitive.function(*operands)
        except MXNetError as error:
            raise MXNetError(f"{call.origin}: {error}") from None
        for region, result in zip(exit.writes, results, strict=True):
            destination = self._numpy(region)
            destination[...] = np.reshape(result, destination.shape)

    def _report_table(
        self, step: ReportStep, shapes: Sequence[list[int]], table: Tensor, report: Report
    ) -> None:
        size = self._slots.__getitem__
        moments, counts = table[:, :4].tolist(), table[:, 4:].astype(INT64).tolist()
        rows = zip(self._taps[step.tap :], shapes, step.summarized, moments, counts)
        for tap, shape, (_, dtype), reals, wholes in rows:
            report(tap, Statistics(tap.name, tuple(map(size, shape)), dtype, *reals, *wholes))

    def _numpy(self, region: Region) -> Tensor:
        slots, dtype = self._slots, region.buffer.dtype
        shape = [slots[slot] for slot in region.shape]
        if 0 in shape:
            return np.empty(shape, dtype)
        address = slots[region.address] + slots[region.offset] * dtype.itemsize
        first = np.frombuffer(
            memoryview((ctypes.c_char * dtype.itemsize).from_address(address)), dtype
        )
        strides = [slots[slot] * dtype.itemsize for slot in region.strides]
        return np.lib.stride_tricks.as_strided(first, shape, strides)
