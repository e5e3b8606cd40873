"""A plan with the workspaces in which it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.image import Image, Processor
from glassnet.runtime.plans.reports import Report, Stopwatch
from glassnet.runtime.plans.workspace import Split, Workspace

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled
    from glassnet.codegen.plan import Plan

Inspector = Callable[["Compiled", Processor, Sequence[int], Sequence[Array], bytes], None]
inspector: ContextVar[Inspector | None] = ContextVar("inspector", default=None)
"""Is shown what is about to run, and where, with its axes, inputs and words."""

listeners: list[Callable[[Compiled, Sequence[int], Stopwatch], None]] = []
"""Each is told of each run with its axes afterwards, on the thread that made it."""


def is_observed() -> bool:
    """Whether a run now needs the stages that led to its plan."""
    return bool(listeners or inspector.get())


class Executable:
    """Safe to run from several threads at once, and from its own monitor callback.

    Only a plan that comes with its `compiled` stages is shown to checkers and profilers.
    """

    def __init__(
        self, image: Image, compiled: Compiled | None = None, keeps_arena: bool = True
    ) -> None:
        self.image, self.compiled = image, compiled
        self.plan: Plan = image.plan
        self.device, self.updated = image.processor.device, self.plan.updated
        self.is_random = any(self.plan.reads[-1:])
        """Whether it reads its last word, which for a network is the random key."""
        self._taps = compiled.schedule.unit.taps if compiled else ()
        self._split = Split(self.plan.parameters, self.plan.arrays)
        self._keeps_arena = keeps_arena
        self._idle: list[Workspace] = []

    @staticmethod
    def of(compiled: Compiled, processor: Processor, keeps_arena: bool = True) -> Executable:
        image = Image(compiled.plan, processor, compiled.kernels, compiled.host_calls)
        return Executable(image, compiled, keeps_arena)

    def run(
        self,
        axes: Sequence[int],
        inputs: Sequence[Array],
        words: bytes,
        results: Sequence[Array],
        report: Report | None,
    ) -> None:
        """Run at the sizes `axes`. Nothing that is written may overlap another array."""
        compiled, written = self.compiled, results
        if self.updated:
            written = [*results, *map(inputs.__getitem__, self.updated)]
        for array in written:
            array.storage.make_writable()
        if (inspect := inspector.get()) and compiled:
            inspect(compiled, self.image.processor, axes, inputs, words)
        try:
            workspace = self._idle.pop()  # atomic, so no lock is needed
        except IndexError:
            workspace = Workspace(self.image, self._taps, self._keeps_arena)
        if report is not None:  # a callback may read what has been written so far
            for array in written:
                array.storage.touch()
        split, arrays = self._split, (*inputs, *results)
        _held = workspace.place(split.other_positions, arrays)
        if split.parameter_positions:
            workspace.place_parameters(split.parameter_positions, split.parameters(arrays))
        try:
            if not (listeners and compiled):
                workspace.run(axes, words, report, None)
            else:
                stopwatch = Stopwatch()
                workspace.run(axes, words, report, stopwatch)
                for listen in tuple(listeners):
                    listen(compiled, axes, stopwatch)
        finally:
            # Whatever a callback or another thread has derived from them meanwhile is out of date.
            for array in written:
                array.storage.touch()
            self._idle.append(workspace)
