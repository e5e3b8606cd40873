"""Models as their authors published them: time, start-up and memory, and calls at new shapes.

Each is a file `NAME.onnx` in the folder `$MODELS`, with its inputs in `NAME.npz`. A quantized
one is `NAME_KIND.onnx`.
"""

from __future__ import annotations

import os
import statistics
from pathlib import Path

import first_answers
import numpy as np
from engines import TITLES
from markdown import figure, table
from measuring import relative_error
from processes import PEERS, Failure
from runs import Run

FOLDER = Path(os.environ.get("MODELS", PEERS / "models"))
ENGINES = ("onnxruntime", "openvino", "glassnet")
FIGURES = ("Call, ms", "Cold start, ms", "Warm start, ms", "Peak memory, MB")
TOLERANCE = 1e-3
NEW_SHAPES = 200


def _figures(run: Run, engine: str, *model: Path | bool) -> tuple[list[float], np.ndarray]:
    starts = []
    with run.process(engine, cold=True) as process:
        for _ in range(1 + run.rounds):
            starts.append(process.call(first_answers.start, engine, *model))
            process.close()
    cold, *warm = starts
    best = [min(each) for each in list(zip(*warm))[:3]]
    return [best[1] * 1e3, cold.first_seconds * 1e3, best[0] * 1e3, best[2] / 1e6], cold.answer


def describe(run: Run) -> str:
    paths = sorted(each for each in FOLDER.glob("*.onnx") if each.with_suffix(".npz").exists())
    rows, ratios = [], []
    for path in paths:
        *peers, (ours, answer) = (_figures(run, engine, path) for engine in ENGINES)
        if (error := relative_error(answer, peers[0][1])) > TOLERANCE:
            raise Failure(f"{path.stem} differs from {TITLES[ENGINES[0]]} by {error:.1e}")
        ratios.append(np.min([figures for figures, _ in peers], axis=0) / ours)
        rows.append([path.stem, *(f"{figure(x)} ({r:.2f})" for x, r in zip(ours, ratios[-1]))])
    if not rows:
        return "There are no published models in `$MODELS`."
    means = (f"({statistics.geometric_mean(column):.2f})" for column in zip(*ratios))
    return "\n\n".join(
        [
            "### Published models",
            "In brackets, the figure of the better of ONNX Runtime and OpenVINO over glassnet's.",
            table(["Model", *FIGURES], [*rows, ["geometric mean", *means]]),
        ]
    )


def describe_narrow(run: Run) -> str:
    """The quantized files, and their originals in bfloat16."""
    sources = {path: first_answers.original(path) for path in sorted(FOLDER.glob("*.onnx"))}
    quantized = [path for path, source in sources.items() if source != path and source in sources]
    if not quantized:
        return "There are no quantized models in `$MODELS`."
    originals = dict.fromkeys(sources[path] for path in quantized)
    exact = {path: _figures(run, ENGINES[0], path)[1] for path in originals}
    rows = []
    for paths, bfloat16 in (quantized, False), (originals, True):
        ratios = []
        for path in paths:
            *peers, (ours, _) = results = [_figures(run, each, path, bfloat16) for each in ENGINES]
            errors = [relative_error(answer, exact[sources[path]]) for _, answer in results]
            ratios.append(np.min([figures for figures, _ in peers], axis=0) / ours)
            cells = (f"{figure(x)} ({r:.2f})" for x, r in zip(ours, ratios[-1]))
            name = path.stem + " in bfloat16" * bfloat16
            rows.append([name, *cells, f"{errors[-1]:.3f} ({errors[0]:.3f})"])
        means = (f"({statistics.geometric_mean(column):.2f})" for column in zip(*ratios))
        rows.append(["geometric mean", *means, ""])
    return "\n\n".join(
        [
            "### Lower precision",
            "The ratios are as above. The error is the largest difference from the float32 model's "
            "answer over its largest value, with ONNX Runtime's in brackets. That has no bfloat16, "
            "and OpenVINO only has it where the processor does.",
            table(["Model", *FIGURES, "Error"], rows),
        ]
    )


def describe_new_shapes(run: Run) -> str:
    rng, rows = np.random.default_rng(0), []
    batches, lengths = rng.integers(1, 5, NEW_SHAPES), rng.integers(1, 129, NEW_SHAPES)
    images = [(n, 3, *rng.integers(32, 257, 2)) for n in batches]
    cases = {
        "resnet18": (run.model("resnet18").prefix, {"data": np.ones((1, 3, 224, 224), "f")}, images)
    }
    if (path := FOLDER / "minilm.onnx").exists():
        cases["minilm"] = path, dict(np.load(path.with_suffix(".npz"))), list(zip(batches, lengths))
    for name, (model, first, shapes) in cases.items():
        with run.process("glassnet", cold=True) as process:
            plain = [tuple(map(int, shape)) for shape in shapes]
            excess = 1e3 * np.array(process.call(first_answers.stalls, model, first, plain))
        rows.append([name, f"{np.median(excess):.2f}", figure(excess.max()), str(sum(excess > 20))])
    header = ["Model", "Median, ms", "Longest, ms", "Calls above 20 ms"]
    return "\n\n".join(
        [
            "### A call at a new shape",
            f"How much longer than its repeat it takes, for {NEW_SHAPES} random shapes.",
            table(header, rows),
        ]
    )
