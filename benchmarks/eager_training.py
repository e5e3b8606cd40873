"""Times a Gluon training step, for an MLP and for ResNet-18.

    python benchmarks/eager_training.py [--library mxnet] [--hybridize] [mlp] [resnet18]

It runs under either library, so that both are measured by the same code.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import time
from typing import Any


def mlp(mx: Any) -> tuple[Any, tuple[int, ...]]:
    nn = mx.gluon.nn
    net = nn.HybridSequential()
    net.add(nn.Dense(128, activation="relu"), nn.Dense(64, activation="relu"), nn.Dense(10))
    return net, (64, 784)


def resnet18(mx: Any) -> tuple[Any, tuple[int, ...]]:
    return mx.gluon.model_zoo.vision.resnet18_v1(classes=10), (8, 3, 112, 112)


MODELS = {"mlp": mlp, "resnet18": resnet18}


def step_times(mx: Any, model: str, hybridize: bool, seconds: float) -> list[float]:
    """The durations of as many steps as fit in `seconds`, after two that warm up."""
    net, shape = MODELS[model](mx)
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridize)
    trainer = mx.gluon.Trainer(
        net.collect_params(), "sgd", {"learning_rate": 1e-3, "momentum": 0.9}
    )
    criterion = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    data, labels = mx.nd.random.uniform(shape=shape), mx.nd.arange(shape[0]) % 10

    def step() -> float:
        start = time.perf_counter()
        with mx.autograd.record():
            loss = criterion(net(data), labels)
        loss.backward()
        trainer.step(shape[0])
        mx.nd.waitall()
        return time.perf_counter() - start

    for _ in range(2):
        step()
    times, end = [step()], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(step())
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a Gluon training step.")
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)}; by default all")
    parser.add_argument("--library", choices=["glassnet", "mxnet"], default="glassnet")
    parser.add_argument("--hybridize", action="store_true")
    parser.add_argument("--seconds", type=float, default=5.0, help="for each model")
    options = parser.parse_args()
    if unknown := set(options.models) - MODELS.keys():
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    mx = importlib.import_module(options.library)
    for model in options.models or MODELS:
        times = step_times(mx, model, options.hybridize, options.seconds)
        least, median = 1000 * min(times), 1000 * statistics.median(times)
        print(f"{model:10} least {least:9.3f} ms   median {median:9.3f} ms   {len(times)} steps")


if __name__ == "__main__":
    main()
