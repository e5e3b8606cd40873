"""Networks of Gluon's model zoo that no workload has, to see whether a lead carries over."""

from __future__ import annotations

import statistics
from pathlib import Path

import first_answers
import numpy as np
from engines import TITLES
from markdown import figure, table
from measuring import relative_error
from processes import Failure
from published import ENGINES, TOLERANCE
from runs import Run

import glassnet as mx

SIDES = {
    "alexnet": 224, "vgg11_bn": 224, "resnet34_v2": 224, "resnet101_v1": 224, "densenet169": 224,
    "inceptionv3": 299, "squeezenet1.0": 224, "mobilenet1.0": 224, "mobilenet0.25": 224,
    "mobilenetv2_0.5": 224,
}  # fmt: skip


def export(name: str, folder: Path) -> Path:
    """With seeded weights, and an image in a file beside it."""
    mx.random.seed(0)
    network, shape = mx.gluon.model_zoo.vision.get_model(name), (1, 3, SIDES[name], SIDES[name])
    network.initialize(mx.init.MSRAPrelu("in"))
    network.hybridize()
    network(image := mx.nd.random.uniform(-1, 1, shape))
    network.export(prefix := str(folder / name.replace(".", "_")))
    path = Path(f"{prefix}.onnx")
    mx.onnx.export_model(f"{prefix}-symbol.json", f"{prefix}-0000.params", [shape], "float32", path)
    np.savez(path.with_suffix(".npz"), data=image.asnumpy())
    return path


def describe(run: Run) -> str:
    rows, ratios = [], []
    for name in SIDES:
        path, found = export(name, run.folder), {engine: [] for engine in ENGINES}
        for engine in ENGINES * run.rounds:
            with run.process(engine) as process:
                found[engine].append(process.call(first_answers.start, engine, path))
        error = relative_error(found["glassnet"][0].answer, found[ENGINES[0]][0].answer)
        if not error <= TOLERANCE:
            raise Failure(f"{name} differs from {TITLES[ENGINES[0]]} by {error:.1e}")
        *peers, ours = times = [min(each.seconds for each in found[x]) * 1e3 for x in ENGINES]
        ratios.append(min(peers) / ours)
        rows.append([name, *map(figure, times), f"{ratios[-1]:.2f}"])
    rows.append(
        ["geometric mean", *[""] * len(ENGINES), f"{statistics.geometric_mean(ratios):.2f}"]
    )
    return "\n\n".join(
        [
            "### Further networks, ms",
            "From Gluon's model zoo, with seeded weights. Each engine reads the same ONNX file.",
            table(["Network", *map(TITLES.__getitem__, ENGINES), "Ratio"], rows),
        ]
    )
