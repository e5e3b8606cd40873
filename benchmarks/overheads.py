"""What glassnet costs beside the arithmetic: memory, and the time of a small eager call."""

from __future__ import annotations

import numpy as np
from markdown import figure, table
from runs import Run
from trials import eager_seconds, run_trial


def describe_memory(run: Run) -> str:
    model = run.model("resnet50")
    budget, rows = 3 * model.weight_bytes + 150e6, []
    with run.process("glassnet", cold=True) as process:
        for cache in ("empty", "warm"):
            peak = process.call(run_trial, "glassnet", model).peak_bytes
            process.close()
            rows.append([cache, figure(peak / 1e6), f"{peak / budget:.0%}"])
    return "\n\n".join(
        [
            "### ResNet-50's memory",
            f"The budget is three times the {figure(model.weight_bytes / 1e6)} MB of weights plus "
            f"150 MB: {figure(budget / 1e6)} MB.",
            table(["Kernel cache", "Peak resident memory, MB", "Share of the budget"], rows),
        ]
    )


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
