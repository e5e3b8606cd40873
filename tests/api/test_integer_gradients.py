"""Gradients of integer arrays are integers, truncated at each step as in MXNet."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon, nd, sym


def gradient(function, values, dtype, hybrid):
    block = gluon.nn.HybridLambda(function)
    block.hybridize(hybrid)
    x = nd.array(values, dtype=dtype)
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward()
    assert x.grad.dtype == np.dtype(dtype)
    return x.grad.asnumpy()


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda F, x: x * x * 3, [6, 12, 30]),
        (lambda F, x: x / F.flip(x, 0), [-5, 0, 1]),
        (lambda F, x: F.cast(x, "float32") * 2.5, [2, 2, 2]),
        (lambda F, x: F.mean(x), [0, 0, 0]),
        (lambda F, x: F.max(x) - F.sum(abs(x)), [-1, -1, 0]),
        (lambda F, x: F.take(x, x), [0, 1, 2]),
        (lambda F, x: F.sort(x, is_ascend=False) * x, [10, 4, 2]),
        (lambda F, x: x > 1, [0, 0, 0]),
    ],
)
def test_integers(function, expected, hybrid):
    assert_array_equal(gradient(function, [1, 2, 5], "int64", hybrid), expected)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_cast_to_integers_passes_the_gradient_on(hybrid):
    found = gradient(lambda F, x: x.astype("int32").astype("float32") * 2.5, [1.5], "f4", hybrid)
    assert_array_equal(found, [2])


def test_a_bool_has_a_gradient_wherever_that_is_not_zero():
    found = gradient(lambda F, x: F.tile(x, 2).astype("float32")[1:4:2], [1, 0], "bool", False)
    assert_array_equal(found, [False, True])


def test_integers_that_steer_a_loop_do_not_disturb_other_gradients():
    def body(i, h):
        return [], [i + 1, h * 2]

    states = [sym.var("i", dtype="int32"), sym.var("h")]
    _, (_, result) = sym.contrib.while_loop(lambda i, h: i < 3, body, states, max_iterations=5)
    executor = result.simple_bind(mx.cpu(), i=(1,), h=(2,))
    executor.forward(True)
    executor.backward()
    assert executor.grad_dict["h"].asnumpy().tolist() == [8, 8]
    assert executor.grad_dict["i"].asscalar() == 0


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_mean_in_integers_shares_its_gradient_among_real_elements(hybrid):
    def mean(F, x):
        return x.as_np_ndarray().mean(dtype="int32").as_nd_ndarray()

    assert_array_equal(gradient(mean, [1.5, 2, 5, 7], "float32", hybrid), [0.25] * 4)
