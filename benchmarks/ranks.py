"""How much faster several single-thread ranks train ResNet-18 than one.

    OMP_NUM_THREADS=1 mpirun -bind-to core -n 2 python benchmarks/ranks.py [--batch 16] [--size 224]

In each round rank 0 trains alone, while the others sleep, and then all train together.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable

import seeded
from markdown import figure, table
from measuring import median_seconds
from networks import NETWORKS
from workloads import SGD

import glassnet as mx
from glassnet.runtime.threads import thread_count


def training_step(ranks: int, batch_size: int, size: int, rank: int) -> Callable[[], None]:
    """Forward, backward and update on one batch, with everything compiled."""
    data = seeded.uniform(f"data{rank}", (batch_size, 3, size, size))
    labels = seeded.uniform(f"labels{rank}", (batch_size,), 0, 1000) // 1
    batch = mx.io.DataBatch([mx.nd.array(data)], [mx.nd.array(labels)])
    module = mx.mod.Module(mx.sym.SoftmaxOutput(NETWORKS["resnet18"](), name="softmax"))
    module.bind([("data", data.shape)], [("softmax_label", labels.shape)])
    module.init_params(lambda name, array: array.__setitem__(..., seeded.weight(name, array.shape)))
    module.init_optimizer("dist_sync" if ranks > 1 else "local", "sgd", SGD)

    def step() -> None:
        module.forward_backward(batch)
        module.update()

    step()
    step()
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description="Time ResNet-18 on one rank and on all of them.")
    parser.add_argument("--batch", type=int, default=16, help="images for each rank")
    parser.add_argument("--size", type=int, default=224, help="an image's height and width")
    parser.add_argument("--rounds", type=int, default=7, help="each of three steps for each row")
    options = parser.parse_args()
    kv = mx.kv.create("dist_sync")
    if kv.num_workers == 1 or thread_count() != 1:
        parser.error("start it with OMP_NUM_THREADS=1 mpirun -n 2")

    whole = options.batch * kv.num_workers
    cases = [(1, options.batch), (1, whole), (kv.num_workers, whole)]  # ranks, images a step
    steps = {
        (ranks, images): training_step(ranks, images // ranks, options.size, kv.rank)
        for ranks, images in cases
        if kv.rank < ranks
    }
    times: dict[tuple[int, int], list[float]] = {case: [] for case in steps}
    for _ in range(options.rounds):
        for case in cases:
            kv._barrier()
            if case in steps:
                times[case].append(median_seconds(steps[case], 0))
    if kv.rank == 0:
        report({case: statistics.median(each) for case, each in times.items()})


def report(seconds: dict[tuple[int, int], float]) -> None:
    rates = {(ranks, images): images / time for (ranks, images), time in seconds.items()}
    rows = [[*map(str, case), figure(seconds[case] * 1e3), figure(rates[case])] for case in rates]
    print(table(["Ranks", "Images a step", "Step, ms", "Images a second"], rows))
    *alone, together = rates.items()
    for (_, images), rate in alone:
        print(f"{together[1] / rate:.2f} times as fast as one rank with {images} images a step")


if __name__ == "__main__":
    main()
