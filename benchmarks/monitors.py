"""What the statistics of all nodes' outputs cost, beside a plain forward pass.

    python benchmarks/monitors.py [--at-most RATIO] [MODEL INPUTS.npz]...

It measures ResNet-18, and then each model that is named.
"""

from __future__ import annotations

import argparse
import functools
import runpy
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import glassnet as mx

EXAMPLE = Path(__file__).parents[1] / "examples" / "resnet.py"


def resnet18() -> tuple[Any, Callable[[], object]]:
    module = mx.mod.Module(runpy.run_path(str(EXAMPLE))["resnet"](18), label_names=None)
    module.bind([("data", (1, 3, 224, 224))], for_training=False)
    module.init_params(mx.init.Xavier())
    batch = mx.io.DataBatch([mx.nd.random.uniform(shape=(1, 3, 224, 224))])
    return module, functools.partial(module.forward, batch)


def measure(name: str, target: Any, plain: Callable[[], object], rounds: int) -> float:
    def summarized() -> None:
        with mx.debug.statistics(target):
            plain()

    # Taking turns spreads the machine's noise over both.
    times = [
        [timeit.timeit(run, number=1) for run in (plain, summarized)] for _ in range(rounds + 1)
    ]
    without, with_them = np.min(times, 0) * 1e3
    ratio = float(with_them / without)
    print(f"{name:16} {without:8.2f} ms, with statistics {with_them:8.2f} ms ({ratio:.2f} times)")
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="MODEL INPUTS.npz")
    parser.add_argument("--rounds", type=int, default=50, help="the fastest of these counts")
    parser.add_argument(
        "--at-most", type=float, help="fail if statistics cost more times than this"
    )
    options = parser.parse_args()
    if len(options.files) % 2:
        parser.error("each model needs a file of inputs")

    ratios = [measure("resnet18", *resnet18(), options.rounds)]
    for path, inputs in zip(options.files[::2], options.files[1::2]):
        run = functools.partial(model := mx.load(path), dict(np.load(inputs)))
        ratios.append(measure(Path(path).stem, model, run, options.rounds))
    return 1 if options.at_most and max(ratios) > options.at_most else 0


if __name__ == "__main__":
    raise SystemExit(main())
