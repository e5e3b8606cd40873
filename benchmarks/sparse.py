"""A training step on a large table, of which a batch uses few rows: `python benchmarks/sparse.py`.

Each row runs with 10^5 and with 10^6 rows in the table, on glassnet and on MXNet, which runs this
same file in its environment. A ratio above 1 means that glassnet is faster. The weights after
the first steps must agree, or there is no time.
"""

from __future__ import annotations

import functools
import itertools
import math
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from measuring import median_seconds
from processes import environment, python_of

SECONDS = 0.5
TABLE_ROWS = (10**5, 10**6)
BATCHES, EXAMPLES, USED = 8, 256, 20
"""Each example uses so many rows."""
OPTIONS = {
    "sgd": {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01},
    "adam": {"learning_rate": 0.01},
}


class Training(NamedTuple):
    step: Callable[[np.ndarray], object]
    """Takes the rows that each example uses, and so includes making the batch."""
    table: Callable[[], Any]


def batches(rows: int) -> list[np.ndarray]:
    """Each example has one row from each of `USED` fields, as hashed categories do."""
    width = rows // USED
    drawn = np.random.RandomState(0).randint(0, width, (BATCHES, EXAMPLES, USED))
    return list(drawn + width * np.arange(USED))


def module(mx: Any, net: Any, shape: tuple[int, int], feed: Any, optimizer: str) -> Training:
    made = mx.mod.Module(mx.sym.LogisticRegressionOutput(net, name="softmax"))
    made.bind([("data", shape)], [("softmax_label", (EXAMPLES, 1))])
    made.init_params(mx.init.Constant(0.01))
    made.init_optimizer(None, optimizer, OPTIONS[optimizer])
    labels = mx.nd.arange(EXAMPLES).reshape(-1, 1) % 2

    def step(used: np.ndarray) -> None:
        made.forward_backward(mx.io.DataBatch([feed(used)], [labels]))
        made.update()

    return Training(step, lambda: made.get_params()[0]["table_weight"])


def embedding_in_a_module(mx: Any, rows: int, optimizer: str) -> Training:
    data = mx.sym.var("data")
    found = mx.sym.Embedding(data, input_dim=rows, output_dim=64, sparse_grad=True, name="table")
    net = mx.sym.FullyConnected(found.sum(axis=1), num_hidden=1)
    return module(mx, net, (EXAMPLES, USED), mx.nd.array, optimizer)


def embedding_in_gluon(mx: Any, rows: int, optimizer: str) -> Training:
    table, net = mx.gluon.nn.Embedding(rows, 64, sparse_grad=True), mx.gluon.nn.HybridSequential()
    net.add(table, mx.gluon.nn.Dense(1))
    net.initialize(mx.init.Constant(0.01))
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), optimizer, OPTIONS[optimizer])
    loss, labels = mx.gluon.loss.L2Loss(), mx.nd.arange(EXAMPLES) % 2

    def step(used: np.ndarray) -> None:
        with mx.autograd.record():
            error = loss(net(mx.nd.array(used)), labels)
        error.backward()
        trainer.step(EXAMPLES)

    return Training(step, table.weight.data)


def csr_product(mx: Any, rows: int, optimizer: str, width: int) -> Training:
    table = mx.sym.var("table_weight", shape=(rows, width), stype="row_sparse")
    net = mx.sym.sparse.dot(mx.sym.var("data", stype="csr"), table).sum(axis=1, keepdims=True)
    shape, starts = (EXAMPLES, rows), USED * np.arange(EXAMPLES + 1)

    def feed(used: np.ndarray) -> Any:
        return mx.nd.sparse.csr_matrix((np.ones(used.size, "float32"), used.ravel(), starts), shape)

    return module(mx, net, shape, feed, optimizer)


ROWS: dict[str, Callable[[Any, int], Training]] = {
    f"{name}, {optimizer}": functools.partial(prepare, optimizer=optimizer)
    for name, prepare in {
        "Embedding of width 64, Module": embedding_in_a_module,
        "Embedding of width 64, Gluon": embedding_in_gluon,
        "CSR product of width 1, Module": functools.partial(csr_product, width=1),
        "CSR product of width 16, Module": functools.partial(csr_product, width=16),
    }.items()
    for optimizer in OPTIONS
}


def measure(row: str, engine: str, rows: int) -> tuple[float, float]:
    """The seconds of a step, and how far the first ones have moved the table."""
    mx, every = __import__(engine), batches(rows)
    training, upcoming = ROWS[row](mx, rows), itertools.cycle(every)

    def step() -> None:
        training.step(next(upcoming))
        mx.nd.waitall()

    for _ in every:
        step()
    distance = float(abs(training.table().asnumpy() - np.float32(0.01)).sum(dtype="float64"))
    return median_seconds(step, SECONDS), distance


def main() -> None:
    print("| Case | Rows | glassnet, ms | MXNet, ms | Ratio |\n|---|---|---|---|---|")
    output = functools.partial(subprocess.check_output, env=environment())
    for row, rows in itertools.product(ROWS, TABLE_ROWS):
        (ours, moved), (theirs, expected) = (
            map(float, output([python_of(engine), __file__, row, engine, str(rows)]).split())
            for engine in ("glassnet", "mxnet")
        )
        if not math.isclose(moved, expected, rel_tol=1e-3):
            sys.exit(f"{row}: the table moved by {moved}, but MXNet's by {expected}")
        print(f"| {row} | {rows:,} | {1e3 * ours:.3g} | {1e3 * theirs:.3g} | {theirs / ours:.3g} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*measure(sys.argv[1], sys.argv[2], int(sys.argv[3])))
    else:
        main()
