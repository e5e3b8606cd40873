"""The process's one profile: what is recorded, and whether it is being recorded now."""

from __future__ import annotations

import atexit
import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from glassnet._support import forking
from glassnet.codegen.driver import Compiled
from glassnet.graph.network import provenance
from glassnet.graph.network.nodes import Node
from glassnet.profiler import _calls, _custom, _memory
from glassnet.profiler._statistics import Statistics
from glassnet.profiler._trace import Trace
from glassnet.runtime.memory.storage import Storage, allocation_listeners
from glassnet.runtime.plans.reports import Stopwatch
from glassnet.runtime.watching import timing
from glassnet.runtime.watching.workload import Work

_WAIT_PER_WRITE = 20
"""A continuous dump waits this many times as long as it last took, so that it distorts little."""


@dataclass(frozen=True)
class Settings:
    filename: str = "profile.json"
    symbolic: bool = True
    imperative: bool = True
    memory: bool = True
    api: bool = True
    dump_period: float | None = 1


class Session:
    def __init__(self) -> None:
        self.settings = Settings()
        self.statistics = Statistics()
        self.lock = forking.lock()
        self.is_running = self.is_recording = False
        self._trace, self._usage = Trace(), _memory.Usage()
        self._listening, self._callees = contextlib.ExitStack(), _custom.Callees()
        self._is_finished = self._is_unsaved = False
        self._next_dump = 0.0
        atexit.register(self._save_at_exit)
        forking.register(after_in_child=self._leave_to_parent)

    def configure(self, settings: Settings) -> None:
        with self.lock:
            self.settings = settings
            self.switch(running=self.is_running, paused=not self.is_recording)

    def switch(self, *, running: bool, paused: bool = False) -> None:
        with self.lock:
            if running and not self.is_running:
                self._schedule_dump(0)
                if self._is_finished:
                    self._trace, self._is_finished = Trace(), False
            self.add_levels()
            self._listening.close()
            self.is_running, self.is_recording = running, running and not paused
            if self.is_recording:
                self._listen(timing.listeners, self._add_run)
                if self.settings.api:
                    add_call = functools.partial(self.add_span, _calls.CATEGORY)
                    self._listening.enter_context(_calls.timing_calls(add_call))
                if self.settings.imperative:
                    self._listening.enter_context(_calls.timing_fills(self._add_fill))
                if self.settings.memory:
                    self._listen(allocation_listeners, self._add_block)

    def _listen(self, listeners: list[Any], listener: object) -> None:
        listeners.append(listener)
        self._listening.callback(listeners.remove, listener)

    def save(self, finished: bool) -> None:
        with self.lock:
            self.add_levels()
            start = timing.now()
            try:
                self._trace.save(self.settings.filename)
            finally:
                self._is_unsaved = False
                self._schedule_dump(timing.now() - start)
            if finished:
                self.switch(running=False)
                self._is_finished = True

    def add_span(self, category: str, name: str, start: int, end: int) -> None:
        with self.lock:
            if self.is_recording:
                self.statistics.add_time(category, name, end - start)
                self._trace.add({"name": name, "cat": category, "ph": "b"}, start, end)
                self._changed()

    def add_value(self, category: str, name: str, value: float) -> None:
        with self.lock:
            if self.is_recording:
                self.statistics.add_value(category, name, value)
                self._add_instant({"name": name, "cat": category, "ph": "C", "args": {name: value}})

    def add_mark(self, category: str, name: str, reach: str) -> None:
        with self.lock:
            if self.is_recording:
                self._add_instant({"name": name, "cat": category, "ph": "i", "s": reach})

    def add_levels(self) -> None:
        """Catch up with the memory that has been taken and freed."""
        with self.lock:
            for name, used, time in self._usage.levels():
                if self.is_recording and self.settings.memory:
                    self.statistics.add_memory(_memory.CATEGORY, name, used)
                    fields = {"name": name, "cat": _memory.CATEGORY, "ph": "C"}
                    self._trace.add({**fields, "args": {name: used}}, time)
                    self._is_unsaved = True

    def _add_block(self, storage: Storage) -> None:
        self._usage.add(storage)
        self.add_levels()

    def _add_instant(self, fields: dict[str, object]) -> None:
        self._trace.add(fields, timing.now())
        self._changed()

    def _add_fill(self, name: str, start: int, end: int) -> None:
        with self.lock:
            self._callees.add(start, [(name, end - start)])
            self.statistics.add_time("operator", name, end - start)
            self._changed()

    def _add_run(self, compiled: Compiled, axes: Sequence[int], stopwatch: Stopwatch) -> None:
        run = timing.Run(compiled, axes, stopwatch)
        if not (self.settings.imperative if run.workload.is_eager else self.settings.symbolic):
            return
        prefix, totals = "_backward_" if run.workload.is_backward else "", run.totals
        fields = {position: _fields(total.work, prefix) for position, total in totals.items()}
        operators = [(_operator(node, prefix), own) for node, own in run.by_node().items()]
        with self.lock:
            for name, nanoseconds in self._callees.rows(run, prefix):
                self.statistics.add_time(_custom.CATEGORY, name, nanoseconds)
            if run.spans:
                self._callees.add(run.spans[0][1], operators)
            for name, nanoseconds in operators:
                self.statistics.add_time("operator", name, nanoseconds)
            for position, start, end in run.spans:
                self._trace.add(fields[position], start, end)
            self._trace.dropped += sum(t.launches for t in totals.values()) - len(run.spans)
            self._changed()

    def _changed(self) -> None:
        self._is_unsaved = True
        if self.settings.dump_period is not None and timing.now() >= self._next_dump:
            self.save(finished=False)

    def _schedule_dump(self, last_took: int) -> None:
        period = (self.settings.dump_period or 0) * 1e9
        self._next_dump = timing.now() + max(period, _WAIT_PER_WRITE * last_took)

    def _save_at_exit(self) -> None:
        if self._is_unsaved and self.settings.dump_period is not None:
            self.save(finished=True)

    def _leave_to_parent(self) -> None:
        """A forked worker must not overwrite its parent's file."""
        self._is_unsaved = self.is_running = self.is_recording = False
        self._listening.close()


def _operator(node: Node | None, prefix: str) -> str:
    return "copy" if node is None or node.is_variable else prefix + node.op


def _fields(work: Work, prefix: str) -> dict[str, object]:
    details = {
        "nodes": ", ".join(f"{node.name} ({node.op})" for node in work.shares),
        "module": provenance.module(work.main_node) if work.main_node else "",
        "algorithm": work.algorithm,
        "flops": work.flops,
        "bytes": work.bytes,
    }
    name = _operator(work.main_node, prefix)
    return {"name": name, "cat": "operator", "ph": "X", "args": details}


session = Session()
