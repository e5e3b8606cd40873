"""Large parameters are read and copied by several threads."""

import os

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime import threads

WIDTH = 256


@pytest.fixture
def weights(monkeypatch):
    monkeypatch.setattr(threads, "threads_for_filling", lambda nbytes: 3)
    rng = np.random.default_rng(0)
    shapes = {"weight": (WIDTH, WIDTH), "bias": (WIDTH,)}
    return {
        f"fc{layer}_{kind}": rng.normal(size=shape).astype("float32")
        for layer in range(5)
        for kind, shape in shapes.items()
    }


@pytest.mark.parametrize("reads_fall_short", [False, True])
def test_a_file_loads_whole(weights, tmp_path, monkeypatch, reads_fall_short):
    mx.nd.save(tmp_path / "large.params", weights)
    if reads_fall_short:
        monkeypatch.setattr(os, "preadv", lambda *arguments: 7)
    loaded = mx.nd.load(tmp_path / "large.params")
    np.testing.assert_equal({name: array.asnumpy() for name, array in loaded.items()}, weights)


def test_a_module_gets_copies_in_its_own_dtype(weights):
    symbol = mx.sym.var("data")
    for layer in range(5):
        symbol = mx.sym.FullyConnected(symbol, num_hidden=WIDTH, name=f"fc{layer}")
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, WIDTH))])
    given = {name: mx.nd.array(values) for name, values in weights.items()}
    given["fc2_weight"] = given["fc2_weight"].astype("float64")
    module.set_params(given, {})
    given["fc0_weight"][:] = 0
    found = {name: array.asnumpy() for name, array in module.get_params()[0].items()}
    np.testing.assert_equal(found, weights)
