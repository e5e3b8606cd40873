"""What a program adds to the profile by itself: spans of time, counters and markers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.profiler._session import session
from glassnet.runtime.watching.timing import now

_REACHES = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
_scope_name = ContextVar("profiler scope", default="")


class _Named:
    def __init__(self, name: str) -> None:
        self.name = str(name)

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A heading under which tasks, frames, counters and markers are listed."""

    def new_task(self, name: str) -> Task:
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        return Marker(self, name)


class _Span(_Named):
    def __init__(self, category: str, name: str) -> None:
        super().__init__(name)
        self._category = category
        self._start: int | None = None

    def start(self) -> None:
        self._start = now()

    def stop(self) -> None:
        """Record the time since `start`."""
        if self._start is None:
            raise MXNetError(f"{self.name!r} is stopped, but was not started")
        start, self._start = self._start, None
        session.add_span(self._category, self.name, start, now())


class Task(_Span):
    """A piece of work, timed from `start` to `stop`. Tasks may overlap."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(str(domain), name)


class Frame(_Span):
    """One of a series of like periods, such as a training step."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(f"{domain},frame", name)


class Event(_Span):
    """A task that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__("event", name)


class Counter(_Named):
    """An integer whose changes are drawn over time."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(name)
        self._category, self._value = str(domain), 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        with session.lock:
            self._value = int(value)
            session.add_value(self._category, self.name, self._value)

    def increment(self, delta: int = 1) -> None:
        with session.lock:
            self.set_value(self._value + int(delta))

    def decrement(self, delta: int = 1) -> None:
        self.increment(-int(delta))

    def __iadd__(self, delta: int) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Counter:
        self.decrement(delta)
        return self


class Marker(_Named):
    """Marks moments in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain

    def mark(self, scope: str = "process") -> None:
        """`scope` says how far the mark is drawn: "global", "process" or "thread"."""
        if scope not in _REACHES:
            raise ArgumentError(f"scope must be one of {', '.join(_REACHES)}, not {scope!r}")
        session.add_mark(f"{self.domain},instant_marker", self.name, _REACHES[scope])


@contextlib.contextmanager
def scope(name: str = "<unk>:", append_mode: bool = False) -> Iterator[None]:
    """Time a `with` block. With `append_mode`, its name follows that of the scope around it."""
    outer = _scope_name.get() if append_mode else ""
    name = f"{outer.removesuffix(':')}:{name}" if outer else name
    token, start = _scope_name.set(name), now()
    try:
        yield
    finally:
        _scope_name.reset(token)
        session.add_span("scope", name, start, now())
