"""Operators on data that shows a shortcut: large offsets, large integers, and NaN next door."""

import numpy as np
import pytest

import glassnet as mx
from glassnet import nd


def batch_norm(x, head, mean=0.0, variance=1.0, training=True):
    """The result and the gradients of the data and of gamma, with gamma 1.5 and beta 0.25."""
    data, gamma = nd.array(x), nd.full(x.shape[1], 1.5)
    others = (nd.full(x.shape[1], each) for each in (0.25, mean, variance))
    data.attach_grad(), gamma.attach_grad()
    with mx.autograd.record(train_mode=training):
        y = nd.BatchNorm(data, gamma, *others, eps=1e-5, fix_gamma=False)
    y.backward(nd.array(head), train_mode=training)
    return [each.asnumpy() for each in (y, data.grad, gamma.grad)]


def balanced(*shape, seed=0):
    """Small integers whose mean over the first axis is zero, so that an offset adds exactly."""
    half = np.random.default_rng(seed).integers(-3, 4, (shape[0] // 2, *shape[1:]))
    return np.concatenate([half, -half]).astype("float32")


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("offset", [2026, 65535, -16_000_001])
@pytest.mark.parametrize("spread", [0, 1])
def test_batch_norm_does_not_see_an_offset(offset, spread, training):
    x, head = spread * balanced(64, 3, 9, 9), balanced(64, 3, 9, 9, seed=1)
    wanted = batch_norm(x, head, 0, spread, training)
    for got, want in zip(batch_norm(x + offset, head, offset, spread, training), wanted):
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)


def test_batch_norm_does_not_see_an_offset_in_its_gradient():
    x, head = balanced(64, 3), balanced(64, 3, seed=1)
    np.testing.assert_allclose(batch_norm(x, head + 65535)[1], batch_norm(x, head)[1], atol=1e-6)


def test_a_large_mean_is_not_folded_into_a_bias():
    dense = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    net = mx.sym.BatchNorm(dense, eps=1e-5, name="bn")
    args = {"fc_weight": nd.ones((1, 1)), "bn_gamma": nd.ones(1), "bn_beta": nd.array([0.25])}
    aux = {"bn_moving_mean": nd.array([65535]), "bn_moving_var": nd.zeros(1)}
    net, args, aux = mx.passes.fold_batch_norm(net, args, aux)
    executor = net.bind(mx.cpu(), {"data": nd.array([[65535]]), **args}, aux_states=aux)
    assert executor.forward()[0].asscalar() == 0.25


def test_integer_powers_are_exact():
    bases, exponents = [3, -7, 2**31 + 1, 5, 0, 2, -1, -1], [39, 21, 2, 0, 0, -1, -3, 2**62]
    x, n = (nd.array(each, dtype="int64") for each in (bases, exponents))
    assert (x**n).asnumpy().tolist() == [3**39, -(7**21), (2**31 + 1) ** 2, 1, 1, 0, -1, 1]
    assert (x[:1] ** 39).asscalar() == (3 ** n[:1]).asscalar() == 3**39


def test_a_sum_of_integer_magnitudes_is_exact():
    assert nd.array([-(2**60), 1], dtype="int64").norm(ord=1).asscalar() == 2**60 + 1


@pytest.mark.parametrize(
    "bounds", [(2**60 + 1, 2**60 + 4, 1), (0, 3 * 2**58 + 1, 2**58), (9, -(2**61), -(2**60) - 1)]
)
def test_a_range_of_integers_is_exact(bounds):
    for got in nd.arange(*bounds, dtype="int64"), *mx.sym.arange(*bounds, dtype="int64").eval():
        assert got.asnumpy().tolist() == list(range(*bounds))


RESIZERS = {
    "corners": lambda x, h, w: nd.contrib.BilinearResize2D(x, height=h, width=w),
    "edges": lambda x, h, w: nd.contrib.BilinearResize2D(x, height=h, width=w, align_corners=False),
    "linear image": lambda x, h, w: nd.image.resize(x[0, 0, :, :, None], size=(w, h), interp=1),
    "cubic image": lambda x, h, w: nd.image.resize(x[0, 0, :, :, None], size=(w, h), interp=2),
}


@pytest.mark.parametrize("name", RESIZERS)
def test_resizing_leaves_an_axis_alone_whose_size_stays(name):
    rows = np.array([1, np.nan, 2, np.inf, 3, 1e30, 0], "float32").reshape(7, 1)
    x = nd.array(rows.repeat(3, 1)[None, None])
    np.testing.assert_array_equal(
        RESIZERS[name](x, 7, 3).asnumpy().reshape(7, 3), x[0, 0].asnumpy()
    )
    wider, is_finite = RESIZERS[name](x, 7, 5).asnumpy().reshape(7, 5), np.isfinite(rows[:, 0])
    np.testing.assert_allclose(wider[is_finite], rows[is_finite].repeat(5, 1), rtol=1e-6)
