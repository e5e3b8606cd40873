"""Turns a schedule into a plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from glassnet._support.errors import MXNetError
from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.plan import (
    HostExit,
    Kernel,
    KernelKey,
    LaunchSite,
    Layout,
    Opcode,
    Plan,
    PreparationExit,
    Recipe,
    Region,
    Signature,
    TapExit,
)
from glassnet.codegen.scheduling import arena
from glassnet.codegen.scheduling.recipes import Piece, Preparation
from glassnet.codegen.scheduling.schedule import Schedule
from glassnet.codegen.steps import Choose, HostStep, Launch, Once, Repeat, Step, TapStep, buffers_of
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Expr
from glassnet.graph.primitives.compound import HostCall

if TYPE_CHECKING:
    from glassnet.graph.network.sources import Source

Conditions = tuple[tuple[int, bool], ...] | None

_DATA = frozenset({int, bool, Expr, Buffer})
"""The types of the arguments that are not routines."""


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Hashable) -> int:
        number = self[key] = len(self)
        return number


class Compiled:
    """A plan, with the things that it only names or numbers and the stages that led to it."""

    def __init__(
        self, schedule: Schedule, signature: Signature, source: Source | None = None
    ) -> None:
        """Assemble the plan, under the active assumptions."""
        self.schedule, self.source, self.assumptions = schedule, source, sizes.current()
        self.steps: dict[int, Launch | HostStep] = {}
        """Those that do the network's work, by the position of their instruction."""
        self.host_calls: dict[str, Callable[..., Sequence[Any]]] = {}
        self._slots, self._kernel_numbers = _Numbering(), _Numbering()
        self._slot = self._slots.__getitem__
        self._callees: dict[tuple[int, ...], tuple[tuple[int, ...], tuple[int, ...]]] = {}
        self._counters: list[Expr] = []
        self._code: list[list[int]] = []
        self._launches: dict[int, LaunchSite] = {}
        self._exits: dict[int, HostExit | TapExit | PreparationExit] = {}
        self._listed_arguments = self._prepared_bytes = 0

        unit, assumptions = schedule.unit, self.assumptions
        given = len(schedule.inputs) - unit.words
        arrays = [self._slot(buffer) for buffer in schedule.inputs[:given] + schedule.outputs]
        word_slots = [self._slot(buffer) for buffer in schedule.inputs[given:]]
        preparation = self._preparation = Preparation(schedule.steps)
        cells = arena.assign_cells(
            preparation.steps, lambda size: assumptions.hint(size) or 0, preparation.temporary
        )
        self._cell_of = {buffer: cell[0] for cell in cells for buffer in cell}
        cell_slots = [self._slot(cell[0]) for cell in cells]
        self._add(preparation.steps, ())
        self._emit(Opcode.YIELD)

        frame = [int(key) if isinstance(key, int) else 0 for key in self._slots]
        if max(map(abs, frame), default=0) >= 2**63:
            raise MXNetError("the arrays are too large: their sizes do not fit in 64 bits")
        varying, buffers = self._slots_of(Expr), self._slots_of(Buffer)
        read, parameters = set(unit.graph.values), sorted(set(unit.parameters) - set(unit.updated))
        needs = [*varying, *map(arena.cell_bytes, cells)]
        self.kernels: list[Kernel] = list(self._kernel_numbers)
        self.plan = Plan(
            target=schedule.options.target,
            signature=signature,
            instructions=self._code,
            launches=self._launches,
            exits=self._exits,
            kernels=[KernelKey(each.key, each.name, each.shared_bytes) for each in self.kernels],
            frame=frame,
            arrays=len(arrays),
            reads=[each in read for each in unit.graph.inputs],
            parameters=parameters,
            used_in_place=[at for at in parameters if schedule.inputs[at] in preparation.in_use],
            updated=list(unit.updated),
            word_slots=word_slots,
            once_slots=list(self._slots_of(Once).values()),
            size_slots=list(varying.values()),
            cell_slots=cell_slots,
            sizes=sizes.evaluator(list(assumptions.hints), [], needs),
            constants={at: b.data for b, at in buffers.items() if b.lifetime is Lifetime.CONSTANT},
            prepared_bytes=self._prepared_bytes,
        )
        del self._slots, self._slot, self._cell_of, self._callees, self._preparation

    def _slots_of(self, kind: type) -> dict[Any, int]:
        return {key: slot for key, slot in self._slots.items() if type(key) is kind}

    def _emit(self, opcode: Opcode, *operands: int) -> int:
        self._code.append([opcode.value, *operands, 0, 0, 0, 0][:5])
        return len(self._code) - 1

    def _operand(self, value: Dim | Buffer | Kernel) -> int:
        """The slot of `value`, after any instructions that update it from the loop counters."""
        if isinstance(value, Buffer):
            return self._slot(self._cell_of.get(value, value))
        for counter in reversed(self._counters) if isinstance(value, Expr) else ():
            (atom,) = counter.symbols
            if isinstance(value, Expr) and atom in value.symbols:
                line = dims.linear_in(value, atom)
                assert line is not None
                slope, rest = map(self._operand, line)
                slot = self._slot(("in a loop", value))
                self._emit(Opcode.AFFINE, slot, rest, slope, self._slot(atom))
                return slot
        return self._slot(value)

    def _region(self, array: Strided) -> Region:
        assert array.buffer is not None
        shape, strides = (list(map(self._slot, each)) for each in (array.shape, array.strides))
        address, offset = self._operand(array.buffer), self._operand(array.offset)
        return Region(array.buffer.dtype, address, offset, shape, strides)

    def _add(self, steps: Sequence[Step], conditions: Conditions) -> None:
        for step in steps:
            match step:
                case Launch():
                    self._add_launch(step, conditions)
                case HostStep():
                    self._add_host_call(step)
                case TapStep():
                    types = [(list(map(self._slot, s)), dtype) for s, dtype in step.summarized]
                    exit = TapExit(step.tap, self._region(step.source), types)
                    self._exits[self._emit(Opcode.YIELD)] = exit
                case Repeat():
                    self._add_loop(step, conditions)
                case Choose():
                    self._add_choice(step, conditions)
                case Once() if step.body:
                    self._add_preparation(step, conditions)

    def _add_preparation(self, once: Once, conditions: Conditions) -> None:
        done, zero, one = map(self._slot, (once, 0, 1))
        test, exit = self._emit(Opcode.JUMP, 0, done, one), self._emit(Opcode.YIELD)
        recipes = [self._recipe(each, conditions) for each in self._preparation.pieces[once]]
        self._exits[exit] = PreparationExit(recipes, len(self._code))
        self._code[test][1] = self._emit(Opcode.AFFINE, done, one, zero, zero) + 1

    def _recipe(self, piece: Piece, conditions: Conditions) -> Recipe:
        start, (steps, sources, results) = len(self._code), piece
        self._add(steps, conditions)
        nbytes = {self._slot(x): dims.evaluate(arena.cell_bytes([x]), {}) for x in results}
        self._prepared_bytes += sum(nbytes.values())
        used = {each for step in steps for each in buffers_of(step)}
        is_direct = len(sources) == len(results) == 1 and used == {*sources, *results}
        # A weight that other sizes need in another form stays, or they would wait for its return.
        may_replace = is_direct and self._preparation.readers[sources[0]] == 1
        moves = [(_layout(a), _layout(b)) for a, b in results[0].moves] if may_replace else []
        end = self._emit(Opcode.YIELD)
        return Recipe(piece.key, start, end, list(map(self._slot, sources)), nbytes, moves)

    def _add_launch(self, launch: Launch, conditions: Conditions) -> None:
        given: Sequence[Any] = launch.arguments
        if self._counters:
            arguments = tuple(map(self._operand, given))
        else:
            arguments = tuple(map(self._slot, map(self._cell_of.get, given, given)))
        routines = [each for each in given if type(each) not in _DATA]
        same_objects = id(launch.kernel), *map(id, routines)  # far quicker than descriptions
        if same_objects not in self._callees:
            numbers = tuple(self._kernel_numbers[each] for each in (*routines, launch.kernel))
            # A kernel has a slot for each set of routines, as a filled one means all are loaded.
            self._callees[same_objects] = numbers, tuple(map(self._slot, (*routines, numbers)))
        kernels, addresses = self._callees[same_objects]
        items, cycles = self._slot(launch.items), self._slot(launch.cycles)
        position = self._emit(Opcode.LAUNCH, addresses[-1], self._listed_arguments, items, cycles)
        self._listed_arguments += len(arguments)
        site = LaunchSite(arguments, kernels, addresses, _given(conditions, items))
        self._launches[position], self.steps[position] = site, launch

    def _add_host_call(self, step: HostStep) -> None:
        call = step.call.primitive
        assert isinstance(call, HostCall)
        name = f"{call.name}.{len(self.host_calls)}"
        self.host_calls[name] = call.function
        reads, writes = (list(map(self._region, each)) for each in (step.operands, step.results))
        position = self._emit(Opcode.YIELD)
        self._exits[position] = HostExit(name, str(step.call.origin), reads, writes)
        self.steps[position] = step

    def _add_loop(self, loop: Repeat, conditions: Conditions) -> None:
        (atom,) = loop.counter.symbols
        counter, length, zero, one = map(self._slot, (atom, loop.length, 0, 1))
        self._emit(Opcode.AFFINE, counter, zero, zero, zero)
        tests = [self._emit(Opcode.JUMP, 0, counter, length)]
        if loop.condition is not None:
            tests.append(self._emit(Opcode.JUMP, 0, zero, self._read(loop, loop.condition)))
        self._counters.append(loop.counter)
        self._add(loop.body, _given(conditions, length))
        self._counters.pop()
        self._emit(Opcode.AFFINE, counter, counter, one, one)
        self._emit(Opcode.JUMP, tests[0], zero, zero)
        for test in tests:
            self._code[test][1] = len(self._code)

    def _read(self, step: Step, condition: Strided) -> int:
        """The slot into which a stored bool is read."""
        flag, region = self._slot(step), self._region(condition)
        self._emit(Opcode.READ, flag, region.address, region.offset)
        return flag

    def _add_choice(self, choice: Choose, conditions: Conditions) -> None:
        if isinstance(choice.condition, Strided):
            flag, conditions = self._read(choice, choice.condition), None
        else:
            flag = self._slot(choice.condition)
        zero = self._slot(0)
        test = self._emit(Opcode.JUMP, 0, zero, flag)
        self._add(choice.then, _given(conditions, flag))
        skip = self._emit(Opcode.JUMP, 0, zero, zero)
        self._add(choice.otherwise, _given(conditions, flag, is_positive=False))
        self._code[test][1], self._code[skip][1] = skip + 1, len(self._code)


def _layout(array: Strided) -> Layout:
    shape, strides = (tuple(map(sizes.concrete, each)) for each in (array.shape, array.strides))
    return Layout(sizes.concrete(array.offset), shape, strides)


def _given(conditions: Conditions, slot: int, is_positive: bool = True) -> Conditions:
    return None if conditions is None else (*conditions, (slot, is_positive))
