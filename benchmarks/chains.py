"""What the compiler itself costs: the time for each phase in the life of a long chain of nodes.

python benchmarks/chains.py [--nodes 20000 200000] [--kind elementwise dense] [--cpu-time]
"""

from __future__ import annotations

import argparse
import gc
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import glassnet as mx
from glassnet.symbol import Symbol

BATCH, WIDTH = 2, 8

Link = Callable[[Symbol], Symbol]
KINDS: dict[str, list[Link]] = {
    "elementwise": [lambda x: x + 0.5, mx.sym.tanh, lambda x: x * 1.5, mx.sym.relu],
    "dense": [
        lambda x: mx.sym.FullyConnected(x, num_hidden=WIDTH),
        lambda x: mx.sym.Activation(x, act_type="tanh"),
    ],
}
NODES_PER_LINK = {"elementwise": 1, "dense": 2}
"""On average. A dense layer brings two variables, which are nodes too, and an activation none."""


def life(kind: str, nodes: int, folder: Path) -> Iterator[str]:
    """Take a chain of `nodes` nodes through all its phases, and name each when it is over."""
    symbol = mx.sym.var("data")
    for link in itertools.islice(itertools.cycle(KINDS[kind]), nodes // NODES_PER_LINK[kind]):
        symbol = link(symbol)
    yield "build"
    symbol.save(folder / "chain.json")
    yield "save"
    symbol = mx.sym.load(folder / "chain.json")
    yield "load"
    executor = symbol.simple_bind(mx.cpu(), data=(BATCH, WIDTH))
    yield "bind"
    executor.forward(data=np.ones((BATCH, WIDTH), np.float32))
    yield "run"
    executor.forward(is_train=True)
    executor.backward()
    yield "differentiate"
    del symbol, executor
    gc.collect()
    yield "free"


def seconds_by_phase(kind: str, nodes: int, clock: Callable[[], float]) -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        start = clock()
        for phase in life(kind, nodes, Path(folder)):
            seconds[phase], start = clock() - start, clock()
    return {**seconds, "all": sum(seconds.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--kind", choices=KINDS, nargs="+", default=list(KINDS))
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    options = parser.parse_args()
    clock = time.thread_time if options.cpu_time else time.perf_counter
    for kind in options.kind:
        seconds_by_phase(kind, 200, clock)  # imports, and the few kernels that any length needs
        for nodes in options.nodes:
            phases = seconds_by_phase(kind, nodes, clock).items()
            print(f"{kind}, {nodes:,} nodes:", ", ".join(f"{name} {s:.2f} s" for name, s in phases))


if __name__ == "__main__":
    main()
