"""Threads that share a module each get the answer for their own data."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx

NET = mx.sym.LinearRegressionOutput(2 * mx.sym.var("data"), name="softmax")
KINDS = {
    "plain": lambda: mx.mod.Module(NET),
    "two contexts": lambda: mx.mod.Module(NET, context="cpu(0), cpu(1)"),
    "bucketing": lambda: mx.mod.BucketingModule(lambda _: (NET, ["data"], ["softmax_label"]), 1),
    "sequential": lambda: mx.mod.SequentialModule().add(mx.mod.Module(NET), take_labels=True),
}


def batches(data):
    return mx.io.NDArrayIter(data, 2 * data, len(data))


def predict_an_array(module, data):
    assert_array_equal(module.predict(data), 2 * data)


def predict_batches(module, data):
    assert_array_equal(module.predict(batches(data)), 2 * data)


def score(module, data):
    assert module.score(batches(data), "mae") == [("mae", 0)]


@pytest.mark.parametrize("call", [predict_an_array, predict_batches, score])
@pytest.mark.parametrize("kind", KINDS)
def test_a_second_thread_arrives_just_after_a_forward(kind, call):
    module = KINDS[kind]()
    module.bind([("data", (2, 1))], [("softmax_label", (2, 1))], for_training=False)
    module.init_params()
    forward, first, others = module.forward, threading.get_ident(), []

    def interrupted_forward(*arguments, **keywords):
        forward(*arguments, **keywords)
        if threading.get_ident() == first:
            others.append(pool.submit(call, module, np.full((2, 1), 5, "float32")))
            wait(others, timeout=0.1)  # all of it, if the other thread has to wait its turn

    module.forward = interrupted_forward
    with ThreadPoolExecutor(1) as pool:
        call(module, np.ones((2, 1), "float32"))
    assert [each.result() for each in others] == [None]
