"""All the programs of one network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from glassnet.codegen.options import Precision
from glassnet.graph.network import monitoring
from glassnet.graph.network.differentiation import Requests
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.segments import Chart
from glassnet.graph.network.sources import Source, Watch
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.relay import Relay
from glassnet.runtime.programs.trails import TrainingRelay
from glassnet.runtime.programs.training import PullbackProgram, TrainingProgram

MOST_PROGRAMS = 24

P = TypeVar("P", Program, TrainingProgram, PullbackProgram)


class Family:
    """Makes each on first use. In each mode it keeps one without taps, and the latest watch's."""

    def __init__(self, network: Network, inputs: Sequence[str], **options: Any) -> None:
        """The `options` are a `Specializer`'s."""
        self.network, self.inputs, self._options = network, tuple(inputs), options
        self._made: dict[object, Any] = {}

    def use_precision(self, precision: Precision) -> None:
        """For all programs from now on."""
        self._options, self._made = {**self._options, "precision": precision}, {}

    def forward(self, training: bool, watch: Watch | None = None) -> Program:
        return self._get(forward_program, training, watch)

    def recorder(
        self,
        training: bool,
        watch: Watch | None,
        written: tuple[int, ...],
        added: tuple[int, ...] = (),
        by_rows: tuple[int, ...] = (),
    ) -> TrainingProgram:
        """For the gradients of the inputs at these positions, in this order."""
        return self._get(_recorder, training, watch, written, added, by_rows)

    def pullback(self, training: bool) -> PullbackProgram:
        return self._get(PullbackProgram, training, None)

    def _get(self, make: Callable[..., P], training: bool, watch: Watch | None, *more: Any) -> P:
        key = make, training, watch is None, more
        program: P | None = self._made.get(key)
        if program is None or (watch is not None and program.source.watch != watch):
            for oldest in list(self._made)[:-MOST_PROGRAMS]:
                self._made.pop(oldest, None)
            options = {**self._options, "training": training, "watch": watch}
            program = self._made[key] = make(self.network, self.inputs, *more, **options)
        return program


def forward_program(network: Network, inputs: Sequence[str], **options: Any) -> Program:
    """If sizes depend on the data, or a monitor looks into loops, it is a relay."""
    network = _as_watched(network, options.get("watch"))
    if network.has_sizes_from_data:
        return cast(Program, _relay(network, inputs, options))
    return Program(network, inputs, **options)


def training_program(
    network: Network, inputs: Sequence[str], requests: Requests, **options: Any
) -> TrainingProgram:
    network = _as_watched(network, options.get("watch"))
    if network.has_sizes_from_data:
        return cast(TrainingProgram, TrainingRelay(_relay(network, inputs, options), requests))
    return TrainingProgram(network, inputs, requests, **options)


def _as_watched(network: Network, watch: Watch | None) -> Network:
    return monitoring.opened(network) if watch and watch.inside_loops else network


def _relay(network: Network, inputs: Sequence[str], options: dict[str, Any]) -> Relay:
    chart = Chart(network, inputs, options.get("parameters", ()))
    source = Source(network, {}, (), options.get("training", False), options.get("watch"))
    return Relay(source, chart.route, chart.segments, **options)


def _recorder(
    network: Network,
    inputs: Sequence[str],
    written: Sequence[int],
    added: Sequence[int],
    by_rows: Sequence[int],
    **options: Any,
) -> TrainingProgram:
    requests: Requests = {
        **{inputs[i]: "write" for i in written},
        **{inputs[i]: "add" for i in added},
        **{inputs[i]: "rows" for i in by_rows},
    }
    return training_program(network, inputs, requests, **options)
