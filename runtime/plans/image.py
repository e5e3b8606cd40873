"""A plan in memory, on the processor that runs it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from glassnet.codegen.options import Options, Precision
from glassnet.codegen.plan import Kernel, Named, Opcode, Plan
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import INT32, INT64, UINT8
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Stopwatch

Runner = Callable[[int], int]
"""Goes on from a position in the plan, and gives the one at which Python is needed."""


class Processor(Protocol):
    """What carries out a plan's instructions: a pool of threads, or a GPU's queue."""

    @property
    def device(self) -> Device: ...

    def options(self, precision: Precision | None) -> Options:
        """What to compile with. Unless it is given, the environment decides the precision."""

    def load(self, kernels: Sequence[Kernel | Named], target: Target) -> Sequence[Any]:
        """The code of each kernel, which stays loaded for as long as it is held."""

    def runner(self, image: Image, frame: Array, stopwatch: Stopwatch | None = None) -> Runner: ...


class Image:
    """All workspaces share it. Only machine code is added, when a launch first has work to do.

    Args:
        kernels: the descriptions of the plan's kernels.
        host_calls: the functions that the plan names.
    """

    def __init__(
        self,
        plan: Plan,
        processor: Processor,
        kernels: Sequence[Kernel | Named],
        host_calls: Mapping[str, Callable[..., Sequence[Any]]],
    ) -> None:
        self.plan, self.processor, self.host_calls = plan, processor, host_calls
        self._kernels = kernels
        self.slabs = Slabs(plan.prepared_bytes, processor.device)
        self._code: dict[int, Any] = {}
        self.used_in_place = frozenset(plan.used_in_place)
        self.end = len(plan.instructions) - 1
        self.varying_slots = np.array([*plan.size_slots, *plan.cell_slots], np.intp)
        self.once_slots = np.array(plan.once_slots, np.intp)

        arguments = itertools.chain.from_iterable(s.arguments for s in plan.launches.values())
        self._arguments = Array.from_numpy(np.fromiter(arguments, INT32))
        code = np.array(plan.instructions, INT64)
        launches = code[:, 0] == Opcode.LAUNCH
        code[launches, 2] = self._arguments.address + code[launches, 2] * INT32.itemsize
        self.instructions = Array.from_numpy(code)

        self.frame = np.array(plan.frame, INT64)
        self._constants = [
            Array.from_numpy(np.frombuffer(data, UINT8), processor.device)
            for data in plan.constants.values()
        ]
        self.frame[list(plan.constants)] = [each.address for each in self._constants]

    def load_everything(self) -> None:
        """Also the kernels that only other sizes or other data need."""
        for number, kernel in enumerate(self._kernels):
            if number not in self._code:
                self._code.setdefault(number, *self.processor.load([kernel], self.plan.target))

    def code_at(self, position: int, frame: Sequence[int]) -> list[Any]:
        """For a launch's kernels. One that is missing brings along all that these sizes need."""
        wanted, code = self.plan.launches[position].kernels, self._code
        if not all(map(code.__contains__, wanted)):
            missing = [n for n in dict.fromkeys([*wanted, *self.plan.due(frame)]) if n not in code]
            loaded = self.processor.load([self._kernels[n] for n in missing], self.plan.target)
            for number, each in zip(missing, loaded):
                code.setdefault(number, each)  # another thread may be running the one it loaded
        return [code[number] for number in wanted]
