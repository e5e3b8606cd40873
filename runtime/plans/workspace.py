"""A plan together with the memory that one run at a time works in."""

from __future__ import annotations

import ctypes
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.codegen.plan import HostExit, Region, TapExit
from glassnet.graph.dtypes import INT64, UINT8, Tensor
from glassnet.runtime import system
from glassnet.runtime.memory import storage
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.plans.image import Image
from glassnet.runtime.plans.reports import Report, Statistics, Stopwatch

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Tap

_ANY_SPAN = ctypes.c_char * 2**62  # ctypes would keep a type for every length


class Workspace:
    """Holds a plan's frame, its arena, and what it has prepared from the parameters."""

    def __init__(self, image: Image, taps: Sequence[Tap]) -> None:
        self._image, self._taps = image, taps
        self.plan = plan = image.plan
        self._device = device = image.processor.device
        self._frame_array = Array.from_numpy(image.frame)
        self._frame = self._frame_array.write()
        self._slots = self._frame.data  # a memoryview sets single words faster than NumPy
        self._arena = Storage(0)
        *offsets, total = itertools.accumulate(plan.prepared.values(), initial=0)
        self._prepared = Storage(total, device)
        for slot, offset in zip(plan.prepared, offsets):
            self._slots[slot] = self._prepared.address + offset
        words = self._word_array = Array((8 * len(plan.word_slots),), UINT8, device=device)
        self._words = words.write().data if device is HOST else None
        self._uploaded_words = b""
        for index, slot in enumerate(plan.word_slots):
            self._slots[slot] = words.address + 8 * index
        self._snapshot = Snapshot(())
        self._parameter_blocks: list[object] = []
        self._run = image.processor.runner(image, self._frame_array)
        self.axes: Sequence[int] | None = None
        """The sizes that the frame is set up for."""

    @property
    def arena_bytes(self) -> int:
        return self._arena.nbytes

    def release_arena(self) -> None:
        self._arena, self.axes = Storage(0), None

    def resize(self, axes: Sequence[int]) -> None:
        """Move to other input sizes. Nothing is traced, and only rarely anything compiled."""
        image, count = self._image, len(self.plan.size_slots)
        values = self.plan.sizes.evaluate(*axes) or ()
        *offsets, needed = itertools.accumulate(values[count:], initial=0)
        if not needed <= self._arena.nbytes <= 4 * needed + 2**24:
            self.release_arena()
            self._arena = Storage(needed + min(needed // 8, 2**26), self._device)
        try:
            self._frame[image.size_slots] = values[:count]
        except OverflowError:
            raise MXNetError(
                "the arrays are too large: their sizes do not fit in 64 bits"
            ) from None
        self._frame[image.cell_slots] = [self._arena.address + offset for offset in offsets]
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
                self._frame[self._image.once_slots] = 0
            self._snapshot = snapshot

    def run(self, words: bytes, report: Report | None, stopwatch: Stopwatch | None = None) -> None:
        image = self._image
        if self._words is not None:
            self._words[:] = words
        elif words != self._uploaded_words:
            self._device.upload(self._word_array.address, np.frombuffer(words, UINT8))
            self._uploaded_words = words
        position, run = 0, self._run
        if stopwatch:
            run = image.processor.runner(image, self._frame_array, stopwatch)
        while (position := self._device.gate.let_through(run, position)) != image.end:
            if (exit := self.plan.exits.get(position)) is not None:
                start = system.now()
                if isinstance(exit, HostExit):
                    self._call(exit)
                    if stopwatch:
                        stopwatch.add(position, start, system.now())
                elif report is not None:
                    self._report(exit, report)
                position += 1
            elif site := self.plan.launches.get(position):
                # A CPU stops at a kernel that is not loaded yet, and now and then for Ctrl-C.
                for slot, code in zip(site.addresses, image.code_at(position, self._slots)):
                    self._slots[slot] = code.address

    def _call(self, exit: HostExit) -> None:
        if (function := self._image.host_calls.get(exit.function)) is None:
            raise MXNetError(f"{exit.node}: the plan was not given its host call {exit.function}")
        operands = [self._numpy(region) for region in exit.reads]
        for operand in operands:
            operand.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                results = function(*operands)
        except MXNetError as error:
            raise MXNetError(f"{exit.node}: {error}") from None
        for region, result in zip(exit.writes, results, strict=True):
            destination = self._numpy(region)
            destination[...] = np.reshape(result, destination.shape)
            self._write_back(region, destination)

    def _report(self, exit: TapExit, report: Report) -> None:
        if not exit.summarized:
            report(self._taps[exit.tap], self._copy(exit.source))
            return
        size, table = self._slots.__getitem__, self._numpy(exit.source)
        moments, counts = table[:, :4].tolist(), table[:, 4:].astype(INT64).tolist()
        rows = zip(self._taps[exit.tap :], exit.summarized, moments, counts)
        for tap, (shape, dtype), reals, wholes in rows:
            report(tap, Statistics(tap.name, tuple(map(size, shape)), dtype, *reals, *wholes))

    def _locate(self, region: Region) -> tuple[int, tuple[int, ...], list[int]]:
        """The address of a region's first element, its shape, and its strides in bytes."""
        slots, itemsize = self._slots, region.dtype.itemsize
        address = slots[region.address] + slots[region.offset] * itemsize
        shape = tuple(slots[slot] for slot in region.shape)
        return address, shape, [slots[slot] * itemsize for slot in region.strides]

    def _copy(self, region: Region) -> Array:
        """A new array with the elements of a row-major region."""
        address, shape, _ = self._locate(region)
        array = Array(shape, region.dtype, device=self._device)
        self._device.copy(array.address, self._device, address, array.nbytes)
        return array

    def _numpy(self, region: Region) -> Tensor:
        """A view on the host. From another device, a view of a copy of all that it spans."""
        (address, shape, strides), dtype = self._locate(region), region.dtype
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


Picker = Callable[[Sequence[Array]], tuple[Array, ...]]


class Split:
    """Picks the parameters, or the others, from `count` arrays."""

    def __init__(self, parameters: Collection[int], count: int) -> None:
        self.parameter_positions = sorted(parameters)
        self.other_positions = sorted(set(range(count)).difference(parameters))
        self.parameters = _picker(self.parameter_positions)
        self.others: Picker = _picker(self.other_positions) if parameters else tuple


def _picker(positions: Sequence[int]) -> Picker:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return (lambda arrays: (arrays[positions[0]],)) if positions else (lambda arrays: ())


class Snapshot:
    """The versions of some arrays at one moment."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        storages = [array.storage for array in arrays]
        for each in storages:
            each.is_watched = True
        self._arrays, self._latest_change = arrays, storage.latest_watched_change
        self.versions = [each.version for each in storages]
        self._is_lent = any(each.is_lent for each in storages)

    def is_current(self, arrays: tuple[Array, ...]) -> bool:
        """Whether these are its arrays, and certainly have their addresses and values still."""
        is_quiet = self._latest_change == storage.latest_watched_change and not self._is_lent
        return is_quiet and arrays == self._arrays
