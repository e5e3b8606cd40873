"""`mx.mon`: statistics of the tensors in a network, every so many batches."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from glassnet._support.errors import ArgumentError
from glassnet.executor import _summaries
from glassnet.executor._programs import Observer, SharedState
from glassnet.graph.dtypes import FLOAT32, FLOAT64
from glassnet.graph.network.nodes import Tap
from glassnet.graph.network.sources import Watch
from glassnet.ndarray import NDArray
from glassnet.runtime.plans.reports import Statistics

if TYPE_CHECKING:
    from glassnet.executor import Executor

__all__ = ["Monitor"]


class Monitor:
    """Collects a statistic of each tensor whose name matches `pattern`, between `tic` and `toc`.

    Batches that it skips, and tensors that do not match, cost nothing.

    Args:
        interval: it watches one batch in this many.
        stat_func: gives an NDArray, or a list of them, for a tensor. The default is the root of
            the mean square, which is computed inside the plan without copying the tensor.
        pattern: a regular expression that must match from the start of a name.
        sort: report by name, not in the order of computation.
        monitor_all: watch the operators' inputs as well as their outputs.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if interval < 1:
            raise ArgumentError(f"a monitor's interval must be at least 1, not {interval}")
        try:
            self.re_prog = re.compile(pattern)
        except re.error as error:
            raise ArgumentError(f"{pattern!r} is not a regular expression: {error}") from None
        self.interval, self.sort, self.monitor_all = interval, sort, monitor_all
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, Any]] = []
        self.exes: list[Executor] = []
        self._ran: dict[SharedState, Executor] = {}
        self._unchanged: dict[tuple[int, int, int], Any] = {}
        self._observers: dict[SharedState, Observer] = {}
        self.stat_func = stat_func or _root_mean_square

    @property
    def stat_func(self) -> Callable[[NDArray], Any]:
        return self._stat_func

    @stat_func.setter
    def stat_func(self, function: Callable[[NDArray], Any]) -> None:
        self._stat_func = function
        is_own_helper = type(self).stat_helper is Monitor.stat_helper
        self._summarizes = is_own_helper and function is _root_mean_square
        for exe in self.exes:
            if exe._shared.observer is self._observers.get(exe._shared):
                self.install(exe)

    def install(self, exe: Executor) -> None:
        """Watch `exe`, and every executor that reshaping makes from it."""
        watch = Watch(self.re_prog.match, bool(self.monitor_all), self._summarizes)
        observer = Observer(self._hear, watch, self._joins)
        exe._shared.observer = self._observers[exe._shared] = observer
        self.exes = [*(other for other in self.exes if other._shared is not exe._shared), exe]

    def stat_helper(self, name: str, array: NDArray) -> None:
        """The callback that executors are given."""
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def tic(self) -> None:
        """Start a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated, self._ran = [], True, {}
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """End a batch. Returns its number, a name and the statistic as text, for each tensor.

        The arguments and auxiliary states come after the tensors that were computed.
        """
        if not self.activated:
            return []
        earlier, self._unchanged = self._unchanged, {}
        for exe in self._ran.values() or self.exes:
            network = exe._programs.network
            for name in (*network.arguments, *network.auxiliary_states):
                if name in exe._bound and not self._summarizes:
                    self.stat_helper(name, exe._bound[name])
                elif name in exe._bound and self.re_prog.match(name):
                    array = exe._bound[name]._array
                    state = array.storage.version, array.offset, array.nbytes
                    if (found := earlier.get(state)) is None:
                        found = _from_summary(_summaries.summarize(name, array))
                    self._unchanged[state] = found
                    self.queue.append((self.step, name, found))
        rows, self.queue, self.activated, self._ran = self.queue, [], False, {}
        if self.sort:
            rows.sort(key=lambda row: row[1])
        return [(step, name, _as_text(statistic)) for step, name, statistic in rows]

    def toc_print(self) -> None:
        """`toc`, with a line in the log for each tensor."""
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)

    def _hear(self, tap: Tap, heard: NDArray | Statistics) -> None:
        if isinstance(heard, Statistics):
            self.queue.append((self.step, tap.name, _from_summary(heard)))
        else:
            self.stat_helper(tap.name, heard)

    def _joins(self, executor: Executor) -> bool:
        if self.activated:
            self._ran[executor._shared] = executor
        return self.activated


def _root_mean_square(array: NDArray) -> Any:
    wide = array if array._array.dtype in (FLOAT32, FLOAT64) else array.astype(FLOAT32)
    return wide.norm() / math.sqrt(array.size)


def _from_summary(summary: Statistics) -> Any:
    """`_root_mean_square` of the summarised tensor."""
    finite = math.hypot(summary.mean, summary.std)
    root = math.nan if summary.nans else math.inf if summary.infs else finite
    return (FLOAT64 if summary.dtype == FLOAT64 else FLOAT32).type(root)


def _as_text(statistic: Any) -> str:
    if isinstance(statistic, float | FLOAT32.type):
        return f"{statistic!s}\t"
    values = statistic if isinstance(statistic, (list, tuple)) else [statistic]
    return "".join(f"{_plain(value)!s}\t" for value in values)


def _plain(value: Any) -> Any:
    if not isinstance(value, NDArray):
        return value
    return value.asscalar() if value.shape == (1,) else value.asnumpy()
