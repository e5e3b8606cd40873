"""Carries out a plan's instructions on a GPU.

Python walks the instructions, which only touch the frame, and queues the launches that it meets.
What a stretch of them does follows from the frame alone. So one that is reached again with the
same frame is recorded as a CUDA graph, and from then on replayed without being walked.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError
from glassnet.codegen.options import Options, Precision
from glassnet.codegen.plan import Kernel, Named, Opcode
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import UINT8, Tensor
from glassnet.runtime import settings, system
from glassnet.runtime.gpu.device import Gpu
from glassnet.runtime.gpu.driver import Function, KernelLaunch
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.image import Image, Runner
from glassnet.runtime.plans.reports import Stopwatch
from glassnet.runtime.threads import in_threads, thread_count

FEWEST_RECORDED = 3
"""Fewer launches than this gain nothing from a graph."""
LONGEST_STRETCH = 2048
REMEMBERED_BYTES = 8 * 2**20
"""Bounds the frames that one workspace keeps, and with them its graphs."""
MOST_REMEMBERED = 256


class Queue:
    """A `Processor`."""

    def __init__(self, device: Device) -> None:
        assert isinstance(device, Gpu)
        self.device = device

    def options(self, precision: Precision | None) -> Options:
        gpu, target = self.device, self.device.target
        precision = precision or settings.choice("GLASSNET_PRECISION", get_args(Precision)[:2])
        if precision == "tf32" and not target.has_tensor_cores:
            raise MXNetError(f"TF32 needs compute capability 8.0, but {gpu} is {target.name}")
        return Options(target, gpu.processors, precision=precision)

    def load(self, kernels: Sequence[Kernel | Named], target: Target) -> Sequence[Function]:
        """NVRTC runs without the GIL, so all cores work on those that have to be compiled."""
        with without_collections():
            return list(in_threads(self.device.load, kernels, thread_count(), "compiling").values())

    def runner(self, image: Image, frame: Array, stopwatch: Stopwatch | None = None) -> Runner:
        return _Walker(self.device, image, frame.write(), stopwatch).run


@dataclass
class _Stretch:
    """Instructions up to one that needs Python, or a result of the device's."""

    calls: list[KernelLaunch]
    positions: list[int]
    end: int
    frame: Tensor
    """As it is afterwards."""
    replay: Callable[[], None] | None = None


class _Walker:
    def __init__(self, gpu: Gpu, image: Image, frame: Tensor, stopwatch: Stopwatch | None) -> None:
        self._gpu, self._image, self._frame, self._stopwatch = gpu, image, frame, stopwatch
        self._instructions, self._launches = image.plan.instructions, image.plan.launches
        self._known: collections.OrderedDict[tuple[int, bytes], _Stretch] = (
            collections.OrderedDict()
        )
        self._room = max(4, min(MOST_REMEMBERED, REMEMBERED_BYTES // (2 * frame.nbytes + 1)))

    def run(self, position: int) -> int:
        while True:
            opcode, flag, address, offset, _ = self._instructions[position]
            if opcode == Opcode.YIELD:
                return position
            if opcode == Opcode.READ:
                byte = np.empty(1, UINT8)
                self._gpu.download(int(self._frame[address] + self._frame[offset]), byte)
                self._frame[flag], position = byte[0], position + 1
            else:
                watch = self._stopwatch
                position = self._time(position, watch) if watch else self._queue(position)

    def _queue(self, position: int) -> int:
        key = position, self._frame.tobytes()
        if stretch := self._known.get(key):
            self._known.move_to_end(key)
            stretch.replay = stretch.replay or self._gpu.record(stretch.calls)
            stretch.replay()
        else:
            stretch = self._walk(position)
            self._gpu.launch(stretch.calls)
            if len(stretch.calls) >= FEWEST_RECORDED:
                self._known[key] = stretch
                if len(self._known) > self._room:
                    self._known.popitem(last=False)
        self._frame[:] = stretch.frame  # only now, or an error would mark a `Once` as done
        return stretch.end

    def _time(self, position: int, stopwatch: Stopwatch) -> int:
        stretch = self._walk(position)
        self._gpu.synchronize()
        start = system.now()
        for launch, nanoseconds in zip(stretch.positions, self._gpu.measure(stretch.calls)):
            stopwatch.add(launch, start, start + nanoseconds)
            start += nanoseconds
        self._frame[:] = stretch.frame
        return stretch.end

    def _walk(self, position: int) -> _Stretch:
        frame = self._frame.tolist()
        calls: list[KernelLaunch] = []
        positions: list[int] = []
        while len(calls) < LONGEST_STRETCH:
            opcode, a, b, c, d = self._instructions[position]
            if opcode in (Opcode.YIELD, Opcode.READ):
                break
            if opcode == Opcode.LAUNCH and frame[c] > 0:
                arguments = [frame[slot] for slot in self._launches[position].arguments]
                (function,) = self._image.code_at(position, frame)
                calls.append(KernelLaunch(function, frame[c], arguments))
                positions.append(position)
            elif opcode == Opcode.AFFINE:
                frame[a] = frame[b] + frame[c] * frame[d]
            position = a if opcode == Opcode.JUMP and frame[b] >= frame[c] else position + 1
        return _Stretch(calls, positions, position, np.array(frame, self._frame.dtype))
