"""Runs gluoncv's models under whichever library `mxnet` is, and saves what they compute.

Usage: [glassnet script | python] gluoncv_models.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

MODELS = {
    "resnet18_v1b": {},
    "ssd_512_mobilenet1.0_voc": {"pretrained_base": False},
    "yolo3_mobilenet1.0_voc": {"pretrained_base": False},
    "fcn_resnet50_voc": {"pretrained_base": False, "crop_size": 64},
}
TRAINED, STEPS = "resnet18_v1b", 3
MODES = ("eager", "hybridized")


def build(name, images):
    """The model, with weights that keep each layer's output near one."""
    import gluoncv
    import mxnet as mx

    net = gluoncv.model_zoo.get_model(name, pretrained=False, **MODELS[name])
    if hasattr(net, "set_nms"):
        net.set_nms(nms_thresh=0)  # every box is kept, so that rounding cannot reorder them
    parameters = net._collect_params_with_prefix()
    learnt = {k: v for k, v in parameters.items() if not isinstance(v, mx.gluon.Constant)}
    for parameter in parameters.values():
        if parameter._data is None and not parameter._deferred_init:
            parameter.initialize(default_init=mx.init.Zero())
    net.infer_shape(images)
    random = np.random.RandomState(1)
    for path, parameter in learnt.items():
        parameter.set_data(mx.nd.array(well_scaled(path, parameter.shape, random)))
    return net


def well_scaled(path, shape, random):
    if path.endswith(("gamma", "_var")):
        return random.uniform(0.8, 1.2, shape)
    scale = (1.5 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1
    return random.uniform(-1, 1, shape) * scale * 3**0.5


def train(net, images):
    """The losses of some steps, and how far they moved each parameter."""
    import mxnet as mx

    parameters = net._collect_params_with_prefix()
    before = {path: each.data().asnumpy() for path, each in parameters.items()}
    options = {"learning_rate": 1e-4, "momentum": 0.9, "wd": 1e-4}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options)
    criterion, losses = mx.gluon.loss.SoftmaxCrossEntropyLoss(), []
    for _ in range(STEPS):
        with mx.autograd.record():
            loss = criterion(net(images), mx.nd.arange(len(images)))
        loss.backward()
        trainer.step(len(images))
        losses.append(loss.asnumpy())
    moves = {path: each.data().asnumpy() - before[path] for path, each in parameters.items()}
    for path, each in parameters.items():
        each.set_data(mx.nd.array(before[path]))
    return {"losses": np.array(losses), **moves}


def main(folder):
    import mxnet as mx

    images = mx.nd.array(np.random.RandomState(0).standard_normal((2, 3, 64, 64)))
    for name in MODELS:
        net = build(name, images)
        for mode in MODES:
            net.hybridize(mode == "hybridized")
            outputs = net(images)
            outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
            np.savez(Path(folder, f"{name}-{mode}.npz"), *(each.asnumpy() for each in outputs))
            if name == TRAINED:
                np.savez(Path(folder, f"training-{mode}.npz"), **train(net, images))
    print(mx.__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
