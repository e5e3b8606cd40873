"""What statistics on all node outputs of ResNet-18 cost, beside a plain forward pass."""

from __future__ import annotations

import argparse
import runpy
import timeit
from collections.abc import Callable
from pathlib import Path

import glassnet as mx

EXAMPLE = Path(__file__).parents[1] / "examples" / "resnet.py"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="the fastest of these counts")
    parser.add_argument(
        "--at-most", type=float, help="fail if statistics cost more times than this"
    )
    options = parser.parse_args()

    module = mx.mod.Module(runpy.run_path(str(EXAMPLE))["resnet"](18), label_names=None)
    module.bind([("data", (1, 3, 224, 224))], for_training=False)
    module.init_params(mx.init.Xavier())
    batch = mx.io.DataBatch([mx.nd.random.uniform(shape=(1, 3, 224, 224))])

    def plain() -> None:
        module.forward(batch)

    def summarized() -> None:
        with mx.debug.statistics(module):
            module.forward(batch)

    # Taking turns spreads the machine's noise over both.
    best: dict[Callable[[], None], float] = {}
    for run in [plain, summarized] * (options.rounds + 1):
        best[run] = min(timeit.timeit(run, number=1), best.get(run, float("inf")))
    ratio = best[summarized] / best[plain]
    print(f"plain forward    {best[plain] * 1e3:8.2f} ms")
    print(f"with statistics  {best[summarized] * 1e3:8.2f} ms  ({ratio:.2f} times)")
    return 1 if options.at_most and ratio > options.at_most else 0


if __name__ == "__main__":
    raise SystemExit(main())
