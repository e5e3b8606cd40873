"""Times candidate tilings of products on a GPU, and writes the table that the cost model reads.

For each arithmetic it keeps the few tilings that together serve the problems best, and fits their
costs to the times. A tiling that gives a wrong answer ends the run.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args
from unittest import mock

import numpy as np
from measuring import relative_error, seconds_for

import glassnet as mx
from glassnet.codegen.cuda.products import choosing, tilings
from glassnet.codegen.cuda.products.tilings import FACTORS, Arithmetic, Costs, Problem, Tiling
from glassnet.codegen.driver import compile_unit
from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.schedule import Unit
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import INT8, INT32, DType, named, widened
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.primitives import contraction
from glassnet.runtime.gpu.device import Gpu
from glassnet.runtime.gpu.driver import KernelLaunch
from glassnet.runtime.gpu.queue import Queue
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable

MOST_KEPT = 5
"""Each one more costs every plan some time to describe, and some networks a kernel to compile."""
# fmt: off
CANDIDATES = {
    "float32": [
        (128, 256, 16, 8, 16, 3, 1), (128, 128, 16, 8, 8, 3, 1), (128, 128, 32, 8, 8, 3, 1),
        (128, 128, 16, 8, 8, 3, 2), (256, 64, 16, 8, 8, 3, 1), (128, 64, 32, 8, 8, 3, 1),
        (128, 64, 16, 8, 4, 4, 2), (128, 64, 32, 8, 4, 3, 2), (64, 128, 32, 4, 8, 3, 2),
        (64, 64, 64, 8, 8, 3, 1), (64, 64, 32, 4, 8, 3, 2), (64, 64, 32, 4, 4, 3, 2),
        (32, 64, 32, 4, 4, 4, 2), (32, 32, 64, 4, 4, 3, 2), (16, 32, 64, 4, 4, 4, 2),
        (8, 32, 128, 4, 4, 3, 2), (16, 16, 128, 4, 4, 3, 2),
    ],
    "float16": [
        (128, 256, 64, 64, 64, 3, 1), (128, 256, 64, 64, 64, 4, 1), (256, 128, 64, 64, 64, 4, 1),
        (128, 128, 64, 64, 32, 4, 1), (128, 128, 32, 64, 32, 4, 2), (128, 128, 64, 64, 32, 3, 2),
        (128, 64, 64, 32, 32, 3, 2), (64, 64, 64, 32, 32, 4, 2), (64, 64, 64, 16, 32, 4, 2),
        (32, 32, 128, 16, 32, 3, 2), (16, 32, 128, 16, 16, 4, 2),
    ],
    "tf32": [
        (128, 256, 32, 64, 64, 4, 1), (128, 128, 32, 64, 32, 4, 1), (128, 128, 16, 64, 32, 4, 2),
        (128, 64, 32, 32, 32, 3, 2), (64, 64, 32, 32, 32, 4, 2), (32, 32, 64, 16, 32, 3, 2),
        (16, 32, 64, 16, 16, 4, 2),
    ],
    "int8": [
        (128, 256, 128, 64, 64, 3, 1), (128, 256, 64, 64, 64, 4, 1), (128, 128, 128, 64, 32, 3, 1),
        (128, 128, 64, 64, 32, 4, 2), (128, 64, 128, 32, 32, 3, 2), (64, 64, 128, 32, 32, 3, 2),
        (16, 32, 256, 16, 16, 3, 2),
    ],
    "other": [(64, 64, 16, 4, 4, 3, 1)],
}
# fmt: on


def sums_of(factor: Value) -> DType:
    return INT32 if factor.dtype == INT8 else widened(factor.dtype)


class Matmul(NamedTuple):
    rows: int
    columns: int
    depth: int
    form: str
    """`plain`, or `dense` for a layer's transposed weight and a residual connection."""

    @property
    def extents(self) -> Sequence[int]:
        return self[:3]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        rows, columns, depth = self.extents
        if self.form == "plain":
            return [(rows, depth), (depth, columns)]
        return [(rows, depth), (columns, depth), (rows, columns)]

    def __call__(self, left: Value, right: Value, *residual: Value) -> Value:
        times = contraction.MatMul(sums_of(left))
        if self.form == "plain" and left.dtype != INT8:  # bytes would be copied first
            return times(left, right).astype(left.dtype)
        product = times(left, right.transpose(1, 0))
        if not residual:
            return product.astype(left.dtype)
        return p.maximum(product + residual[0].astype(product.dtype), 0).astype(left.dtype)


