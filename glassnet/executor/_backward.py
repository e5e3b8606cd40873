"""Runs the forward and backward passes of an executor that has gradients."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

from glassnet._support.collection import without_collections
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.executor._arrays import Gradient
from glassnet.executor._programs import Programs
from glassnet.graph.dtypes import DENSE, ROW_SPARSE
from glassnet.graph.network.sources import Watch
from glassnet.ndarray import NDArray
from glassnet.ndarray.sparse._parts import summed_rows
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import Keeper, Witness
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.training import Tape, TrainingProgram

Requests: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]
"""The positions of the inputs whose gradients a plan writes, adds, and gives as rows."""
Head: TypeAlias = Callable[[], Array]
"""Checks and converts the gradient of an output. As in MXNet, one that is never read may be any."""


def _requests(programs: Programs, gradients: Mapping[str, Gradient]) -> Requests:
    found: dict[str, list[int]] = {"write": [], "add": [], "rows": []}
    for name, gradient in gradients.items():
        if (kind := gradient.request) == "null":
            continue
        if gradient.stype != DENSE:
            kind = "rows" if gradient.stype == ROW_SPARSE and name in programs.tables else "write"
        found[kind].append(programs.positions[name])
    return tuple(found["write"]), tuple(found["add"]), tuple(found["rows"])


class Passes:
    """Remembers enough of the latest forward pass to differentiate it.

    A training forward leaves a tape. Without one that suits it, backward repeats the forward pass
    in private, with the same random numbers and from the same states.
    """

    def __init__(
        self,
        programs: Programs,
        inputs: list[Array],
        gradients: Mapping[str, Gradient],
        before: Passes | None = None,
    ) -> None:
        """`before` are the passes at other shapes, whose requests are the same."""
        self._programs, self._inputs, self._gradients = programs, inputs, gradients
        self._requests: Requests = before._requests if before else _requests(programs, gradients)
        self._training: bool | None = None
        """The mode of the latest forward pass, if it was completed."""
        self._key: int | None = None
        self._recorder: TrainingProgram | None = None
        """The program that wrote `_tape`, if that belongs to the latest forward pass."""
        self._tape: Tape | None = None
        self._is_traced = False
        self._earlier_states: dict[int, Array] = {}
        """What the latest forward pass has overwritten, by position among the inputs."""
        self._keepers: dict[int, Keeper] = {}
        """Hold on to the data of that pass, should the next be written before backward has run."""
        self._selectors: list[Witness] = []
        """The tape holds what follows from these indices, so it does not suit new ones."""

    @property
    def has_forward(self) -> bool:
        return self._training is not None

    def expect_forward(self) -> None:
        """Note that new data is on its way, so that the present data is not worth a copy."""
        self._keepers = {}

    def inherit(self, retired: Passes) -> None:
        """Take over the memory of passes that are not expected to run again."""
        self._tape, retired._tape, retired._recorder = retired._tape, None, None

    def forward(
        self,
        training: bool,
        outputs: list[Array] | None,
        watch: Watch | None,
        report: Report | None,
    ) -> list[Array]:
        self._training = self._key = self._recorder = None
        self._keepers = {}
        self._earlier_states = {i: self._inputs[i].copy() for i in self._programs.updated}
        if training and (recorder := self._find_recorder(watch)):
            outputs = self._record(recorder, self._inputs, outputs, report).outputs
        else:
            program = self._programs.forward(training, watch)
            outputs = program.run(self._inputs, outputs, (), report, self._draw_key)
            self._programs.in_use = program
        self._training = training
        if any(self._requests):
            self._keepers = {i: Keeper(self._inputs[i]) for i in self._programs.kept}
        return outputs

    def backward(
        self,
        training: bool,
        heads: Sequence[Head | None] | None,
        watch: Watch | None,
        report: Report | None,
    ) -> None:
        if self._training is None:
            raise MXNetError("backward needs a forward pass first")
        if not any(self._requests):
            return
        training = training and self._training
        recorder, tape = self._recorder, self._tape
        source = recorder and recorder.source
        is_suitable = source and source.training == training and watch in (None, source.watch)
        is_suitable = is_suitable and not any(map(Witness.saw_change, self._selectors))
        if recorder is None or tape is None or not is_suitable:
            recorder = self._programs.recorder(training, watch, *self._requests)
            tape = self._record(recorder, self._expendable_inputs(), None, None)
        if heads is not None and len(heads) < len(tape.outputs):
            if any(tape.reads_head[len(heads) :]):
                given = f"{len(heads)} head gradients are given for {len(tape.outputs)} outputs"
                raise ArgumentError(f"{given}, and only those of loss layers may be left out")
            heads = [*heads, *[None] * (len(tape.outputs) - len(heads))]
        pairs = zip(heads or (), tape.reads_head)
        read = None if heads is None else [x() if x and needed else None for x, needed in pairs]
        copied = {i: k for i, k in self._keepers.items() if k.array is not self._inputs[i]}
        for position, keeper in copied.items():
            tape.inputs[position] = keeper.array
        self._keepers = copied  # or each batch of a training would be copied
        rows = recorder.backward(tape, read, list(self._targets.values()), report)
        for position in self._compressed:
            gradient = self._gradient(position)
            gradient.receive(NDArray._wrap(self._targets[position], gradient.array.context))
        for position, pair in zip(self._requests[2], rows):
            gradient = self._gradient(position)
            gradient.receive(summed_rows(self._inputs[position], *pair, gradient.array.context))

    def _gradient(self, position: int) -> Gradient:
        return self._gradients[self._programs.inputs[position]]

    @cached_property
    def _compressed(self) -> list[int]:
        """The inputs whose gradients are sparse, but computed as dense arrays."""
        return [each for each in self._requests[0] if self._gradient(each).stype != DENSE]

    @cached_property
    @without_collections()
    def _targets(self) -> dict[int, Array]:
        written, added, _ = self._requests
        spare = {position: self._inputs[position].like() for position in self._compressed}
        return {at: spare.get(at) or self._gradient(at).array._array for at in (*written, *added)}

    def _find_recorder(self, watch: Watch | None) -> TrainingProgram | None:
        """The program for a training forward, or None if no gradient can be traced.

        That is no reason for the forward pass to fail. Backward tries again, and raises the error.
        """
        programs, requests = self._programs, self._requests
        if not any(requests) or requests in programs.untraceable:
            return None
        recorder = programs.recorder(True, watch, *requests)
        if not (self._is_traced or programs.network.has_sizes_from_data):
            try:
                recorder.compile(self._inputs)
            except MXNetError:
                programs.forward(True, watch).compile(self._inputs)
                programs.untraceable.add(requests)
                return None
            self._is_traced = True
        return recorder

    def _record(
        self,
        recorder: TrainingProgram,
        inputs: list[Array],
        outputs: list[Array] | None,
        report: Report | None,
    ) -> Tape:
        self._recorder = None
        self._tape = recorder.forward(inputs, outputs, (), report, self._tape, self._draw_key)
        self._recorder, self._programs.in_use = recorder, recorder
        self._selectors = [Witness(inputs[position]) for position in self._programs.selectors]
        return self._tape

    def _draw_key(self) -> int:
        if self._key is None:
            self._key = random.next_key()
        return self._key

    def _expendable_inputs(self) -> list[Array]:
        """The inputs as the latest forward pass found them, with copies of what it overwrites."""
        earlier = {i: keeper.array for i, keeper in self._keepers.items()}
        earlier |= {i: state.copy() for i, state in self._earlier_states.items()}
        return [earlier.get(i, each) for i, each in enumerate(self._inputs)]
