"""Pickles an object of each public class, after some use: `python tests/stored_objects.py`.

They go to `tests/api/files/<version>/objects.zip`, unless that is there already.
"""

import copy
import inspect
import pickle
import random
import re
import zipfile

import numpy as np
import public_api
from stored_files import FILES

import glassnet as mx
from glassnet import gluon


def wave(*shape):
    return mx.nd.array(np.sin(np.arange(1, 1 + np.prod(shape))).reshape(shape) ** 2)


def network():
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def batches():
    return mx.io.NDArrayIter(wave(4, 3), mx.nd.array([0, 1, 1, 0]), 2)


def arguments(name):
    """A value for each parameter without a default. A class that needs another is left out."""
    rank = int(found[1]) if (found := re.search(r"(\d)D", name)) else 2
    cells = gluon.rnn if name.startswith("gluon") else mx.rnn
    twos = "channels units hidden_size hidden_channels projection_size num_hidden input_dim "
    twos += "output_dim factor size length interval batch_size step max_update width height total "
    twos += "value stride in_channels t rotation_degrees"
    ones = "kernel_size i2h_kernel h2h_kernel x y num_layers flag label id id2 weight batch_axis"
    halves = "rate alpha brightness contrast saturation hue p dropout alphastd mean std"
    weight, x = gluon.Parameter("a", shape=2), mx.sym.var("x")
    weight.initialize(mx.init.One())
    # fmt: off
    return {
        **dict.fromkeys(twos.split(), 2), **dict.fromkeys(halves.split(), 0.5),
        **dict.fromkeys(ones.split(), 1),
        **{key: cells.GRUCell(2, prefix=key) for key in ("base_cell", "l_cell", "r_cell")},
        "activation": "tanh", "function": "tanh", "name": "a", "prefix": "a_", "mode": "gru",
        "input_shape": (1, 2, 4, 4) if cells is mx.rnn else (2, *[4] * rank), "shape": (2, 3),
        "ts": [mx.image.CastAug()], "augmenter": mx.image.CastAug(), "aug_list": [], "area": 0.5,
        "transforms": [gluon.data.vision.transforms.Cast()], "angle_limits": (-9, 9),
        "ratio": (0.8, 1.2), "eigval": np.ones(3), "eigvec": np.eye(3), "sampler": range(5),
        "data": [wave(4, 3)], "data_iter": batches(), "dataset": [0, 1, 2], "fn": bool,
        "sentences": [[1, 2], [3, 4]], "ignore_label": None, "feval": np.vdot, "version": "1.1",
        "symbol": network(), "outputs": mx.sym.FullyConnected(x, num_hidden=2), "inputs": x,
        "patterns": [".*"], "initializers": [mx.init.One()], "init": mx.init.One(),
        "param": {"a": wave(2)}, "params": [weight], "optimizer": mx.optimizer.Adam(),
        "device_type": "cpu", "metrics": [mx.metric.MAE()],
        **({"step": [1, 3]} if "MultiFactor" in name else {}),
        **({"size": (2, 2)} if re.search("Crop|Force", name) else {}),
    }
    # fmt: on


def _optimize(optimizer):
    weight, update = wave(2, 3), mx.optimizer.get_updater(optimizer)
    for _ in range(2):
        update(0, weight * 2, weight)
    return weight


def _initialize(initializer):
    initializer(mx.init.InitDesc("a_weight"), weight := mx.nd.zeros((4, 4, 2, 2)))
    return weight


def _measure(metric):
    metric.update([mx.nd.array([0, 1, 1])], [wave(3, 2).softmax()])
    return metric.get()[1]


def _step(trainer):
    (weight,) = trainer._params
    with mx.autograd.record():
        loss = weight.data() ** 2
    loss.backward()
    trainer.step(1)
    return weight.data()


def _iterate(iterator):
    iterator.reset()
    return [batch.data[0].asnumpy() for batch in iterator]


def _call(block):
    """With the first of some shapes that it takes."""
    if not all(each._data or each._deferred_init for each in block.collect_params().values()):
        block.initialize(mx.init.Uniform(1))
    count = 3 if "Triplet" in repr(block) else 1 + isinstance(block, gluon.loss.Loss)
    for shape in (2, 4, 3), (2, 2, 4), (2, 4, 4, 3), (2, 2, 4, 4), (2, 8, 4, 4, 4), (2, 2, 4, 4, 4):
        inputs = [wave(*shape) * (1 + number) for number in range(count)]
        if isinstance(block, gluon.rnn.RecurrentCell):
            inputs.append(block.begin_state(2))
        try:
            copy.deepcopy(block)(*inputs)
        except (mx.MXNetError, ValueError):
            continue
        result = block(*inputs)
        return result[0] if isinstance(result, (tuple, list)) else result
    raise NotImplementedError


USES = {
    mx.optimizer.Optimizer: _optimize,
    mx.init.Initializer: _initialize,
    mx.metric.EvalMetric: _measure,
    gluon.Trainer: _step,
    mx.io.DataIter: _iterate,
    gluon.Block: _call,
    mx.lr_scheduler.LRScheduler: lambda schedule: [schedule(step) for step in range(5)],
    mx.image.Augmenter: lambda augment: augment(wave(4, 4, 3)),
    gluon.data.Sampler: list,
    mx.rnn.BaseRNNCell: lambda cell: len(cell.unroll(2, mx.sym.var("x"))[1]),
}


def use(instance):
    """Numbers that show how it behaves."""
    for module in random, np.random, mx.random:
        module.seed(0)
    for kind, function in USES.items():
        if isinstance(instance, kind):
            return function(instance)
    raise NotImplementedError


def make(name):
    kind, known = public_api.resolve(f"glassnet.{name}"), arguments(name)
    needed = [
        each.name
        for each in inspect.signature(kind).parameters.values()
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    if kind in (gluon.data.ArrayDataset, gluon.data.DataLoader):
        return kind(known["dataset"], *[2] * (kind is gluon.data.DataLoader))
    return kind(**{each: known[each] for each in needed})


def classes():
    """The shortest public name of each."""
    names = {}
    for module in sorted(public_api._modules(), key=lambda each: -len(each.__name__)):
        for name, value in public_api._module_members(module):
            if inspect.isclass(value) and not issubclass(value, BaseException):
                names[value] = f"{module.__name__}.{name}".removeprefix("glassnet.")
    return sorted(names.values())


def pickles():
    """Each holds an object, and what its next use gives. That is None if it has no use here."""
    for name in classes():
        try:
            data = pickle.dumps((instance := make(name), None), 4)
        except Exception:  # it needs a file, say, or does not pickle
            continue
        try:
            if "model_zoo" not in name:  # whose weights would be large
                use(instance)
                data = pickle.dumps(
                    (instance, np.asarray(use(copy.deepcopy(instance))).tolist()), 4
                )
        except Exception:
            print(f"{name} is stored unused")
        yield name, data


if __name__ == "__main__":
    with zipfile.ZipFile(FILES / mx.__version__ / "objects.zip", "x", zipfile.ZIP_LZMA) as archive:
        for each in pickles():
            archive.writestr(*each)
