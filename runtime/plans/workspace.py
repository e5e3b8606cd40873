"""A plan together with the memory that one run at a time works in."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.codegen.steps import HostStep
from glassnet.codegen.steps import Report as ReportStep
from glassnet.graph.dtypes import INT64, UINT8, Tensor
from glassnet.graph.network.taps import Tap
from glassnet.graph.primitives.compound import HostCall
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.plans.parameters import Snapshot
from glassnet.runtime.plans.plan import Exit, Plan, Region
from glassnet.runtime.watching.statistics import Statistics
from glassnet.runtime.watching.timing import Stopwatch, now

Report = Callable[[Tap, Any], object]
"""Receives each tap's `Array`, or its `Statistics` if the watch asks for those."""

_ANY_SPAN = ctypes.c_char * 2**62  # ctypes would keep a type for every length


class Processor(Protocol):
    """What carries out a plan's instructions: a pool of threads, or a GPU's queue."""

    @property
    def device(self) -> Device: ...

    def runner(self, plan: Plan, frame: Array) -> Callable[[int], int]:
        """A function that goes on from a position, and gives the one at which Python is needed."""

    def timed_runner(
        self, plan: Plan, frame: Array, note: Callable[[int, int, int], None]
    ) -> Callable[[int], int]:
        """A runner that tells `note` each launch's position, start and end in nanoseconds."""


class Workspace:
    """Holds a plan's frame, its arena, and what it has prepared from the parameters."""

    def __init__(self, plan: Plan, processor: Processor, taps: Sequence[Tap]) -> None:
        self.plan, self._processor, self._taps = plan, processor, taps
        self._device = device = processor.device
        self._frame_array = Array.from_numpy(plan.frame)
        self._frame = self._frame_array.write()
        self._slots = self._frame.data  # a memoryview sets single words faster than NumPy
        self._arena = Storage(0)
        self._prepared = Storage(plan.prepared_bytes, device)
        for slot, offset in plan.prepared:
            self._slots[slot] = self._prepared.address + offset
        words = self._word_array = Array((8 * len(plan.word_slots),), UINT8, device=device)
        self._words = words.write().data if device is HOST else None
        self._uploaded_words = b""
        for index, slot in enumerate(plan.word_slots):
            self._slots[slot] = words.address + 8 * index
        self._snapshot = Snapshot(())
        self._parameter_blocks: list[object] = []
        self._run = processor.runner(plan, self._frame_array)
        self._loaded_for: Sequence[int] | None = None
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
            self._arena = Storage(needed + min(needed // 8, 2**26), self._device)
        try:
            self._frame[plan.size_slots] = values[:count]
        except OverflowError:
            raise MXNetError(
                "the arrays are too large: their sizes do not fit in 64 bits"
            ) from None
        self._frame[plan.cell_slots] = [self._arena.address + offset for offset in offsets]
        self.axes = axes

    def place(self, positions: Iterable[int], arrays: Iterable[Array]) -> list[object]:
        """Use these arrays, whose positions count the plan's inputs and then its outputs.

        Returns their memory, which the caller must hold for as long as the plan may read it.
        """
        slots, blocks = self._slots, []
        for position, array in zip(positions, arrays):
            block, slots[position] = array.pinned()
            blocks.append(block)
        return blocks

    def place_parameters(self, positions: Iterable[int], arrays: tuple[Array, ...]) -> None:
        """Like `place`. If one has changed, all that depends on them is prepared again."""
        if not self._snapshot.is_current(arrays):
            snapshot = Snapshot(arrays)
            self._parameter_blocks = self.place(positions, arrays)
            if snapshot.versions != self._snapshot.versions:
                self._frame[self.plan.once_slots] = 0
            self._snapshot = snapshot

    def run(self, words: bytes, report: Report | None, stopwatch: Stopwatch | None = None) -> None:
        plan = self.plan
        if self._words is not None:
            self._words[:] = words
        elif words != self._uploaded_words:
            self._device.upload(self._word_array.address, np.frombuffer(words, UINT8))
            self._uploaded_words = words
        position, run = 0, self._run
        if stopwatch:
            run = self._processor.timed_runner(plan, self._frame_array, stopwatch.add)
        while (position := self._device.gate.let_through(run, position)) != plan.end:
            if position in plan.exits:
                start = now()
                self._leave(plan.exits[position], report)
                if stopwatch and position in plan.timed:
                    stopwatch.add(position, start, now())
                position += 1
            elif position in plan.kernels:
                self._load(position)

    def _load(self, position: int) -> None:
        """The runner stops at a kernel that is not loaded yet, and now and then for Ctrl-C."""
        if self._loaded_for != self.axes:
            self.plan.load_due(self._slots)
            self._loaded_for = self.axes
        for slot, address in self.plan.addresses(position).items():
            self._slots[slot] = address

    def _leave(self, exit: Exit, report: Report | None) -> None:
        if not isinstance(exit.step, HostStep):
            if report is not None and exit.step.summarized:
                self._report_table(exit.step, exit.shapes, self._numpy(exit.reads[0]), report)
            elif report is not None:
                report(self._taps[exit.step.tap], self._copy(exit.reads[0]))
            return
        operands = [self._numpy(region) for region in exit.reads]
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
            self._write_back(region, destination)

    def _report_table(
        self, step: ReportStep, shapes: Sequence[list[int]], table: Tensor, report: Report
    ) -> None:
        size = self._slots.__getitem__
        moments, counts = table[:, :4].tolist(), table[:, 4:].astype(INT64).tolist()
        rows = zip(self._taps[step.tap :], shapes, step.summarized, moments, counts)
        for tap, shape, (_, dtype), reals, wholes in rows:
            report(tap, Statistics(tap.name, tuple(map(size, shape)), dtype, *reals, *wholes))

    def _locate(self, region: Region) -> tuple[int, tuple[int, ...], list[int]]:
        """The address of a region's first element, its shape, and its strides in bytes."""
        slots, itemsize = self._slots, region.buffer.dtype.itemsize
        address = slots[region.address] + slots[region.offset] * itemsize
        shape = tuple(slots[slot] for slot in region.shape)
        return address, shape, [slots[slot] * itemsize for slot in region.strides]

    def _copy(self, region: Region) -> Array:
        """A new array with the elements of a row-major region."""
        address, shape, _ = self._locate(region)
        array = Array(shape, region.buffer.dtype, device=self._device)
        self._device.copy(array.address, self._device, address, array.nbytes)
        return array

    def _numpy(self, region: Region) -> Tensor:
        """A view on the host. From another device, a view of a copy of all that it spans."""
        (address, shape, strides), dtype = self._locate(region), region.buffer.dtype
        if 0 in shape:
            return np.empty(shape, dtype)
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
        before = -sum(reach for reach in reaches if reach < 0)
        nbytes = sum(map(abs, reaches)) + dtype.itemsize
        span: Any
        if self._device is HOST:
            span = _ANY_SPAN.from_address(address - before)
        else:
            span = np.empty(nbytes, UINT8)
            self._device.download(address - before, span)
        return np.ndarray(shape, dtype, span, before, strides)

    def _write_back(self, region: Region, values: Tensor) -> None:
        """Make the changes to what `_numpy` gave take effect."""
        if self._device is not HOST and values.size:
            assert values.base is not None
            before = values.ctypes.data - values.base.ctypes.data
            self._device.upload(self._locate(region)[0] - before, values.base)
