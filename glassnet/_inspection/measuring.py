"""Runs a network for what a dump shows beside its nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from glassnet._inspection.dumps.measurements import Measurements
from glassnet._inspection.monitors.non_finite import NonFiniteError, find_nan
from glassnet._support.errors import MXNetError
from glassnet.executor import Executor
from glassnet.graph.network.nodes import Tap
from glassnet.runtime.plans.reports import Statistics


def statistics(
    executor: Executor, run: Callable[[], object], allow_inf: Iterable[str] = ()
) -> tuple[Measurements, MXNetError | None]:
    """Those of every tensor, and the error that cut the run short, if one did.

    It listens in on `find_nan`, so both name the same tensor, but goes on past that one.
    """
    rows: dict[Tap, Statistics] = {}
    first: tuple[Tap, str] | None = None

    def hear(tap: Tap, row: Statistics) -> None:
        nonlocal first
        rows[tap] = row
        try:
            if first is None and finder is not None:
                finder.report(tap, row)
        except NonFiniteError as found:
            first = tap, str(found).partition("\n")[0]

    failure = None
    with find_nan(executor, allow_inf):
        finder = executor._shared.observer
        executor._shared.observer = finder and finder._replace(report=hear)
        try:
            run()
        except MXNetError as error:
            failure = error
    notes = [f"the run failed: {failure}"] if failure else []
    return Measurements(statistics=rows, first_non_finite=first, notes=notes), failure
