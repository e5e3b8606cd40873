"""A primitive graph, compiled, with the workspaces in which it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.schedule import schedule
from glassnet.graph import sizes
from glassnet.graph.ir import Graph
from glassnet.graph.network.nodes import Node
from glassnet.graph.network.taps import Tap
from glassnet.runtime.memory.storage import Array, Storage
from glassnet.runtime.plans.parameters import Split
from glassnet.runtime.plans.plan import Plan
from glassnet.runtime.plans.workspace import Processor, Report, Workspace
from glassnet.runtime.watching.timing import Stopwatch, listeners
from glassnet.runtime.watching.workload import Workload

Inspector = Callable[["Executable", Sequence[int], Sequence[Array], bytes], None]
inspector: ContextVar[Inspector | None] = ContextVar("inspector", default=None)
"""Is shown each executable that is about to run, with its axes, inputs and words."""


class Executable:
    """Safe to run from several threads at once, and from its own monitor callback.

    The graph's inputs are arrays, then `words` values of 64 bits. Its outputs are results, then the
    new values of the `updated` inputs, then those of the `taps`. It is compiled under the active
    assumptions, and then runs at any sizes for which their guards hold.
    """

    def __init__(
        self,
        graph: Graph,
        options: Options,
        processor: Processor,
        *,
        words: int,
        parameters: Sequence[int],
        updated: Sequence[int],
        taps: Sequence[Tap],
        largest_kept_arena: float,
        traced: Graph | None = None,
        is_backward: bool = False,
        eager_node: Node | None = None,
    ) -> None:
        """The last three arguments only tell a checker and a profiler what they look at.

        `traced` computes the last outputs from the last inputs, as it was before any pass.
        """
        self.graph, self.traced, self.assumptions = graph, traced, sizes.current()
        self.is_backward, self.is_tapped = is_backward, bool(taps)
        parameters = sorted(set(parameters).difference(updated))
        invariant = [graph.inputs[index] for index in parameters]
        steps = schedule(graph, options, invariant, updated, len(taps))
        self.plan = Plan(steps, options.target, sizes.current(), words, processor.device)
        self._split = Split(parameters, self.plan.array_count)
        targets = [*steps.outputs, *(steps.inputs[index] for index in updated)]
        makers = {to: value.origin or eager_node for to, value in zip(targets, graph.outputs)}
        self._workload = Workload(self.plan, makers, is_backward, eager_node is not None)
        self.updated, self.processor = updated, processor
        self._taps, self._largest_kept_arena = taps, largest_kept_arena
        self._idle: list[Workspace] = []

    def run(
        self,
        axes: Sequence[int],
        inputs: Sequence[Array],
        words: bytes,
        results: Sequence[Array],
        report: Report | None,
    ) -> None:
        """Run at the sizes `axes`. Nothing that is written may overlap another array."""
        written = [array.storage for array in (*results, *map(inputs.__getitem__, self.updated))]
        for storage in written:
            storage.make_writable()
        if inspect := inspector.get():
            inspect(self, axes, inputs, words)
        try:
            workspace = self._idle.pop()  # atomic, so no lock is needed
        except IndexError:
            workspace = Workspace(self.plan, self.processor, self._taps)
        if workspace.axes != axes:
            workspace.resize(axes)
        if report is not None:  # a callback may read what has been written so far
            _touch(written)
        split, arrays = self._split, (*inputs, *results)
        _held = workspace.place(split.other_positions, split.others(arrays))
        if split.parameter_positions:
            workspace.place_parameters(split.parameter_positions, split.parameters(arrays))
        try:
            if not listeners:
                workspace.run(words, report)
            else:
                stopwatch = Stopwatch(self._workload, axes)
                workspace.run(words, report, stopwatch)
                for listen in tuple(listeners):
                    listen(stopwatch)
        finally:
            # Whatever a callback or another thread has derived from them meanwhile is out of date.
            _touch(written)
            if workspace.arena_bytes > self._largest_kept_arena:
                workspace.release_arena()
            self._idle.append(workspace)


def _touch(storages: Sequence[Storage]) -> None:
    for storage in storages:
        storage.touch()
