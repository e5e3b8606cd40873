"""Carries out a plan's instructions on a GPU.

Python walks the instructions, which only touch the frame, and queues the launches that it meets.
What a stretch of them does follows from the frame alone. So one that is reached again with the
same frame is recorded as a CUDA graph, and from then on replayed without being walked.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glassnet.codegen.cpu.runner import Opcode
from glassnet.codegen.steps import Kernel
from glassnet.graph.dtypes import UINT8, Tensor
from glassnet.runtime.gpu.device import Call, Gpu
from glassnet.runtime.gpu.driver import Function
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.plan import Plan
from glassnet.runtime.watching.timing import now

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

    def runner(self, plan: Plan, frame: Array) -> Callable[[int], int]:
        return _Runner(self.device, plan, frame.write(), None).run

    def timed_runner(
        self, plan: Plan, frame: Array, note: Callable[[int, int, int], None]
    ) -> Callable[[int], int]:
        return _Runner(self.device, plan, frame.write(), note).run


@dataclass
class _Stretch:
    """Instructions up to one that needs Python, or a result of the device's."""

    calls: list[Call]
    positions: list[int]
    end: int
    frame: Tensor
    """As it is afterwards."""
    replay: Callable[[], None] | None = None


class _Runner:
    def __init__(
        self, gpu: Gpu, plan: Plan, frame: Tensor, note: Callable[[int, int, int], None] | None
    ) -> None:
        self._gpu, self._plan, self._frame, self._note = gpu, plan, frame, note
        self._instructions: list[list[int]] = plan.instructions.read().tolist()
        self._known: collections.OrderedDict[tuple[int, bytes], _Stretch] = (
            collections.OrderedDict()
        )
        self._functions: dict[int, Function] = {}  # a kernel's description is slow to hash
        self._loaded: set[Kernel] = set()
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
                position = self._queue(position) if self._note is None else self._time(position)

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

    def _time(self, position: int) -> int:
        assert self._note is not None
        stretch = self._walk(position)
        self._gpu.synchronize()
        start = now()
        for launch, nanoseconds in zip(stretch.positions, self._gpu.measure(stretch.calls)):
            self._note(launch, start, start + nanoseconds)
            start += nanoseconds
        self._frame[:] = stretch.frame
        return stretch.end

    def _function_at(self, position: int) -> Function:
        """The first that is missing brings along all that the present sizes need."""
        if position not in self._functions:
            kernel = self._plan.kernels[position][-1]
            if kernel not in self._loaded:
                due = dict.fromkeys([kernel, *self._plan.due(self._frame.tolist())])
                self._gpu.load_all(each for each in due if each not in self._loaded)
                self._loaded.update(due)
            self._functions[position] = self._gpu.load(kernel)
        return self._functions[position]

    def _walk(self, position: int) -> _Stretch:
        plan, frame = self._plan, self._frame.tolist()
        calls: list[Call] = []
        positions: list[int] = []
        while len(calls) < LONGEST_STRETCH:
            opcode, a, b, c, d = self._instructions[position]
            if opcode in (Opcode.YIELD, Opcode.READ):
                break
            if opcode == Opcode.LAUNCH and frame[c] > 0:
                arguments = [frame[slot] for slot in plan.argument_slots[position]]
                calls.append(Call(self._function_at(position), frame[c], arguments))
                positions.append(position)
            elif opcode == Opcode.AFFINE:
                frame[a] = frame[b] + frame[c] * frame[d]
            position = a if opcode == Opcode.JUMP and frame[b] >= frame[c] else position + 1
        return _Stretch(calls, positions, position, np.array(frame, self._frame.dtype))