class Convolution(NamedTuple):
    """Three by three, with as many filters as channels, and those last."""

    batch: int
    side: int
    channels: int
    form: str
    """`forward`, or `gradient` for the weight's."""

    @property
    def extents(self) -> Sequence[int]:
        pixels, taps = self.batch * self.side**2, 9 * self.channels
        rows, depth = (pixels, taps) if self.form == "forward" else (taps, pixels)
        return rows, self.channels, depth

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        image = self.batch, self.side, self.side, self.channels
        return [image, (self.channels, 3, 3, self.channels) if self.form == "forward" else image]

    def __call__(self, *operands: Value) -> Value:
        image, other = (p.move_axis(each, -1, 1) for each in operands)
        windows = (p.Window.sliding(self.side, 3, 1, 1),) * 2
        if self.form == "forward":
            convolve = contraction.Convolution(windows, 1, accumulator=sums_of(image))
            return p.move_axis(convolve(image, other).astype(image.dtype), 1, -1)
        return (
            contraction.WeightGradient(windows, 1)(image, other)
            .astype(image.dtype)
            .transpose(2, 3, 1, 0)
        )


Case = Matmul | Convolution
STAGES = (56, 64), (28, 128), (14, 256), (7, 512)
CASES: list[Case] = [
    *(Matmul(size, size, size, "plain") for size in (128, 512, 1024, 2048, 4096)),
    *(Matmul(rows, 1024, 256, "dense") for rows in (8, 64, 512)),
    *(Matmul(rows, 3072, 768, "dense") for rows in (1, 128, 4096)),
    *(Matmul(n * side**2, 4 * c, c, "dense") for n in (1, 32) for side, c in STAGES),
    *(Matmul(n * side**2, c, 4 * c, "dense") for n in (1, 32) for side, c in STAGES),
    *(Convolution(n, side, c, "forward") for n in (1, 8, 32) for side, c in STAGES),
    *(Convolution(16, side, c, "gradient") for side, c in STAGES),
]


def cases_of(arithmetic: Arithmetic) -> list[Case]:
    """Nothing is trained in bytes."""
    return [case for case in CASES if (arithmetic, case.form) != ("int8", "gradient")]


Times = dict[tuple[Tiling, bool], list[float]]
"""For a tiling, whole or in parts, the nanoseconds of each case."""


def compiled(case: Case, tiling: Tiling, in_parts: bool, gpu: Gpu) -> Executable:
    dtype, name = named(FACTORS[tiling.arithmetic]), f"{tiling}{' in parts' * in_parts}"
    precision = "tf32" if tiling.arithmetic == "tf32" else "float32"
    options = Options(gpu.target, gpu.processors, chooser=lambda *_: name, precision=precision)
    only_this = mock.patch.object(tilings, "tilings", lambda *_: {tiling: Costs(0, 0, 0, 0)})
    with only_this, sizes.Assumptions().active():
        inputs = tuple(p.placeholder("operand", Type(shape, dtype)) for shape in case.shapes)
        unit = Unit(Graph(inputs, (case(*inputs),)))
        return Executable.of(compile_unit(unit, options), Queue(gpu))


@functools.cache
def noise(dtype: DType, gpu: Gpu) -> Array:
    size = max(math.prod(shape) for case in CASES for shape in case.shapes)
    values = np.random.default_rng(0).uniform(-1, 1, 3 * size) * (127 if dtype == INT8 else 1)
    return Array.from_numpy(values.astype(dtype), gpu)


