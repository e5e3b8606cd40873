"""What glassnet costs beside the arithmetic: the time of a small eager call."""

from __future__ import annotations

import numpy as np
from markdown import figure, table
from runs import Run
from trials import eager_seconds


def describe_eager(run: Run) -> str:
    with run.process("glassnet") as glassnet, run.process("mxnet") as mxnet:
        rounds = [
            [process.call(eager_seconds, process.engine) for process in (glassnet, mxnet)]
            for _ in range(run.rounds)
        ]
    rows = (
        [call, figure(ours * 1e6), figure(theirs * 1e6), f"{theirs / ours:.2f}"]
        for call, ours, theirs in zip(["`a + b`", "`(a + b).asnumpy()`"], *np.min(rounds, axis=0))
    )
    header = ["On 4 x 4 floats", "glassnet, µs", "MXNet, µs", "Ratio"]
    return f"### A small eager call\n\n{table(header, rows)}"
