"""A schedule assembled into instructions for the native runner, valid while its guards hold.

All that changes between runs stands in one array of integers, the frame: addresses of buffers and
of kernels, sizes, and loop counters. Instructions and kernels only name its slots.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.codegen.cpu.runner import Opcode
from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.scheduling.schedule import Schedule
from glassnet.codegen.steps import Choose, HostStep, Kernel, Launch, Once, Repeat, Report, Step
from glassnet.codegen.target import Target
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Expr
from glassnet.graph.dtypes import INT32, INT64
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.native import jit
from glassnet.runtime.plans import arena


class Region(NamedTuple):
    """A `Strided`, as slots of the frame."""

    buffer: Buffer
    address: int
    offset: int
    shape: list[int]
    strides: list[int]


class Exit(NamedTuple):
    """A step that Python does, with the regions that it reads and those that it writes."""

    step: HostStep | Report
    reads: list[Region]
    writes: list[Region]
    shapes: Sequence[list[int]] = ()
    """Of the tensors that a report summarises, as slots of the frame."""


class _Slots(dict[Hashable, int]):
    def __missing__(self, key: Hashable) -> int:
        slot = self[key] = len(self)
        return slot


_DATA = frozenset({int, bool, Expr, Buffer})
"""The types of the arguments that are not routines."""


class Plan:
    """Immutable, apart from machine code that is loaded when a launch first has work to do."""

    def __init__(
        self,
        schedule: Schedule,
        target: Target,
        assumptions: sizes.Assumptions,
        words: int,
        device: Device = HOST,
    ) -> None:
        """The schedule's last `words` inputs are single values of 64 bits, and not arrays."""
        self.schedule, self.target, self.device = schedule, target, device
        self._slots = _Slots()
        self.slot = self._slots.__getitem__
        """The slot of the frame that holds a size, or the address of a buffer or a routine."""
        self._code_slots: dict[tuple[int, ...], int] = {}
        self._counters: list[Expr] = []
        self._code: list[list[int]] = []
        self._slot_lists: list[int] = []
        self._loaded: dict[Kernel, jit.Code] = {}
        self.exits: dict[int, Exit] = {}
        self.kernels: dict[int, list[Kernel]] = {}
        """For the position of each launch, its kernel and the routines that this calls."""
        self.argument_slots: dict[int, tuple[int, ...]] = {}
        self.timed: dict[int, Launch | HostStep] = {}
        """The steps that do the network's work, by position."""
        self.once_slots: list[int] = []

        arrays = len(schedule.inputs) - words
        for buffer in schedule.inputs[:arrays] + schedule.outputs:
            self.slot(buffer)
        self.array_count = len(self._slots)
        """The first slots are the addresses of the inputs and the outputs."""
        self.word_slots = [self.slot(buffer) for buffer in schedule.inputs[arrays:]]
        cells = arena.assign_cells(schedule.steps, lambda size: assumptions.hint(size) or 0)
        self._cell_of = {buffer: cell[0] for cell in cells for buffer in cell}
        self.cell_slots = np.array([self.slot(cell[0]) for cell in cells], np.intp)
        self._assemble(schedule.steps)
        self.end = self._emit(Opcode.YIELD)

        varying = {key: slot for key, slot in self._slots.items() if isinstance(key, Expr)}
        self.size_slots = np.array(list(varying.values()), np.intp)
        results = [*varying, *map(arena.cell_bytes, cells)]
        self.symbols = list(assumptions.hints)
        self.evaluate = sizes.compile_evaluator(self.symbols, [], results)
        """From the inputs' symbolic axes to the values of `size_slots`, then the cells' sizes."""
        self._finish()

    def due(self, frame: Sequence[int]) -> list[Kernel]:
        """The code that a run is sure to need at the sizes in `frame`."""
        launches = set(self._due(self.schedule.steps, frame))
        objects = {
            id(k): k for at, ks in self.kernels.items() if self.timed[at] in launches for k in ks
        }
        return list(dict.fromkeys(objects.values()))

    def load_due(self, frame: Sequence[int]) -> None:
        missing = [each for each in self.due(frame) if each not in self._loaded]
        for kernel, code in jit.load_all(missing, self.target).items():
            self._loaded.setdefault(kernel, code)

    def _due(self, steps: Sequence[Step], frame: Sequence[int]) -> Iterator[Launch]:
        for step in steps:
            if isinstance(step, Launch) and frame[self.slot(step.items)] > 0:
                yield step
            elif isinstance(step, Choose) and not isinstance(step.condition, Strided):
                is_taken = frame[self.slot(step.condition)] > 0
                yield from self._due(step.then if is_taken else step.otherwise, frame)
            elif isinstance(step, Once) or (
                isinstance(step, Repeat) and frame[self.slot(step.length)] > 0
            ):
                yield from self._due(step.body, frame)

    def addresses(self, position: int) -> dict[int, int]:
        """Load the code for a launch. Gives the slots for its addresses, and those addresses."""
        *routines, kernel = kernels = self.kernels[position]
        found = {self.slot(routine): self._load(routine) for routine in routines}
        return {**found, self._code_slot(kernels): self._load(kernel)}

    def _code_slot(self, kernels: Sequence[Kernel]) -> int:
        """One for each set of routines too, as a filled slot means that all are loaded."""
        same_objects = tuple(map(id, kernels))  # far quicker to look up than descriptions
        if same_objects not in self._code_slots:
            self._code_slots[same_objects] = self.slot(tuple(kernels))
        return self._code_slots[same_objects]

    def _load(self, kernel: Kernel) -> int:
        """The address of a kernel, whose code lives at least as long as this plan."""
        if kernel not in self._loaded:
            self._loaded.setdefault(kernel, jit.load(kernel, self.target))
        return self._loaded[kernel].address

    def _emit(self, opcode: Opcode, *operands: int) -> int:
        self._code.append([opcode, *operands, 0, 0, 0, 0][:5])
        return len(self._code) - 1

    def _operand(self, value: Dim | Buffer | Kernel) -> int:
        """The slot of `value`, after any instructions that update it from the loop counters."""
        if isinstance(value, Buffer):
            return self.slot(self._cell_of.get(value, value))
        for counter in reversed(self._counters) if isinstance(value, Expr) else ():
            (atom,) = counter.symbols
            if isinstance(value, Expr) and atom in value.symbols:
                line = dims.linear_in(value, atom)
                assert line is not None
                slope, rest = map(self._operand, line)
                slot = self.slot(("in a loop", value))
                self._emit(Opcode.AFFINE, slot, rest, slope, self.slot(atom))
                return slot
        return self.slot(value)

    def _region(self, array: Strided) -> Region:
        assert array.buffer is not None
        shape, strides = (list(map(self.slot, each)) for each in (array.shape, array.strides))
        return Region(
            array.buffer, self._operand(array.buffer), self._operand(array.offset), shape, strides
        )

    def _assemble(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Launch():
                    self._assemble_launch(step)
                case HostStep():
                    reads, writes = (
                        list(map(self._region, s)) for s in (step.operands, step.results)
                    )
                    position = self._emit(Opcode.YIELD)
                    self.exits[position], self.timed[position] = Exit(step, reads, writes), step
                case Report():
                    source = self._region(step.source)
                    shapes = [list(map(self.slot, shape)) for shape, _ in step.summarized]
                    self.exits[self._emit(Opcode.YIELD)] = Exit(step, [source], [], shapes)
                case Repeat():
                    self._assemble_loop(step)
                case Choose():
                    self._assemble_choice(step)
                case Once():
                    done, zero, one = map(self.slot, (step, 0, 1))
                    self.once_slots.append(done)
                    test = self._emit(Opcode.JUMP, 0, done, one)
                    self._assemble(step.body)
                    self._code[test][1] = self._emit(Opcode.AFFINE, done, one, zero, zero) + 1

    def _assemble_launch(self, launch: Launch) -> None:
        arguments: Sequence[Any] = launch.arguments
        if self._counters:
            slots = tuple(map(self._operand, arguments))
        else:
            slots = tuple(map(self.slot, map(self._cell_of.get, arguments, arguments)))
        kernels = [*(each for each in arguments if type(each) not in _DATA), launch.kernel]
        code, items, cycles = (
            self._code_slot(kernels),
            self.slot(launch.items),
            self.slot(launch.cycles),
        )
        position = self._emit(Opcode.LAUNCH, code, len(self._slot_lists), items, cycles)
        self._slot_lists += slots
        self.argument_slots[position], self.kernels[position] = slots, kernels
        self.timed[position] = launch

    def _assemble_loop(self, loop: Repeat) -> None:
        (atom,) = loop.counter.symbols
        counter, zero, one = map(self.slot, (atom, 0, 1))
        self._emit(Opcode.AFFINE, counter, zero, zero, zero)
        test = self._emit(Opcode.JUMP, 0, counter, self.slot(loop.length))
        self._counters.append(loop.counter)
        self._assemble(loop.body)
        self._counters.pop()
        self._emit(Opcode.AFFINE, counter, counter, one, one)
        self._code[test][1] = self._emit(Opcode.JUMP, test, zero, zero) + 1

    def _assemble_choice(self, choice: Choose) -> None:
        if isinstance(choice.condition, Strided):
            flag, region = self.slot(choice), self._region(choice.condition)
            self._emit(Opcode.READ, flag, region.address, region.offset)
        else:
            flag = self.slot(choice.condition)
        zero = self.slot(0)
        test = self._emit(Opcode.JUMP, 0, zero, flag)
        self._assemble(choice.then)
        skip = self._emit(Opcode.JUMP, 0, zero, zero)
        self._assemble(choice.otherwise)
        self._code[test][1], self._code[skip][1] = skip + 1, len(self._code)

    def _finish(self) -> None:
        """Put the instructions, and what of the frame never changes, into memory."""
        self._lists = Array.from_numpy(np.array(self._slot_lists, INT32))
        code = np.array(self._code, INT64)
        launches = code[:, 0] == Opcode.LAUNCH
        code[launches, 2] = self._lists.address + code[launches, 2] * INT32.itemsize
        self.instructions = Array.from_numpy(code)
        self._code, self._slot_lists = [], []

        self.frame = np.zeros(len(self._slots), INT64)
        self._constants: list[Storage] = []
        prepared: list[Buffer] = []
        for key, slot in self._slots.items():
            if isinstance(key, int):
                if abs(key) >= 2**63:
                    raise MXNetError("the arrays are too large: their sizes do not fit in 64 bits")
                self.frame[slot] = key
            elif isinstance(key, Buffer) and key.lifetime is Lifetime.CONSTANT:
                values = np.frombuffer(key.data, key.dtype)
                self._constants.append(Array.from_numpy(values, self.device).storage)
                self.frame[slot] = self._constants[-1].address
            elif isinstance(key, Buffer) and key.lifetime is Lifetime.PREPARED:
                prepared.append(key)

        self.prepared: list[tuple[int, int]] = []
        """For each prepared buffer: its slot, and its offset in a block of `prepared_bytes`."""
        self.prepared_bytes, arms = 0, arena.arms_of_prepared(self.schedule.steps)
        for buffer in sorted(prepared, key=lambda each: arms.get(each, ())):
            self.prepared.append((self.slot(buffer), self.prepared_bytes))
            self.prepared_bytes += sizes.concrete(arena.cell_bytes([buffer]))