def timed(executable: Executable, gpu: Gpu) -> tuple[float, np.ndarray]:
    """The nanoseconds of one run among others in a CUDA graph, and the end of the result."""
    graph, calls = executable.compiled.schedule.unit.graph, list[KernelLaunch]()
    (output,), values = graph.outputs, noise(graph.inputs[0].dtype, gpu)
    inputs = [values.view(x.shape, i * values.shape[0] // 3) for i, x in enumerate(graph.inputs)]
    result = Array(output.shape, output.dtype, device=gpu)
    end = result.view((min(output.size, 4096),), max(output.size - 4096, 0))
    end.fill(0 if output.dtype == INT8 else np.nan)
    with mock.patch.object(gpu, "launch", calls.extend):
        executable.run([], inputs, b"", [result], None)
    repeats = int(np.clip(4e5 / sum(gpu.measure(calls)), 1, 30))
    replay = gpu.record(calls * repeats)
    busy, idle = (
        min(seconds_for(lambda work=work: (work(), gpu.synchronize())) for _ in range(3))
        for work in (replay, lambda: None)
    )
    return 1e9 * (busy - idle) / repeats, end.read()


def sweep(arithmetic: Arithmetic, gpu: Gpu) -> Times:
    listed = (Tiling(arithmetic, *each) for each in CANDIDATES[arithmetic])
    fitting = [tiling for tiling in listed if tiling.fitted(gpu.target) == tiling]
    times: Times = {(tiling, in_parts): [] for tiling in fitting for in_parts in (False, True)}
    runs = [{cut: compiled(case, *cut, gpu) for cut in times} for case in cases_of(arithmetic)]
    kernels = {
        k for each in runs for executable in each.values() for k in executable.compiled.kernels
    }
    Queue(gpu).load(list(kernels), gpu.target)
    for case, executables in zip(cases_of(arithmetic), runs):
        first = None
        for cut, found in times.items():
            nanoseconds, values = timed(executables.pop(cut), gpu)
            first = values if first is None else first
            allowed = 0 if values.dtype == INT8 else 100 * np.finfo(values.dtype).eps ** 0.9
            if relative_error(values, first) > allowed:
                raise SystemExit(f"{cut} gives a wrong answer for {case}")
            found.append(nanoseconds)
    return times


def mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def best_of(times: Times, kept: Sequence[Tiling]) -> np.ndarray:
    return np.min([found for (tiling, _), found in times.items() if tiling in kept], axis=0)


def selected(times: Times) -> list[Tiling]:
    """Drops the tiling that is missed the least, until few are left and no two have one name."""
    kept = list(dict.fromkeys(tiling for tiling, _ in times))
    while True:
        twins = [x for x in kept if sum(str(x) == str(other) for other in kept) > 1]
        if not twins and len(kept) <= MOST_KEPT:
            return sorted(kept, key=lambda each: -each.rows * each.columns)
        without = ([other for other in kept if other != x] for x in twins or kept)
        kept = min(without, key=lambda others: mean(best_of(times, others)))


def fitted(tiling: Tiling, times: Times, problems: Sequence[Problem]) -> Costs:
    """By least squares of the relative error, among the cases in which it has a chance."""
    from scipy.optimize import nnls

    best, rows, wanted = np.min(list(times.values()), axis=0), [], []
    for in_parts in (False, True):
        for problem, time, least in zip(problems, times[tiling, in_parts], best):
            parts, weight = problem.parts(tiling) if in_parts else 1, least / time**2
            rows.append(weight * np.array(problem.work(tiling, parts)))
            wanted.append(weight * (time - in_parts * choosing.time_to_add(problem, parts)))
    return Costs(*map(round, nnls(np.array(rows), np.array(wanted))[0]))


def chosen_times(times: Times, table: Mapping[Tiling, Costs], problems: Sequence[Problem]) -> list:
    cuts = (min(choosing.cuts_of(each, table), key=lambda x: x.nanoseconds) for each in problems)
    return [times[cut.tiling, cut.parts != 1][case] for case, cut in enumerate(cuts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=tilings.TABLE)
    output, gpu, rows = parser.parse_args().output, mx.gpu()._device, []
    for arithmetic in get_args(Arithmetic):
        problems = [Problem(1, *case.extents, gpu.processors) for case in cases_of(arithmetic)]
        times = sweep(arithmetic, gpu)
        table = {tiling: fitted(tiling, times, problems) for tiling in selected(times)}
        loss = mean(chosen_times(times, table, problems) / np.min(list(times.values()), axis=0))
        print(f"{arithmetic}: the model's choice takes {loss:.2f} times as long as the best")
        rows += (f"  {json.dumps(row)}" for row in table.items())
    lines = ",\n".join(rows)
    output.write_text(f'{{"timed on": {json.dumps(gpu.model)}, "tilings": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
