"""The process's one profile: what is recorded, and whether it is being recorded now."""

from __future__ import annotations

import atexit
import collections
import json
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glassnet._formats import files
from glassnet._support import forking
from glassnet.codegen.driver import Compiled
from glassnet.graph.network.nodes import Node
from glassnet.profiler._statistics import Statistics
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
    dump_period: float | None = 1


class Session:
    def __init__(self) -> None:
        self.settings = Settings()
        self.statistics = Statistics()
        self.lock = forking.lock()
        self.is_running = self.is_recording = False
        self._trace = Trace()
        self._is_finished = self._is_unsaved = False
        self._next_dump = 0.0
        atexit.register(self._save_at_exit)
        forking.register(after_in_child=self._leave_to_parent)

    def switch(self, *, running: bool, paused: bool = False) -> None:
        with self.lock:
            if running and not self.is_running:
                self._schedule_dump(0)
                if self._is_finished:
                    self._trace, self._is_finished = Trace(), False
            if self.is_recording:
                timing.listeners.remove(self._add_run)
            self.is_running, self.is_recording = running, running and not paused
            if self.is_recording:
                timing.listeners.append(self._add_run)

    def save(self, finished: bool) -> None:
        with self.lock:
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

    def _add_instant(self, fields: dict[str, object]) -> None:
        self._trace.add(fields, timing.now())
        self._changed()

    def _add_run(self, compiled: Compiled, axes: Sequence[int], stopwatch: Stopwatch) -> None:
        run = timing.Run(compiled, axes, stopwatch)
        if not (self.settings.imperative if run.workload.is_eager else self.settings.symbolic):
            return
        prefix, totals = "_backward_" if run.workload.is_backward else "", run.totals
        fields = {position: _fields(total.work, prefix) for position, total in totals.items()}
        with self.lock:
            for node, nanoseconds in run.by_node().items():
                self.statistics.add_time("operator", _operator(node, prefix), nanoseconds)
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
        if self._add_run in timing.listeners:
            timing.listeners.remove(self._add_run)


def _operator(node: Node | None, prefix: str) -> str:
    return "copy" if node is None or node.is_variable else prefix + node.op


def _fields(work: Work, prefix: str) -> dict[str, object]:
    details = {
        "nodes": ", ".join(f"{node.name} ({node.op})" for node in work.shares),
        "algorithm": work.algorithm,
        "flops": work.flops,
        "bytes": work.bytes,
    }
    name = _operator(work.main_node, prefix)
    return {"name": name, "cat": "operator", "ph": "X", "args": details}


MOST_EVENTS = 200_000


class _Event(NamedTuple):
    fields: Mapping[str, object]
    thread: int
    start: int
    end: int | None


class Trace:
    def __init__(self) -> None:
        self._events: collections.deque[_Event] = collections.deque(maxlen=MOST_EVENTS)
        self.dropped = 0

    def add(self, fields: Mapping[str, object], start: int, end: int | None = None) -> None:
        """Times are in nanoseconds. Events may share their `fields`."""
        self.dropped += len(self._events) == self._events.maxlen
        self._events.append(_Event(fields, threading.get_native_id(), start, end))

    def save(self, path: str) -> None:
        head = {"displayTimeUnit": "ms", "otherData": {"dropped events": self.dropped}}
        with files.atomic_write(path) as file:
            file.write(f'{json.dumps(head)[:-1]}, "traceEvents": ['.encode())
            for index, record in enumerate(self._records()):
                file.write(f"{',' if index else ''}\n{json.dumps(record)}".encode())
            file.write(b"\n]}\n")

    def _records(self) -> Iterator[dict[str, object]]:
        process = os.getpid()
        yield {"name": "process_name", "ph": "M", "pid": process, "args": {"name": "glassnet"}}
        for number, (fields, thread, start, end) in enumerate(self._events):
            record = {**fields, "pid": process, "tid": thread, "ts": start / 1e3}
            if end is None:
                yield record
            elif fields["ph"] == "X":
                yield {**record, "dur": (end - start) / 1e3}
            else:  # a pair of asynchronous events, which need not nest with the others
                yield {**record, "id": number}
                yield {**record, "id": number, "ph": "e", "ts": end / 1e3}


session = Session()
