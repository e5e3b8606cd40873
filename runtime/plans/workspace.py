"""A plan together with the memory that one run at a time works in."""

from __future__ import annotations

import ctypes
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError, UserCodeError
from glassnet.codegen.plan import HostExit, PreparationExit, Recipe, Region, TapExit
from glassnet.codegen.target import ALIGNMENT
from glassnet.graph.dtypes import INT64, UINT8, DType, Tensor
from glassnet.runtime import system
from glassnet.runtime.memory import expendable, storage
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.expendable import Expendable
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.plans.arenas import Arena
from glassnet.runtime.plans.image import Image, Runner
from glassnet.runtime.plans.preparing import Prepared, Source, prepare
from glassnet.runtime.plans.reports import Report, Statistics, Stopwatch

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Tap

KEPT_BYTES = 2**20
SKEW = 9 * ALIGNMENT
"""Bytes between cells. Tensors tend to fill whole pages, so without it a kernel's loads would
share cache sets with its stores, and wait for those that agree in the lowest 12 bits."""
_ANY_SPAN = ctypes.c_char * 2**62  # ctypes would keep a type for every length


class Workspace:
    """Holds a plan's frame, its arena, and what has been prepared from the parameters.

    Only one that `shares` an arena keeps a large one between runs.
    """

    def __init__(self, image: Image, split: Split, taps: Sequence[Tap], shares: bool) -> None:
        self._image, self._split, self._taps = image, split, taps
        self.plan = plan = image.plan
        self._device = device = image.processor.device
        self._frame_array = Array.from_numpy(image.frame)
        self._frame = self._frame_array.write()
        self._slots = self._frame.data  # a memoryview sets single words faster than NumPy
        self._arena, self._shares = Arena(device), shares
        self._arena_version: int | None = None
        """That of the storage which the frame's cells point into."""
        self._sources: dict[int, Source] = {}
        """The parameters and the results of recipes, by slot."""
        words = self._word_array = Array((8 * len(plan.word_slots),), UINT8, device=device)
        self._words = words.write().data if device is HOST else None
        self._latest_words = b""
        for index, slot in enumerate(plan.word_slots):
            self._slots[slot] = words.address + 8 * index
        self._snapshot, self._has_prepared = Snapshot(()), False
        self._parameter_blocks: list[object] = []
        self._run = image.processor.runner(image, self._frame_array)
        self._summarized: dict[int, list[tuple[str, tuple[int, ...], DType]]] = {}
        """For each table of statistics, its first columns at the present sizes."""
        self._let_through = device.gate.let_through
        self._axes: Sequence[int] | None = None
        """The sizes that the frame is set up for."""

    def __del__(self) -> None:
        if arena := vars(self).get("_arena"):
            arena.leave(id(self))

    def resize(self, axes: Sequence[int]) -> None:
        """Move to other input sizes. Nothing is traced, and only rarely anything compiled."""
        image, count, self._axes = self._image, len(self.plan.size_slots), None
        values, self._summarized = self.plan.sizes.evaluate(*axes) or (), {}
        cells = [nbytes + SKEW for nbytes in values[count:]]
        self._arena.fit(id(self), sum(cells))
        storage = self._arena.storage
        try:
            words = (*values[:count], *itertools.accumulate(cells[:-1], initial=storage.address))
            self._frame[image.varying_slots] = words[: len(values)]
        except OverflowError:
            raise MXNetError(
                "the arrays are too large: their sizes do not fit in 64 bits"
            ) from None
        self._axes, self._arena_version = axes, storage.last_write

    def _place(self, positions: Iterable[int], arrays: Iterable[Array]) -> list[object]:
        """Use the arrays at these positions, which count the plan's inputs and then its outputs.

        Returns their memory, which the caller must hold for as long as the plan may read it.
        """
        slots, blocks = self._slots, []
        for position, array in zip(positions, arrays):
            block, slots[position] = (
                (storage := array.storage).block,
                storage.address + array.offset,
            )
            blocks.append(block)
        return blocks

    def _place_parameters(self, arrays: tuple[Array, ...]) -> None:
        """If one has changed, all that depends on them is prepared again."""
        snapshot, used = Snapshot(arrays), self.plan.used_in_place
        self._sources.update(zip(self._split.parameter_positions, map(Source, arrays)))
        self._parameter_blocks = self._place(used, [self._sources[at].array for at in used])
        if snapshot.contents != self._snapshot.contents:
            self._frame[self._image.once_slots] = 0
        self._snapshot = snapshot

    def run(
        self,
        axes: Sequence[int],
        others: Sequence[Array],
        parameters: tuple[Array, ...],
        words: bytes,
        report: Report | None,
        stopwatch: Stopwatch | None,
    ) -> None:
        """A small network takes less time than this function, so it does nothing that can wait."""
        _held = self._place(self._split.other_positions, others)
        if parameters and not self._snapshot.is_current(parameters):
            self._place_parameters(parameters)
        if words != self._latest_words:
            self._store(words)
        run, arena, end = self._run, self._arena, self._image.end
        if stopwatch:
            run = self._image.processor.runner(self._image, self._frame_array, stopwatch)
        if self._shares and not (self._axes is not None and arena.lock.acquire(False)):
            arena.leave(id(self))
            arena = self._arena = Arena.locked(self._device)
            self._axes = None
        try:
            if axes != self._axes or arena.storage.last_write != self._arena_version:
                self.resize(axes)
            if (position := self._let_through(run, 0)) != end:
                self._follow(run, position, end, report, stopwatch)
        finally:
            if self._has_prepared:
                with expendable.lock:
                    self._has_prepared = False
                    self._image.slabs.trim()
            if self._shares:
                arena.lock.release()
            elif arena.storage.nbytes > KEPT_BYTES:
                arena.storage = Storage(0)

    def _store(self, words: bytes) -> None:
        self._latest_words = b""
        if self._words is not None:
            self._words[:] = words
        else:
            self._device.upload(self._word_array.address, np.frombuffer(words, UINT8))
        self._latest_words = words

    def _follow(
        self,
        run: Runner,
        position: int,
        end: int,
        report: Report | None,
        stopwatch: Stopwatch | None,
    ) -> None:
        """Go on from a position at which a run has stopped."""
        while position != end:
            exit = self.plan.exits.get(position)
            if isinstance(exit, PreparationExit):
                for recipe in exit.recipes:
                    self._prepare(recipe, run, stopwatch)
                position = exit.end
            elif exit is not None:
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
                for slot, code in zip(site.addresses, self._image.code_at(position, self._slots)):
                    self._slots[slot] = code.address
            position = self._let_through(run, position)

    def _prepare(self, recipe: Recipe, run: Runner, stopwatch: Stopwatch | None) -> None:
        slots, sources = self._slots, [self._sources[slot] for slot in recipe.sources]

        def use(prepared: Prepared) -> None:
            for slot, array in zip(recipe.results, prepared.arrays):
                self._sources[slot], slots[slot] = Source(array, prepared), array.address

        def fill(prepared: Prepared) -> None:
            use(prepared)
            _held = []
            for slot, (array, _) in zip(recipe.sources, sources):
                if isinstance(array.storage, Expendable) and not array.storage.original.is_claimed:
                    slots[slot] = array.storage.original.address + array.offset
                elif slot not in self._image.used_in_place:
                    _held += self._place([slot], [array])
            self._follow(run, self._let_through(run, recipe.start), recipe.end, None, stopwatch)

        with expendable.lock:
            self._has_prepared = True
            use(prepare(recipe, sources, self, self._image.slabs, fill))

    def _call(self, exit: HostExit) -> None:
        operands = [self._numpy(region) for region in exit.reads]
        for operand in operands:
            operand.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                results = self._image.host_calls[exit.function](*operands)
        except UserCodeError:
            raise
        except MXNetError as error:
            kind = type(error) if isinstance(error, (ArgumentError, IndexError)) else MXNetError
            raise kind(f"{exit.node}: {error}") from None
        for region, result in zip(exit.writes, results, strict=True):
            destination = self._numpy(region)
            destination[...] = np.reshape(result, destination.shape)
            self._write_back(region, destination)

    def _report(self, exit: TapExit, report: Report) -> None:
        if not exit.summarized:
            report(self._taps[exit.tap], self._copy(exit.source))
            return
        table, size = self._numpy(exit.source), self._slots.__getitem__
        if (types := self._summarized.get(exit.tap)) is None:
            described = zip(self._taps[exit.tap :], exit.summarized)
            types = [
                (tap.name, tuple(map(size, shape)), dtype) for tap, (shape, dtype) in described
            ]
            self._summarized[exit.tap] = types
        columns = *zip(*types), *table[:, :4].T.tolist(), *table[:, 4:].T.astype(INT64).tolist()
        for tap, row in zip(self._taps[exit.tap :], zip(*columns)):
            report(tap, tuple.__new__(Statistics, row))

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
        self.contents = [(each.storage.version, each.offset) for each in arrays]
        self._is_lent = any(each.is_lent for each in storages)

    def is_current(self, arrays: tuple[Array, ...]) -> bool:
        """Whether these are its arrays, and certainly have their addresses and values still."""
        is_quiet = self._latest_change == storage.latest_watched_change and not self._is_lent
        return is_quiet and arrays == self._arrays
