"""Trains, evaluates, saves and reloads a model with keras-mxnet, and prints the results as JSON.

Usage: glassnet script keras_models.py MODEL FOLDER [Sequential|compile|set_mxnet_context]

The last argument says where "gpu(1)" is given. That device is then emulated.
"""

import collections.abc
import importlib
import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np

CLASSES = 3


def restore_old_libraries():
    """Put back what Keras 2.2 expects of Python, NumPy and h5py."""
    collections.Iterable = collections.abc.Iterable
    for kind in (bool, int, float, object):
        vars(np).setdefault(kind.__name__, kind)
    vars(np).setdefault("string_", np.bytes_)

    def as_bytes(value):
        if isinstance(value, np.ndarray) and not value.size:
            return np.array([], bytes)
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.array([as_bytes(each) for each in value])
        return value.encode() if isinstance(value, str) else value

    read = h5py.AttributeManager.__getitem__
    h5py.AttributeManager.__getitem__ = lambda attributes, name: as_bytes(read(attributes, name))


def mlp(layers):
    return [layers.Dense(16, activation="relu", input_shape=(10,)), layers.Dropout(0.1)]


def cnn(layers):
    return [
        layers.Conv2D(4, 3, padding="same", input_shape=(8, 8, 2)),
        layers.BatchNormalization(momentum=0.5),
        layers.Activation("relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
    ]


def lstm(layers):
    return [layers.LSTM(12, unroll=True, input_shape=(3, 5))]


MODELS = {
    "mlp": (mlp, "sgd", "sparse_categorical_crossentropy"),
    "cnn": (cnn, "rmsprop", "categorical_crossentropy"),
    "lstm": (lstm, "adam", "categorical_crossentropy"),
}


def main(name, folder, route=None):
    if route:
        sys.path.append(str(Path(__file__).parents[1] / "support"))
        importlib.import_module("emulated_gpu")
    restore_old_libraries()
    os.environ["KERAS_BACKEND"] = "mxnet"
    import keras
    import mxnet

    mxnet.random.seed(0)
    np.random.seed(0)
    body, optimizer, loss = MODELS[name]
    head = keras.layers.Dense(CLASSES, activation="softmax")
    given = {route: {"context": "gpu(1)"}} if route else {"compile": {"context": ["cpu(0)"]}}
    model = keras.Sequential([*body(keras.layers), head], **given.get("Sequential", {}))
    if route == "set_mxnet_context":
        model.set_mxnet_context("gpu(1)")
    model.compile(optimizer, loss, ["accuracy"], **given.get("compile", {}))

    shape = model.input_shape[1:]
    labels = np.random.randint(CLASSES, size=256)
    centres = np.random.normal(size=(CLASSES, *shape))
    x = (centres[labels] + np.random.normal(0, 0.5, (len(labels), *shape))).astype("float32")
    y = labels if loss.startswith("sparse") else keras.utils.to_categorical(labels, CLASSES)

    history = model.fit(x[:200], y[:200], 16, epochs=2 if route else 15, verbose=0).history
    executor = model._module._buckets["train"]._exec_group.execs[0]
    arrays = [*executor.arg_arrays, *executor.aux_arrays, *executor.outputs]
    path = os.path.join(folder, "model.h5")
    model.save(path)
    results = {
        "library": mxnet.__name__,
        "contexts": sorted({str(each.context) for each in arrays}),
        "losses": history["loss"],
        "accuracy": model.evaluate(x[200:], y[200:], verbose=0)[1],
        "predicted": model.predict(x[200:]).tolist(),
        "reloaded": keras.models.load_model(path).predict(x[200:]).tolist(),
    }
    print(json.dumps(results, default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
