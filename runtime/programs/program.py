"""Runs a network forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet.codegen.options import Options
from glassnet.graph.dtypes import ArrayType
from glassnet.graph.network.sources import Source, Watch
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import InPlace, find_in_place, may_overlap, separated
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Call, Executable, is_observed
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.specialization import (
    Specializer,
    require_types,
    words_of,
)

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled


Listener = Callable[[], tuple[Watch, Report]]
"""Is called as a run starts, for what that must report, and to whom."""


class _Forward(NamedTuple):
    executable: Executable
    separate: list[int]
    """The outputs that have arrays of their own."""


class Program(Specializer[InPlace, _Forward]):
    _repeated: tuple[Call | None, Sequence[Array]] = None, []
    """The latest call and its outputs. An executor makes the same one again and again."""

    def compile(self, inputs: Sequence[Array]) -> list[ArrayType]:
        """Make sure that there is a plan for `inputs`, and give its outputs' types."""
        return list(self._bind(inputs, ())[2])

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> list[Array]:
        """Compute the outputs, into `outputs` if given, and update the states among `inputs`.

        An output may be one of the inputs, and is then computed in place where that is possible.
        """
        if self._has_recalled and is_observed():
            self._forget()
        call, results = self._repeated
        if call is None or inputs != call.inputs or outputs != results:
            call, results = self._checked(inputs, outputs, scalars)
        call.run(words_of(scalars, call.executable.is_random, draw_key), report)
        return list(results)

    def repetition(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Call | None:
        """What runs the latest call again, if that had these arrays and drew no random numbers."""
        call, results = self._repeated
        is_same = call and (inputs, outputs) == (call.inputs, results)
        return call if call and is_same and not call.executable.is_random else None

    def _checked(
        self, inputs: Sequence[Array], outputs: Sequence[Array] | None, scalars: Sequence[float]
    ) -> tuple[Call, Sequence[Array]]:
        """With its outputs, once the arrays are known to fit a plan and not to overlap."""
        shared = outputs and may_overlap(inputs, outputs)
        in_place = find_in_place(inputs, outputs or ()) if shared else ()
        (executable, separate), axes, types = self._bind(inputs, in_place, scalars)
        device, updated = executable.device, executable.updated
        if outputs is None:
            results = outputs = [Array(*type, None, 0, device) for type in types]
        else:
            require_types("the array for the result", outputs, types, device)
            results = [outputs[index] for index in separate]
        if shared or updated or (len(results) > 1 and results is not outputs):
            inputs = separated(inputs, updated, results)
        call = Call(executable, axes, list(inputs), results)
        if results is not outputs and self.source.parameters:  # other callers' must not be kept
            self._repeated = call, list(outputs)
        return call, outputs

    def _compile(
        self, source: Source, options: Options, key: InPlace
    ) -> tuple[list[Compiled], Any]:
        from glassnet.codegen import driver  # which a start from the cache does without

        compiled, separate = driver.compile_forward(source, options, key)
        return [compiled], separate

    def _code(self, executables: list[Executable], facts: Any) -> _Forward:
        return _Forward(executables[0], facts)

    def _forget(self) -> None:
        super()._forget()
        self._repeated = None, []
