"""Clocks, memory and the comparison of answers. Every engine's Python can import this."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(action: Callable[[], object], duration: float, at_least: int = 3) -> float:
    """Repeat `action` for `duration` seconds, and `at_least` that many times."""
    times: list[float] = []
    deadline = time.perf_counter() + duration
    while len(times) < at_least or time.perf_counter() < deadline:
        times.append(seconds_for(action))
    return statistics.median(times)


def peak_resident_bytes() -> int:
    """Of this process alone: `getrusage` would count its parent's memory before `exec` too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference over the largest value. A NaN or another shape makes it infinite."""
    if got.shape != want.shape:
        return np.inf
    difference = np.abs(got.astype(np.float64) - want).max(initial=0)
    error = difference / max(np.abs(want).max(initial=0), np.finfo(np.float32).tiny)
    return float(error) if np.isfinite(error) else np.inf
