"""What `test_against_mxnet.py` runs under either library: `scenarios.py LIBRARY ACTION FOLDER`."""

import importlib
import sys
from pathlib import Path

import numpy as np

BATCH, CLASSES, STEPS, LENGTH = 16, 4, 50, 5
OPTIMIZERS = {
    "sgd": {"learning_rate": 0.05, "momentum": 0.9, "wd": 1e-3},
    "adam": {"learning_rate": 0.005, "wd": 1e-3},
}
SHAPES = {
    "batch_norm": (BATCH, 2, 6, 6),
    "lstm": (BATCH, LENGTH, 6),
    "fused_lstm": (BATCH, LENGTH, 6),
}
CASES = [(network, optimizer) for network in SHAPES for optimizer in OPTIMIZERS]


def symbol_of(mx, network):
    net = mx.sym.var("data")
    if network == "batch_norm":
        net = mx.sym.Convolution(net, kernel=(3, 3), num_filter=8, no_bias=True, name="conv")
        net = mx.sym.Activation(mx.sym.BatchNorm(net, fix_gamma=False, name="bn"), act_type="relu")
        net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="avg")
    else:
        make = mx.rnn.LSTMCell if network == "lstm" else mx.rnn.FusedRNNCell
        net = make(12, prefix="lstm_").unroll(LENGTH, net, merge_outputs=True)[0].mean(axis=1)
    net = mx.sym.FullyConnected(net, num_hidden=CLASSES, name="fc")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def batch_of(mx, network, step):
    """Noise around one pattern for each class, so that there is something to learn."""
    shape, random = SHAPES[network], np.random.RandomState(step)
    patterns = np.random.RandomState(1000).normal(size=(CLASSES, *shape[1:]))
    labels = random.randint(CLASSES, size=BATCH)
    data = patterns[labels] + 0.5 * random.normal(size=shape)
    return mx.io.DataBatch([mx.nd.array(data)], [mx.nd.array(labels)])


def bound(module, network):
    module.bind([("data", SHAPES[network])], [("softmax_label", (BATCH,))])
    return module


def losses(mx, module, network, steps):
    found = []
    for step in steps:
        batch = batch_of(mx, network, step)
        module.forward_backward(batch)
        module.update()
        labels = batch.label[0].asnumpy().astype(int)
        found.append(-np.log(module.get_outputs()[0].asnumpy()[range(BATCH), labels]).mean())
    return found


def answers(mx, module, network):
    module.forward(batch_of(mx, network, 999), is_train=False)
    return module.get_outputs()[0].asnumpy()


def train(mx, network, optimizer, prefix):
    """From a fixed start, train and save a checkpoint."""
    module = bound(mx.mod.Module(symbol_of(mx, network)), network)
    shapes = dict(
        zip(module.symbol.list_arguments(), module.symbol.infer_shape(data=SHAPES[network])[0])
    )
    random = np.random.RandomState(7)
    start = {name: mx.nd.array(random.uniform(-0.4, 0.4, shapes[name])) for name in sorted(shapes)}
    del start["data"], start["softmax_label"]
    module.init_params(arg_params=start)
    module.init_optimizer(optimizer=optimizer, optimizer_params=OPTIMIZERS[optimizer])
    curve = losses(mx, module, network, range(STEPS))
    module.save_checkpoint(prefix, 1, save_optimizer_states=True)
    return {"losses": curve, "answers": answers(mx, module, network)}


def predict(mx, network, optimizer, prefix):
    return {"answers": answers(mx, bound(mx.mod.Module.load(prefix, 1), network), network)}


def resume(mx, network, optimizer, prefix):
    module = bound(mx.mod.Module.load(prefix, 1, load_optimizer_states=True), network)
    options = {**OPTIMIZERS[optimizer], "begin_num_update": STEPS}
    module.init_optimizer(optimizer=optimizer, optimizer_params=options)
    curve = losses(mx, module, network, range(STEPS, STEPS + 10))
    return {"losses": curve, "answers": answers(mx, module, network)}


if __name__ == "__main__":
    library, action, folder = sys.argv[1:]
    for case in CASES:
        stem = str(Path(folder, "-".join(case)))
        run = {"train": train, "predict": predict, "resume": resume}[action]
        np.savez(
            f"{stem}.{library}.{action}.npz", **run(importlib.import_module(library), *case, stem)
        )
