"""Gluon's layers, losses and models under either library.

`python gluon_scenarios.py LIBRARY write|read FOLDER`: `write` saves each case's weights, export and
outputs. `read` computes the outputs again from the files that the other library wrote.
"""

import importlib
import json
import re
import sys
from pathlib import Path

import numpy as np

IMAGES, STEPS = (2, 6, 7, 8), (3, 4, 5)

# Each case is an expression that makes a block, and the shapes of its inputs.
MODELS = {
    "vision.alexnet(classes=10)": [(1, 3, 67, 67)],
    "vision.VGG([1, 2], [4, 8], 10, batch_norm=True)": [(1, 3, 8, 8)],
    "vision.squeezenet1_1(classes=10)": [(1, 3, 224, 224)],
    "vision.DenseNet(8, 4, [2, 3], classes=10)": [(1, 3, 56, 56)],
    "vision.inception_v3(classes=10)": [(1, 3, 299, 299)],
    "vision.mobilenet0_25(classes=10)": [(1, 3, 64, 64)],
    "vision.mobilenet_v2_0_25(classes=10)": [(1, 3, 64, 64)],
    "vision.resnet18_v1(classes=10)": [(1, 3, 32, 32)],
    "vision.ResNetV1(vision.BottleneckV1, [2, 1], [8, 16, 32], 10, True)": [(1, 3, 8, 8)],
    "vision.ResNetV2(vision.BasicBlockV2, [1, 2], [8, 8, 16], 10, True)": [(1, 3, 8, 8)],
    "vision.ResNetV2(vision.BottleneckV2, [2, 1], [8, 16, 32], 10)": [(1, 3, 32, 32)],
}
LAYERS = {
    "nn.Dense(3, 'tanh', flatten=False)": [STEPS],
    "nn.Conv2D(4, (3, 2), 2, 1, groups=2, activation='relu')": [IMAGES],
    "nn.Conv2DTranspose(4, 3, 2, output_padding=1, groups=2, in_channels=6)": [IMAGES],
    "nn.AvgPool2D(3, 2, 1, True, count_include_pad=False)": [IMAGES],
    "nn.InstanceNorm(axis=2, scale=True)": [IMAGES],
    "nn.GroupNorm(3)": [IMAGES],
    "nn.PReLU(in_channels=6)": [IMAGES],
    "contrib.nn.PixelShuffle2D((2, 3))": [IMAGES],
    "contrib.nn.PixelShuffle3D((2, 1, 3))": [(2, 12, 2, 3, 2)],
    "contrib.nn.SyncBatchNorm()": [IMAGES],
    "contrib.cnn.DeformableConvolution(4, 3)": [IMAGES],
    "contrib.cnn.ModulatedDeformableConvolution(4, 3)": [IMAGES],
    "Wrapped(rnn.LSTM(4, 2, 'NTC', bidirectional=True))": [STEPS],
    "Wrapped(rnn.GRU(4, 2))": [STEPS],
    "Wrapped(rnn.RNN(4))": [STEPS],
    "Unrolled(rnn.GRUCell(4))": [STEPS],
    "Unrolled(rnn.ResidualCell(rnn.LSTMCell(5, activation='relu')))": [STEPS],
    "Unrolled(rnn.BidirectionalCell(rnn.RNNCell(2), rnn.LSTMCell(3)), ragged=True)": [STEPS],
    "Unrolled(contrib.rnn.LSTMPCell(4, 2))": [STEPS],
    "Unrolled(contrib.rnn.Conv1DGRUCell((2, 6), 3, 2, 3, h2h_dilate=2))": [(3, 4, 2, 6)],
    "Unrolled(contrib.rnn.Conv2DLSTMCell((2, 4, 5), 3, 3, 3, 1))": [(3, 4, 2, 4, 5)],
}
CASES = {**MODELS, **LAYERS}


def vocabulary(mx):
    """The names that the cases use."""
    gluon = mx.gluon

    class Wrapped(gluon.HybridBlock):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def hybrid_forward(self, F, x):
            return self.inner(x)

    class Unrolled(Wrapped):
        def __init__(self, inner, ragged=False):
            super().__init__(inner)
            self.ragged = ragged

        def hybrid_forward(self, F, x):
            lengths = F.arange(2, 5) if self.ragged else None
            outputs, states = self.inner.unroll(4, x, merge_outputs=True, valid_length=lengths)
            return F.concat(*[F.flatten(each) for each in (outputs, *states)])

    modules = {"nn": gluon.nn, "rnn": gluon.rnn, "contrib": gluon.contrib}
    return {**modules, "vision": gluon.model_zoo.vision, "Wrapped": Wrapped, "Unrolled": Unrolled}


def well_scaled(name, shape, random):
    """Values that keep every layer's output near one, so that a wrong layer shows in the last."""
    if name.endswith(("gamma", "running_var")):
        return random.uniform(0.8, 1.2, shape)
    scale = (1.5 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1
    return scale * random.standard_normal(shape, "float32")


def names(net):
    """Each parameter's name in `save_parameters`, with its name in `export` and its shape."""
    found = net._collect_params_with_prefix()
    return {path: [each.name, list(each.shape)] for path, each in found.items()}


def write(mx, net, inputs, stem):
    net.initialize("zeros")
    net.infer_shape(*inputs)
    random = np.random.default_rng(1)
    for name, parameter in net.collect_params().items():
        parameter.set_data(mx.nd.array(well_scaled(name, parameter.shape, random)))
    net.hybridize()
    outputs = {"written": net(*inputs)}
    net.save_parameters(f"{stem}.params")
    net.export(stem)
    if suits_load(net):
        net.save(stem)
    return outputs


def suits_load(net):
    """MXNet's `load` goes by blocks' names, and fails on whole models and on modified cells."""
    return not (hasattr(net, "features") or hasattr(getattr(net, "inner", None), "base_cell"))


def read(mx, net, inputs, stem):
    net.load_parameters(f"{stem}.params")
    imported = mx.gluon.SymbolBlock.imports(f"{stem}-symbol.json", "data", f"{stem}-0000.params")
    if sum(each.size for each in inputs) > 10_000:
        net.hybridize()
    outputs = {"loaded": net(*inputs), "imported": imported(*inputs)}
    if suits_load(net):
        for parameter in net.collect_params().values():
            parameter.data()[:] = 0
        net.load(stem)
        outputs["loaded with its tree"] = net(*inputs)
    return outputs


def main(library, action, folder):
    mx = importlib.import_module(library)
    for number, (case, shapes) in enumerate(CASES.items()):
        with mx.name.NameManager():
            net = eval(case, vocabulary(mx))
        random = np.random.default_rng(0)
        inputs = [mx.nd.array(random.standard_normal(shape)) for shape in shapes]
        stem = str(Path(folder, str(number)))
        outputs = {"write": write, "read": read}[action](mx, net, inputs, stem)
        np.savez(f"{stem}.{action}.npz", **{key: y.asnumpy() for key, y in outputs.items()})
        Path(f"{stem}.{action}.json").write_text(json.dumps(names(net)))
    zoo, found = mx.gluon.model_zoo.vision, {}
    for name in filter(re.compile(r"alexnet$|(?!get_)[a-z_]+\d").match, dir(zoo)):
        with mx.name.NameManager():
            found[name] = names(getattr(zoo, name)())
    Path(folder, f"zoo.{action}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
