"""Time a folder of checkpoints against MXNet, at their recorded shapes and at a larger batch.

DIR holds `manifest.json` and, for each of its cases, a folder with `model-symbol.json` and
perhaps `model-0000.params`. The ratio is MXNet's time over glassnet's; the worst comes first.
"""

from __future__ import annotations

import argparse
import fnmatch
import importlib
import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import seeded
from markdown import figure, table
from measuring import median_seconds, relative_error
from processes import Failure, Process

Case = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

LARGER = 8


class Row(NamedTuple):
    name: str
    shapes: Shapes
    glassnet: float
    mxnet: float

    @property
    def ratio(self) -> float:
        return self.mxnet / self.glassnet

    def cells(self) -> list[str]:
        shape = "x".join(map(str, next(iter(self.shapes.values()))))
        times = figure(self.glassnet * 1e3), figure(self.mxnet * 1e3)
        return [self.name, shape, *times, f"{self.ratio:.2f}"]


def recorded_shapes(case: Case) -> Shapes:
    return {name: tuple(spec["shape"]) for name, spec in case["runs"][0]["inputs"].items()}


def larger_shapes(case: Case) -> Iterator[Shapes]:
    """With the batch on the first axis, and then on the second, as sequence models have it."""
    for axis in (0, 1):
        yield {
            name: tuple(
                size * LARGER if index == axis else size for index, size in enumerate(shape)
            )
            for name, shape in recorded_shapes(case).items()
        }


def time_checkpoint(
    engine: str, folder: Path, case: Case, shapes: Shapes, duration: float
) -> tuple[float, list[np.ndarray]]:
    """The seconds from NumPy inputs to NumPy outputs, and those outputs."""
    mx = importlib.import_module(engine)
    symbol = mx.sym.load(str(folder / "model-symbol.json"))
    arguments, states = symbol.list_arguments(), symbol.list_auxiliary_states()

    def by_name(inferred: tuple[list[Any], ...]) -> dict[str, Any]:
        return dict(zip(arguments + states, inferred[0] + inferred[2]))

    dtypes = by_name(symbol.infer_type(**dict.fromkeys(shapes, np.float32)))
    recorded = by_name(symbol.infer_shape(**recorded_shapes(case)))
    wanted = by_name(symbol.infer_shape(**shapes))
    names = [name for name in recorded if name not in shapes]
    if any(wanted[name] != recorded[name] for name in names):
        raise ValueError("these inputs need weights of other shapes")
    if case["source"]["params_path"]:
        saved = mx.nd.load(str(folder / "model-0000.params"))
        weights = {key.partition(":")[2]: array for key, array in saved.items()}
    else:
        drawn = {name: seeded.weight(name, recorded[name], case["gamma_gain"]) for name in names}
        weights = {name: mx.nd.array(drawn[name], dtype=dtypes[name]) for name in names}

    module = mx.mod.Module(symbol, data_names=list(shapes), label_names=None)
    module.bind(list(shapes.items()), for_training=False)
    module.set_params(
        {name: weights[name] for name in names if name not in states},
        {name: weights[name] for name in states},
    )
    inputs = []
    for name, spec in case["runs"][0]["inputs"].items():
        values = seeded.uniform(name, shapes[name], spec["low"], spec["high"])
        inputs.append((np.floor(values) if spec["integer"] else values).astype(dtypes[name]))

    def step() -> list[np.ndarray]:
        batch = mx.io.DataBatch([mx.nd.array(each, dtype=each.dtype) for each in inputs])
        module.forward(batch, is_train=False)
        return [output.asnumpy() for output in module.get_outputs()]

    outputs = step()
    return median_seconds(step, duration), outputs


def race(root: Path, cases: list[Case], duration: float) -> tuple[list[Row], list[str]]:
    """The rows of the table, and a line for each failure."""
    rows, problems = [], []
    with Process("mxnet") as mxnet, Process("glassnet") as glassnet:

        def run(process: Process, case: Case, shapes: Shapes) -> tuple[float, list[np.ndarray]]:
            folder = root / case["name"]
            return process.call(time_checkpoint, process.engine, folder, case, shapes, duration)

        def references(case: Case) -> Iterator[tuple[str, Shapes, float, list[np.ndarray]]]:
            yield case["name"], recorded_shapes(case), *run(mxnet, case, recorded_shapes(case))
            for shapes in larger_shapes(case):
                try:
                    reference = run(mxnet, case, shapes)
                except Failure:
                    continue
                yield f"{case['name']} x{LARGER}", shapes, *reference
                return
            print(f"{case['name']}: MXNet refuses a larger batch", file=sys.stderr)

        for case in cases:
            name = case["name"]
            try:
                for name, shapes, theirs, wanted in references(case):
                    ours, outputs = run(glassnet, case, shapes)
                    error = max(map(relative_error, outputs, wanted))
                    if len(outputs) != len(wanted) or error > case["tol"]:
                        problems.append(f"{name}: wrong answer, relative error {error:.1e}")
                        continue
                    rows.append(Row(name, shapes, ours, theirs))
                    print(*rows[-1].cells(), file=sys.stderr)
            except Failure as failure:
                problems.append(f"{name}: {failure}")
    return rows, problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help="or a pattern such as 'sr_*'")
    parser.add_argument("--seconds", type=float, default=0.15, help="of timing for each figure")
    options = parser.parse_intermixed_args()
    try:
        manifest = json.loads((options.root / "manifest.json").read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the manifest of {options.root}: {error}")
    cases, chosen = {case["name"]: case for case in manifest}, {}
    for pattern in options.names or ["*"]:
        if not (found := fnmatch.filter(cases, pattern)):
            parser.error(f"no checkpoint matches {pattern!r}; there are: {', '.join(cases)}")
        chosen.update({name: cases[name] for name in found})

    rows, problems = race(options.root, list(chosen.values()), options.seconds)
    if rows:
        rows.sort(key=lambda row: row.ratio)
        header = ["Checkpoint", "First input", "glassnet, ms", "MXNet, ms", "Ratio"]
        mean = statistics.geometric_mean(row.ratio for row in rows)
        ahead = sum(row.ratio > 1 for row in rows)
        print(table(header, map(Row.cells, rows)))
        print(f"\nAhead of MXNet in {ahead} of {len(rows)}; geometric mean {mean:.2f}.")
    for problem in problems:
        print(f"FAILED {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
