"""Shows that memory stays flat in long runs. Each is measured from the end of its first half."""

from __future__ import annotations

import argparse
import gc
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import glassnet as mx

Step = Callable[[int], object]
SHAPE = (1, 3, 8, 8)


class Growth(NamedTuple):
    resident_bytes: int
    objects: int
    """Python's allocations, which show a leak too small for the resident size to."""


def network() -> mx.sym.Symbol:
    features = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    return mx.sym.Pooling(features.relu(), kernel=(1, 1), global_pool=True).flatten().softmax()


def forwards() -> Step:
    executor, data = network().simple_bind(mx.cpu(), "null", data=SHAPE), mx.nd.ones(SHAPE)
    return lambda _: (executor.forward(data=data)[0] + 1).asnumpy()


def shapes() -> Step:
    module = mx.mod.Module(network(), label_names=None)
    module.bind([("data", SHAPE)], for_training=False)
    module.init_params()

    def step(count: int) -> object:
        height, width = divmod(count * 7919 % 10_000, 100)  # all different, large and small mixed
        module.forward(mx.io.DataBatch([mx.nd.ones((1, 3, 3 + height, 3 + width))]))
        return module.get_outputs()[0].asnumpy()

    return step


def executors() -> Step:
    def step(_: int) -> None:
        executor = network().simple_bind(mx.cpu(), data=SHAPE)
        executor.forward(is_train=True)
        executor.backward()

    return step


def profile() -> Step:
    mx.profiler.set_config(filename=os.devnull, profile_all=True, continuous_dump=False)
    mx.profiler.set_state("run")
    return forwards()


RUNS: dict[str, tuple[Callable[[], Step], int]] = {
    "forwards": (forwards, 100_000),
    "shapes": (shapes, 10_000),
    "executors": (executors, 1_000),
    "profile": (profile, 200_000),
}


def growth(name: str, count: int) -> Growth:
    step, marks = RUNS[name][0](), []
    for half in range(count // 2), range(count // 2, count):
        for number in half:
            step(number)
        sys._clear_type_cache()  # it keeps up to 4,096 names that were looked up
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        marks.append((pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()))
    return Growth(*(after - before for before, after in zip(*marks)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=RUNS, help="default: each, in its own process")
    if name := parser.parse_args().name:
        resident, objects = growth(name, count := RUNS[name][1])
        print(f"{name}: {count:,} steps, {resident // 1024:+,} KiB, {objects:+,} objects")
    else:
        for name in RUNS:
            subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main()
