"""Runs a network forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet.codegen.options import Options
from glassnet.graph.dtypes import ArrayType
from glassnet.graph.network.sources import Source, Watch
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import InPlace, find_in_place, may_overlap, separated
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable, is_observed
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


@dataclass(slots=True)
class _CheckedCall:
    """Arrays that were found to fit a plan, and not to overlap."""

    executable: Executable
    axes: list[int]
    inputs: list[Array]
    outputs: list[Array]
    results: list[Array]


class Program(Specializer[InPlace, _Forward]):
    _repeated: _CheckedCall | None = None
    """The latest call. An executor makes the same one again and again."""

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
        call = self._repeated
        if call is None or inputs != call.inputs or outputs != call.outputs:
            call = self._checked(inputs, outputs, scalars)
        words = words_of(scalars, call.executable.is_random, draw_key)
        call.executable.run(call.axes, call.inputs, words, call.results, report)
        return call.outputs.copy()

    def _checked(
        self, inputs: Sequence[Array], outputs: Sequence[Array] | None, scalars: Sequence[float]
    ) -> _CheckedCall:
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
        call = _CheckedCall(executable, axes, list(inputs), list(outputs), results)
        if results is not outputs and self.source.parameters:  # other callers' must not be kept
            self._repeated = call
        return call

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
        self._repeated = None
