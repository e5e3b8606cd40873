"""An attribute that changes from call to call compiles nothing, and still has its effect."""

import numpy as np
import pytest

import glassnet as mx
from glassnet import nd
from glassnet.codegen import driver

X = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def dropped(x, rate):
    with mx.autograd.train_mode():
        return mx.nd.max(mx.nd.Dropout(mx.nd.ones(999), p=rate))


SCHEDULES = {
    "temperature": (lambda x, v: mx.nd.softmax(x, temperature=v), lambda v: softmax(X / v)),
    "slope": (lambda x, v: mx.nd.LeakyReLU(x, slope=v), lambda v: np.where(X > 0, X, X * v)),
    "rate of dropout": (dropped, lambda v: [1 / (1 - v)]),
    "learning rates": (
        lambda x, v: mx.nd.multi_sgd_update(x, x, x, x, lrs=[1, v], wds=(0, v), num_weights=2)[1],
        lambda v: X * (1 - v - v * v),
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_new_value_compiles_nothing(name, monkeypatch):
    (call, expected), x = SCHEDULES[name], mx.nd.array(X)
    call(x, 0.5)
    monkeypatch.delattr(driver, "compile_forward")
    for value in 0.125, 0.3, np.float32(0.75):
        np.testing.assert_allclose(call(x, value).asnumpy(), expected(value), 1e-5, 1e-6)


@pytest.mark.parametrize("slope", [-0.5, 0, 0.25])
def test_the_gradient_follows_a_slope_of_either_sign(slope):
    x = mx.nd.array(X)
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.LeakyReLU(x, slope=slope)
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), np.where(X > 0, 1, slope))


def test_a_recorded_call_keeps_its_value_in_its_symbol():
    x = mx.nd.array(X)
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.softmax(x, temperature=0.3)
    assert mx.autograd.get_symbol(y).attr("temperature") == "0.3"


def test_values_are_checked_in_every_call():
    x = mx.nd.array(X)
    mx.nd.Dropout(x, p=0.5)
    with pytest.raises(mx.MXNetError, match="p must be between 0 and 1, not 1"):
        mx.nd.Dropout(x, p=1.5)
    with pytest.raises(mx.MXNetError, match="temperature must be a number or None, not 'hot'"):
        mx.nd.softmax(x, temperature="hot")
    with pytest.raises(mx.MXNetError, match="lrs has 2 entries for 1 weights"):
        mx.nd.multi_sgd_update(x, x, lrs=[1, 2], wds=[0])


SIZES = {
    "tile": (lambda x, n: mx.nd.tile(x, (2, n)), lambda n: np.tile(X, (2, n))),
    "repeat": (lambda x, n: mx.nd.repeat(x, n, axis=0), lambda n: X.repeat(n, 0)),
    "topk": (lambda x, n: mx.nd.topk(x, k=n, ret_typ="value"), lambda n: X[:, ::-1][:, :n]),
    "resize": (
        lambda x, n: mx.nd.contrib.BilinearResize2D(x.reshape(1, 1, 3, 4), height=3, width=n)[0, 0],
        lambda n: np.linspace(X[:, 0], X[:, -1], n, axis=1),
    ),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_new_size_compiles_nothing_and_has_its_gradient(name, monkeypatch):
    (call, expected), x = SIZES[name], mx.nd.array(X)
    x.attach_grad()
    for size in 2, 4, 3:
        with mx.autograd.record():
            y = call(x, size)
        y.backward()
        np.testing.assert_allclose(y.asnumpy(), expected(size), 1e-5, 1e-6)
        assert x.grad.sum().asscalar() == pytest.approx(y.size)
        monkeypatch.setattr(driver, "lower", None)


def test_new_bounds_compile_nothing_and_are_checked(monkeypatch):
    def drawn(low, high):
        return set(mx.nd.random.randint(low, high, (500,), dtype="int64").asnumpy())

    assert drawn(-2, 1) == {-2, -1, 0}
    assert drawn(2, 4) == {2, 3}
    with pytest.raises(mx.MXNetError, match="from 5 up to 5"):
        drawn(5, 5)
    monkeypatch.delattr(driver, "compile_forward")
    assert drawn(2**62 + 1, 2**62 + 4) == {2**62 + 1, 2**62 + 2, 2**62 + 3}


@pytest.mark.parametrize("join", ["concat", "stack"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_new_count_of_arrays_to_join_compiles_nothing(join, axis, forbid_compiling):
    parts = [np.full((2, 3), n, "float32") for n in range(40)]
    arrays, keyword = list(map(nd.array, parts)), "dim" if join == "concat" else "axis"
    forbid_compiling()
    for count in 5, 6, 40:
        want = getattr(np, join.replace("concat", "concatenate"))(parts[:count], axis)
        got = getattr(nd, join)(*arrays[:count], **{keyword: axis})
        np.testing.assert_array_equal(got.asnumpy(), want, strict=True)


def test_a_long_concatenation_has_a_gradient_and_a_symbol_and_refuses_misfits():
    parts = [nd.ones((2, n)) for n in (1, 2, 1, 3, 1)]
    parts[3].attach_grad()
    with mx.autograd.record():
        whole = nd.concat(*parts, parts[3])
    assert mx.autograd.get_symbol(whole).name.startswith("concat")
    whole.backward(nd.arange(22).reshape(2, 11))
    assert parts[3].grad.asnumpy().tolist() == [[12, 14, 16], [34, 36, 38]]
    for misfit in nd.ones((3, 1)), nd.ones((2, 1), dtype="int32"), nd.ones(2):
        with pytest.raises(mx.MXNetError, match="Concat"):
            nd.concat(*parts, misfit)


def test_a_new_shape_for_reshape_compiles_nothing(forbid_compiling):
    x = nd.array(np.arange(24).reshape(2, 3, 4))
    forbid_compiling()
    assert nd.reshape(x, (0, -1)).shape == (2, 12)
    assert nd.reshape(x, (-3, -4, 2, -1)).shape == (6, 2, 2)
    nd.reshape(x, (-1, 0), reverse=True)[:] = 0
    assert x.asnumpy().sum() == 276
