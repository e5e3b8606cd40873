"""What an executor shares with those that are made from it: compiled code, and who watches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from glassnet.graph.network.lowering import Watch
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.shape_solver import ShapeSolver
from glassnet.runtime.program import Program

if TYPE_CHECKING:
    from glassnet.executor import Executor
    from glassnet.ndarray import NDArray


class Programs:
    """A network's programs for one list of bound variables. Each serves every shape."""

    def __init__(
        self, network: Network, inputs: Sequence[str], parameters: Collection[str]
    ) -> None:
        self.network, self.inputs = network, tuple(inputs)
        self.positions = {name: position for position, name in enumerate(inputs)}
        self.parameters = frozenset(self.positions.keys() & parameters)
        self.resizable = [name for name in inputs if name not in self.parameters]
        self.solver = ShapeSolver(network)
        self._plain: dict[bool, Program] = {}
        self._watched: dict[bool, tuple[Watch, Program]] = {}

    def plain(self, training: bool) -> Program:
        if training not in self._plain:
            self._plain[training] = self._make(training, None)
        return self._plain[training]

    def watched(self, training: bool, watch: Watch) -> Program:
        """The program with the taps that `watch` wants. Only the latest watch's is kept."""
        kept = self._watched.get(training)
        if kept is None or kept[0] != watch:
            kept = self._watched[training] = watch, self._make(training, watch)
        return kept[1]

    def _make(self, training: bool, watch: Watch | None) -> Program:
        return Program(
            self.network, self.inputs, parameters=self.parameters, training=training, watch=watch
        )


class Observer(NamedTuple):
    """A monitor callback, with the tensors and the runs that it wants to hear of."""

    report: Callable[[str, NDArray], object]
    watch: Watch
    joins: Callable[[Executor], bool] = lambda executor: True
    """Asked as an executor starts a run. If it declines, the run has no taps and no extra cost."""


class Lineage:
    """What stays the same through reshaping and rebinding."""

    observer: Observer | None = None


def every_name(name: str) -> bool:
    return True
