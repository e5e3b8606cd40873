"""What the programs share: weights that are the same under both libraries, and results' files."""

import os
import sys
import zlib
from pathlib import Path

import mxnet as mx
import numpy as np

FOLDER = Path(sys.argv[1])
MXNETS_FOLDER = Path(os.environ["MXNETS_FOLDER"])


def values(name, shape):
    """They keep each layer's output near one."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if name.endswith(("gamma", "_var")):
        return random.uniform(0.8, 1.2, shape)
    return random.uniform(-1, 1, shape) * (3 / np.prod(shape[1:]) if shape[1:] else 0.03) ** 0.5


def reseed(net):
    """Replace the random weights of a block that has run, as the libraries draw different ones."""
    for path, parameter in net._collect_params_with_prefix().items():
        if not isinstance(parameter, mx.gluon.Constant):
            parameter.set_data(mx.nd.array(values(path, parameter.shape)))


def train(net, loss_of, steps=3, rate=0.01):
    """The mean loss at each step."""
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": rate})
    losses = []
    for _ in range(steps):
        with mx.autograd.record():
            loss = loss_of(net).mean()
        loss.backward()
        trainer.step(1, ignore_stale_grad=True)
        losses.append(loss.asscalar())
    return np.array(losses)


def reloaded(name, net, fresh):
    """`fresh`, with the weights of `net` through a file."""
    net.save_parameters(str(FOLDER / f"{name}.params"))
    fresh.load_parameters(str(FOLDER / f"{name}.params"), ignore_extra=True)  # targets' constants
    return fresh


def save(name, **results):
    arrays = {k: v.asnumpy() if isinstance(v, mx.nd.NDArray) else v for k, v in results.items()}
    np.savez(FOLDER / f"{name}.npz", **arrays)
    print(mx.__name__)
