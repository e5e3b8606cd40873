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
        self.split = Split(self.plan.parameters, self.plan.arrays)
        self._keeps_arena = keeps_arena
        self.idle: list[Workspace] = []

    @staticmethod
    def of(compiled: Compiled, processor: Processor, keeps_arena: bool = True) -> Executable:
        image = Image(compiled.plan, processor, compiled.kernels, compiled.host_calls)
        return Executable(image, compiled, keeps_arena)

    def new_workspace(self) -> Workspace:
        return Workspace(self.image, self.split, self._taps, self._keeps_arena)

    def run(
        self,
        axes: Sequence[int],
        inputs: Sequence[Array],
        words: bytes,
        results: Sequence[Array],
        report: Report | None,
    ) -> None:
        Call(self, axes, inputs, results).run(words, report)


class Call:
    """An executable with its sizes and arrays. Nothing that is written may overlap another."""

    __slots__ = ("_axes", "_others", "_parameters", "_written", "executable", "inputs")

    def __init__(
        self,
        executable: Executable,
        axes: Sequence[int],
        inputs: Sequence[Array],
        results: Sequence[Array],
    ) -> None:
        self.executable, self._axes, self.inputs, self._written = executable, axes, inputs, results
        if executable.updated:
            self._written = [*results, *map(inputs.__getitem__, executable.updated)]
        split, arrays = executable.split, (*inputs, *results)
        self._others, self._parameters = split.others(arrays), split.parameters(arrays)

    def run(self, words: bytes, report: Report | None) -> None:
        executable, stopwatch = self.executable, None
        for array in self._written:
            array.storage.make_writable()
        try:
            workspace = executable.idle.pop()  # atomic, so no lock is needed
        except IndexError:
            workspace = executable.new_workspace()
        try:
            if report or listeners or inspector.get():
                stopwatch = self._show(words)
            workspace.run(self._axes, self._others, self._parameters, words, report, stopwatch)
            if stopwatch and executable.compiled:
                for listen in tuple(listeners):
                    listen(executable.compiled, self._axes, stopwatch)
        finally:
            # Whatever a callback or another thread has derived from them meanwhile is out of date.
            for array in self._written:
                array.storage.touch()
            executable.idle.append(workspace)

    def _show(self, words: bytes) -> Stopwatch | None:
        """Get ready for a run that is observed."""
        compiled, processor = self.executable.compiled, self.executable.image.processor
        if (inspect := inspector.get()) and compiled:
            inspect(compiled, processor, self._axes, self.inputs, words)
        for array in self._written:  # a callback may read what has been written so far
            array.storage.touch()
        return Stopwatch() if listeners and compiled else None
