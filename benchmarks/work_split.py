"""Whether a plan has enough work items for many cores. Nothing is compiled or run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from layers import Model
from markdown import table
from runs import Run

import glassnet as mx
from glassnet.codegen.driver import compile_forward
from glassnet.codegen.memory import Strided
from glassnet.codegen.options import Options
from glassnet.codegen.steps import Choose, Launch, Repeat, Step
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.network.sources import Source

THREADS = 64
BANDS = [(1, 15), (16, 63), (64, 127), (128, 255), (256, None)]


def launches(model: Model, options: Options) -> list[tuple[int, int]]:
    """The items and the estimated cycles of each launch of a forward pass."""
    network = mx.sym.load(f"{model.prefix}-symbol.json")._runnable()
    names = list(network.variables)
    types = {name: (model.shapes[name], FLOAT32) for name in names}
    compiled, _ = compile_forward(Source(network, types, set(names) - {"data"}), options)

    def value_of(dim: Dim) -> int:
        return compiled.assumptions.hint(dim) or 0

    reached = _reached(compiled.schedule.steps, value_of)
    found = [(value_of(launch.items), value_of(launch.cycles)) for launch in reached]
    return [(items, cycles) for items, cycles in found if items]


def _reached(steps: Sequence[Step], value_of: Callable[[Dim], int]) -> list[Launch]:
    """The launches of a run with finite values, without those made once for the weights."""
    found: list[Launch] = []
    latest: list[Launch] = []
    for step in steps:
        match step:
            case Launch():
                latest = [step]
            case Choose(condition=Strided()):
                # A direct convolution, which stands in if no Winograd form was chosen just before.
                latest = _reached(step.otherwise if latest else step.then, value_of)
            case Choose(condition=size):
                latest = _reached(step.then if value_of(size) > 0 else step.otherwise, value_of)
            case Repeat():
                latest = _reached(step.body, value_of) * value_of(step.length)
            case _:
                latest = []
        found += latest
    return found


def describe(run: Run) -> str:
    found = launches(run.model("resnet50"), Options(run.target, threads=THREADS))
    total, rows = sum(cycles for _, cycles in found), []
    for least, most in BANDS:
        band = [cycles for items, cycles in found if least <= items <= (most or items)]
        name = f"{least} to {most}" if most else f"{least} or more"
        rows.append([name, str(len(band)), f"{sum(band) / total:.1%}"])
    longest = sum(cycles / items * -(-items // THREADS) for items, cycles in found)
    return "\n\n".join(
        [
            f"### The work split for {THREADS} cores",
            "From the plan of ResNet-50 at batch 1, weighted by the compiler's estimate of cycles.",
            table(["Items in a launch", "Launches", "Share of the work"], rows),
            f"With items of equal cost and free barriers, this split would keep "
            f"{total / longest:.1f} of the {THREADS} cores busy.",
        ]
    )
