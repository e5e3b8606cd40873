"""An engine's turns, in its own process. This file runs where glassnet is not installed."""

from __future__ import annotations

import importlib
import itertools
import statistics
import time
import timeit
from functools import partial
from typing import NamedTuple

import numpy as np
import seeded
from engines import STEPS
from layers import Model
from measuring import median_seconds, peak_resident_bytes, seconds_for

SECONDS = 0.5
EAGER_CALLS = 2000
NEW_SHAPES = [(1 + i % 2, 3, 64 + i * 7 % 61, 64 + i * 11 % 59) for i in range(40)]


class Trial(NamedTuple):
    seconds: float
    peak_bytes: int
    answers: list[np.ndarray]


def run_trial(engine: str, model: Model) -> Trial:
    inputs = [seeded.uniform(f"data{index}", model.workload.shape) for index in range(3)]
    start = time.perf_counter()
    step = STEPS[engine](model)
    answers = [step(inputs[0])]
    seconds = time.perf_counter() - start
    answers += map(step, inputs[1:])  # in training, these show the effect of the updates
    if model.workload.kind == "rebind":
        images = [seeded.uniform("image", shape) for shape in NEW_SHAPES]
        seconds = statistics.mean(seconds_for(partial(step, image)) for image in images)
        answers += map(step, images[:2])
    elif model.workload.kind != "start":
        turns = itertools.cycle(inputs)
        seconds = median_seconds(lambda: step(next(turns)), SECONDS)
    return Trial(seconds, peak_resident_bytes(), answers)


def eager_seconds(engine: str) -> tuple[float, float]:
    """For one `a + b`: in a stream of such calls, and with its result read each time."""
    mx = importlib.import_module(engine)
    values = np.arange(16, dtype=np.float32).reshape(4, 4)
    a, b = mx.nd.array(values), mx.nd.array(2 * values)
    np.testing.assert_array_equal((a + b).asnumpy(), 3 * values)

    def stream() -> None:
        for _ in range(EAGER_CALLS):
            a + b
        mx.nd.waitall()

    def read_each() -> None:
        for _ in range(EAGER_CALLS):
            (a + b).asnumpy()

    streamed, read = (min(timeit.repeat(f, number=1, repeat=3)) for f in (stream, read_each))
    return streamed / EAGER_CALLS, read / EAGER_CALLS
