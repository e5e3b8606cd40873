"""Work that depends on the data, or on attributes that change: `python benchmarks/dynamic.py`.

Each row runs at its usual size and at ten times that, on glassnet and on its reference. MXNet runs
this same file in its environment. A ratio above 1 means that glassnet is faster.
"""

from __future__ import annotations

import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import median_seconds
from processes import environment, python_of

Action = Callable[[], object]
SECONDS = 0.3


def normal(*shape: int) -> np.ndarray:
    return np.random.RandomState(0).standard_normal(shape).astype("float32")


def corners(count: int, side: float) -> np.ndarray:
    starts, extents = np.random.RandomState(1).uniform(0, side / 2, (2, count, 2))
    return np.concatenate([starts, starts + extents], 1).astype("float32")


def early_exit(mx: Any, scale: int) -> Action:
    _, (_, result) = mx.sym.contrib.while_loop(
        lambda i, h: i < 3,
        lambda i, h: ([], [i + 1, mx.sym.tanh(h)]),
        [mx.sym.var("i"), mx.sym.var("h")],
        max_iterations=10**6 * scale,
    )
    executor = result.bind(mx.cpu(), {"i": mx.nd.zeros(1), "h": mx.nd.ones(4)})
    return lambda: executor.forward()[0].wait_to_read()


def top_five(mx: Any, scale: int) -> Action:
    x = mx.nd.array(normal(32, 50_000 * scale))
    return lambda: mx.nd.topk(x, k=5).wait_to_read()


def cumulative_sum(mx: Any, scale: int) -> Action:
    x = normal(10**6 * scale)
    if mx is np:
        return x.cumsum
    array = mx.nd.array(x)
    return lambda: mx.nd.cumsum(array, axis=0).wait_to_read()


def pooled_regions(mx: Any, scale: int) -> Action:
    x, rois = normal(1, 512, 38, 50), np.pad(corners(300 * scale, 600), [(0, 0), (1, 0)])
    arrays = mx.nd.array(x), mx.nd.array(rois)
    return lambda: mx.nd.ROIPooling(*arrays, (7, 7), 1 / 16).wait_to_read()


def suppression(engine: Any, scale: int) -> Action:
    import onnx

    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 17]>
        g (float[1, n, 4] boxes, float[1, 20, n] scores) => (int64[m, 3] y)
        <int64[1] most = {100}, float[1] overlap = {0.5}, float[1] least = {0.25}>
        { y = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    )
    scores = np.random.RandomState(2).rand(1, 20, 2000 * scale).astype("float32")
    inputs = {"boxes": corners(2000 * scale, 600)[None], "scores": scores}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := f"{folder}/m.onnx")
        if hasattr(engine, "InferenceSession"):
            session = engine.InferenceSession(path)
            return lambda: session.run(None, inputs)
        predictor = engine.load(path)
    return lambda: predictor(inputs)


def factors(number: int) -> tuple[int, ...]:
    """One of 27 shapes for a size that is a multiple of 64."""
    return (*((1, 2, 4)[number // 3**axis % 3] for axis in range(3)), -1)


def schedule(call: Callable[[Any, Any, int], Any]) -> Callable[[Any, int], Action]:
    """Each call has an attribute's next value."""

    def prepare(mx: Any, scale: int) -> Action:
        x, steps = mx.nd.ones((scale, 3, 8, 8)), itertools.count(1)
        return lambda: call(mx, x, next(steps)).wait_to_read()

    return prepare


ROWS: dict[str, tuple[Callable[[Any, int], Action], str]] = {
    "while_loop of 3 steps, limit 10^6": (early_exit, "mxnet"),
    "NonMaxSuppression, 2,000 x 20": (suppression, "onnxruntime"),
    "topk, 5 of 32 x 50,000": (top_five, "mxnet"),
    "cumsum of 10^6": (cumulative_sum, "numpy"),
    "ROIPooling, 300 regions": (pooled_regions, "mxnet"),
    **{
        f"a new {name}": (schedule(call), "mxnet")
        for name, call in {
            "temperature": lambda mx, x, i: mx.nd.softmax(x, temperature=1 + 1 / i),
            "dropout rate": lambda mx, x, i: mx.nd.Dropout(x, p=0.5 / i, mode="always"),
            "slope": lambda mx, x, i: mx.nd.LeakyReLU(x, slope=1 / i),
            "bound": lambda mx, x, i: mx.nd.random.randint(0, i, x.shape),
            "resize target": lambda mx, x, i: mx.nd.contrib.BilinearResize2D(
                x, height=9 + i % 40, width=9 + i // 40 % 40
            ),
            "tile": lambda mx, x, i: mx.nd.tile(x, (1 + i % 12, 1 + i // 12 % 12)),
            "reshape": lambda mx, x, i: mx.nd.reshape(x, factors(i)),
            "count of concat inputs": lambda mx, x, i: mx.nd.concat(*[x] * (5 + i % 200), dim=0),
        }.items()
    },
}


def seconds(row: str, engine: str, scale: int) -> float:
    action = ROWS[row][0](__import__(engine), scale)
    action()
    return median_seconds(action, SECONDS)


def main() -> None:
    print("| Case | Size | glassnet, ms | Reference | ms | Ratio |\n|---|---|---|---|---|---|")
    output = functools.partial(subprocess.check_output, env=environment())
    for (row, (_, peer)), scale in itertools.product(ROWS.items(), (1, 10)):
        python = python_of(peer) if peer == "mxnet" else sys.executable
        ours, theirs = (
            1e3 * float(output([program, __file__, row, engine, str(scale)]))
            for program, engine in ((sys.executable, "glassnet"), (python, peer))
        )
        print(f"| {row} | {scale}x | {ours:.3g} | {peer} | {theirs:.3g} | {theirs / ours:.3g} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(seconds(sys.argv[1], sys.argv[2], int(sys.argv[3])))
    else:
        main()
