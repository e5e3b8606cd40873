"""Configures, starts, stops and reads the profiler."""

from __future__ import annotations

import os

from glassnet._formats import files
from glassnet._support.errors import ArgumentError
from glassnet.profiler._session import Settings, session
from glassnet.profiler._statistics import Statistics


def set_config(
    *,
    filename: files.FileName = "profile.json",
    profile_all: bool = False,
    profile_symbolic: bool = True,
    profile_imperative: bool = True,
    profile_memory: bool = True,
    profile_api: bool = True,
    continuous_dump: bool = True,
    dump_period: float = 1,
    aggregate_stats: bool = False,
    profile_process: str = "worker",
) -> None:
    """Choose what is recorded and where it goes. What is left out returns to its default.

    Args:
        filename: where the trace is written.
        profile_all: record all four of the following.
        profile_symbolic: record executors' and modules' operators.
        profile_imperative: record NDArray operators.
        profile_memory: record how much of the memory that is allocated meanwhile is in use.
        profile_api: record calls of operators, executors and blocks as their caller sees them.
        continuous_dump: also write the trace while profiling, and when the program ends.
        dump_period: the least number of seconds between two such writes.
        aggregate_stats: has no effect, as the totals for `dumps` are always kept.
        profile_process: must be "worker", as there are no parameter servers.
    """
    _require_worker(profile_process)
    if not float(dump_period) > 0:
        raise ArgumentError(f"dump_period must be positive, not {dump_period!r}")
    kinds = profile_symbolic, profile_imperative, profile_memory, profile_api
    symbolic, imperative, memory, api = (bool(profile_all or each) for each in kinds)
    path, period = os.path.abspath(files.file_name(filename)), float(dump_period)
    session.configure(
        Settings(path, symbolic, imperative, memory, api, period if continuous_dump else None)
    )


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start recording with "run", or end it with "stop"."""
    _require_worker(profile_process)
    if state not in ("run", "stop"):
        raise ArgumentError(f"the profiler's state is 'run' or 'stop', not {state!r}")
    session.switch(running=state == "run")


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _require_worker(profile_process)
    session.switch(running=session.is_running, paused=True)


def resume(profile_process: str = "worker") -> None:
    """Go on recording after `pause`."""
    _require_worker(profile_process)
    session.switch(running=session.is_running)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the trace. With `finished` the profiler stops, and its next run starts a new trace."""
    _require_worker(profile_process)
    session.save(bool(finished))


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """Counts and times by operator, call, task and counter, and the memory in use.

    Args:
        reset: start the totals anew afterwards.
        format: "table" or "json".
        sort_by: "total", "avg", "min", "max" or "count".
        ascending: put the smallest first.
    """
    with session.lock:
        session.add_levels()
        text = session.statistics.text(format, sort_by, ascending)
        if reset:
            session.statistics = Statistics()
    return text


def profiler_set_config(mode: str = "symbolic", filename: files.FileName = "profile.json") -> None:
    """The older form of `set_config`. `mode` is "symbolic" or "all"."""
    if mode not in ("symbolic", "all"):
        raise ArgumentError(f"mode must be 'symbolic' or 'all', not {mode!r}")
    set_config(filename=filename, profile_imperative=mode == "all")


def profiler_set_state(state: str = "stop") -> None:
    """The older form of `set_state`."""
    set_state(state)


def dump_profile() -> None:
    """The older form of `dump`."""
    dump()


def _require_worker(process: str) -> None:
    if process != "worker":
        raise ArgumentError(
            f"profile_process={process!r} is not supported: glassnet has no parameter servers"
        )
