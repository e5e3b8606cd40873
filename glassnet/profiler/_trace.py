"""The latest events, and their file in the JSON Trace Event Format."""

from __future__ import annotations

import collections
import json
import os
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from glassnet._formats import files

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
