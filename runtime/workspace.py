"""A plan together with the memory that one run at a time works in."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from glassnet.codegen.steps import HostStep
from glassnet.graph.dtypes import Tensor
from glassnet.graph.errors import MXNetError
from glassnet.graph.primitives.control import HostCall
from glassnet.runtime.plan import Exit, Plan, Region
from glassnet.runtime.pool import Pool
from glassnet.runtime.storage import Array, Storage


class Workspace:
    """Holds a plan's frame, its arena, and what it has prepared from the parameters."""

    def __init__(self, plan: Plan, pool: Pool) -> None:
        self.plan, self._pool = plan, pool
        self._frame_array = Array.from_numpy(plan.frame)
        self._frame = self._frame_array.write()
        self._words = self._frame.data  # a memoryview sets single words faster than NumPy
        self._arena = Storage(0)
        self._prepared = Storage(plan.prepared_bytes)
        for slot, offset in plan.prepared:
            self._words[slot] = self._prepared.address + offset
        self._unloaded = plan.launches
        self._unprepared = plan.preparation
        self._versions: list[int] = []
        self._ready = False
        self.output_shapes: list[tuple[int, ...]] = []

    @property
    def arena_bytes(self) -> int:
        return self._arena.nbytes

    def resize(self, values: Sequence[int]) -> None:
        """Take the results of `plan.evaluate`. Nothing is traced, and rarely anything compiled."""
        plan, words, count = self.plan, self._words, len(self.plan.size_slots)
        *offsets, needed = itertools.accumulate(values[count:], initial=0)
        if not needed <= self._arena.nbytes <= 4 * needed + 2**24:
            self._arena = Storage(0)
            self._arena = Storage(needed + needed // 8)
        try:
            self._frame[plan.size_slots] = values[:count]
        except OverflowError:
            raise MXNetError(
                "the arrays are too large: their sizes do not fit in 64 bits"
            ) from None
        self._frame[plan.cell_slots] = [self._arena.address + offset for offset in offsets]
        self.output_shapes = [
            tuple([words[slot] for slot in shape]) for shape in plan.output_shapes
        ]
        self._ready = False

    def run(
        self, addresses: Sequence[int], versions: list[int], report: Callable[[int, Array], None]
    ) -> None:
        """Run on the inputs and outputs at `addresses`. `versions` are those of the parameters."""
        plan, words = self.plan, self._words
        for slot, address in enumerate(addresses):
            words[slot] = address
        if versions != self._versions:
            self._unprepared, self._ready, self._versions = plan.preparation, False, versions
        if not self._ready:
            self._get_ready()
        position, run = plan.start, self._pool.run
        context = self._pool.address, plan.instructions.address, self._frame_array.address
        while (position := run(*context, position)) != plan.end:
            if position in plan.exits:
                self._leave(plan.exits[position], report)
                position += 1

    def _get_ready(self) -> None:
        """Load the kernels and prepare the buffers that these sizes are the first to need."""
        plan, words = self.plan, self._words
        for items, kernels in self._unloaded:
            for kernel in kernels if words[items] > 0 else ():
                words[plan.slot(kernel)] = plan.load(kernel)
        self._unloaded = [launch for launch in self._unloaded if words[launch[0]] <= 0]
        context = self._pool.address, plan.instructions.address, self._frame_array.address
        for position, items in self._unprepared:
            if words[items] > 0:
                self._pool.run(*context, position)
        self._unprepared = [step for step in self._unprepared if words[step[1]] <= 0]
        self._ready = True

    def _leave(self, exit: Exit, report: Callable[[int, Array], None]) -> None:
        operands = [self._numpy(region) for region in exit.reads]
        if not isinstance(exit.step, HostStep):
            report(exit.step.tap, Array.from_numpy(operands[0]))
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

    def _numpy(self, region: Region) -> Tensor:
        words, dtype = self._words, region.buffer.dtype
        shape = [words[slot] for slot in region.shape]
        if 0 in shape:
            return np.empty(shape, dtype)
        address = words[region.address] + words[region.offset] * dtype.itemsize
        first = np.frombuffer(
            memoryview((ctypes.c_char * dtype.itemsize).from_address(address)), dtype
        )
        strides = [words[slot] * dtype.itemsize for slot in region.strides]
        return np.lib.stride_tricks.as_strided(first, shape, strides)
