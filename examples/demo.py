"""Compiles a ResNet-18 with random weights, runs it at three image sizes, and looks inside."""

from __future__ import annotations

import statistics
import time

import numpy as np
from resnet import resnet

import glassnet as mx


def milliseconds(module: mx.mod.Module, images: np.ndarray) -> float:
    start = time.perf_counter()
    module.forward(mx.io.DataBatch([mx.nd.array(images)]), is_train=False)
    module.get_outputs()[0].asnumpy()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    mx.random.seed(0)
    rng = np.random.default_rng(0)
    module = mx.mod.Module(resnet(18), label_names=None)
    module.bind([("data", (1, 3, 224, 224))], for_training=False)
    module.init_params(mx.init.Xavier())

    print("ResNet-18. The very first call compiles it, or loads it from the cache.\n")
    print(f"{'image':>9}  {'first call':>12}  {'after that':>12}")
    for height, width in [(224, 224), (160, 288), (320, 320)]:
        images = rng.uniform(-1, 1, (1, 3, height, width)).astype("float32")
        first, later = milliseconds(module, images), list[float]()
        while len(later) < 20 and sum(later) < 2000:
            later.append(milliseconds(module, images))
        print(f"{height:>5}x{width}  {first:>9.1f} ms  {statistics.median(later):>9.1f} ms")

    def show(name: str, array: mx.nd.NDArray) -> None:
        if name.startswith(("stem", "pool", "scores")) or "block2_relu" in name:
            figures = (
                f"{each.asscalar():>9.4f}" for each in (array.min(), array.mean(), array.max())
            )
            print(f"{name:<26} {array.shape!s:<18}", *figures)

    print(f"\n{'tensor':<26} {'shape':<18} {'min':>9} {'mean':>9} {'max':>9}")
    module._exec_group.execs[0].set_monitor_callback(show)
    milliseconds(module, images)


if __name__ == "__main__":
    main()
