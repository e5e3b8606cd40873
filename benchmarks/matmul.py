"""The matmul template's share of the FMA peak, for each instruction set of this machine."""

from __future__ import annotations

import limits
import numpy as np
import seeded
from markdown import figure, table
from measuring import median_seconds, relative_error
from runs import Run

import glassnet as mx
from glassnet.runtime.native import host
from glassnet.runtime.threads import thread_count

SHAPES = [(3136, 64, 256), (784, 512, 128), (196, 1024, 256), (128, 768, 3072), (1024, 1024, 1024)]
"""Rows, depth and columns: three layers of ResNet-50, one of a transformer, and a square."""


def rates() -> list[float]:
    """Operations a second: the peak, and then the product of each shape, from array to array."""
    found = []
    for rows, depth, columns in SHAPES:
        data, weight = seeded.uniform("x", (rows, depth)), seeded.weight("w", (columns, depth))
        x, w = mx.sym.var("x"), mx.sym.var("w")
        product = mx.sym.FullyConnected(x, w, num_hidden=columns, no_bias=True)
        executor = product.bind(mx.cpu(), {"x": mx.nd.array(data), "w": mx.nd.array(weight)})
        # Not NumPy's matmul, whose threads would go on spinning during the timing.
        want = np.einsum("rd,cd->rc", data[-8:], weight)
        if relative_error(executor.forward()[0].asnumpy()[-8:], want) > 1e-4:
            raise ArithmeticError(f"the product of {rows} x {depth} x {columns} is wrong")
        found.append(2 * rows * depth * columns / median_seconds(executor.forward, 0.1))
    return [limits.fma_peak(host.target(), thread_count()), *found]


def describe(run: Run) -> str:
    header, columns = ["Rows x depth x columns"], []
    for target in host.runnable_targets():
        for threads in sorted({1, run.threads}):
            variables = {"GLASSNET_CPU": target.name, "OMP_NUM_THREADS": str(threads)}
            with run.process("glassnet", **variables) as process:
                peak, *best = np.max([process.call(rates) for _ in range(run.rounds)], axis=0)
            header.append(f"{target.name}, {threads} core{'s' * (threads > 1)}")
            columns.append([*(f"{rate / peak:.0%}" for rate in best), figure(peak / 1e9)])
    names = [*(" x ".join(map(str, shape)) for shape in SHAPES), "peak, GFLOP/s"]
    return "### The matmul template's share of the FMA peak\n\n" + table(
        header, zip(names, *columns)
    )
