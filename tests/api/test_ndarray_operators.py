"""Operators called on arrays."""

import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet._operators import functions
from glassnet.graph.operators import registry
from glassnet.ndarray import _eager

X = np.array([[1, 2, 3], [4, 5, 6]], "float32")
Y = np.array([3, 2, 0.5], "float32")


def close(array, values, dtype="float32"):
    expected = np.asarray(values, dtype)
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    assert_allclose(array.asnumpy(), expected, rtol=1e-5)


def programs():
    return _eager.prepare.cache_info().misses + _eager._filler.cache_info().misses


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "mod", "pow", "eq", "ne", "gt", "ge", "lt", "le"]
)
def test_python_operators(name):
    apply, x = getattr(operator, name), nd.array(X)
    close(apply(x, nd.array(Y)), apply(X, Y))
    close(apply(x, 2), apply(X, 2))
    close(apply(np.float32(2), x), apply(2, X))


@pytest.mark.parametrize("name", ["maximum", "minimum", "logical_and", "logical_or", "logical_xor"])
def test_functions_of_arrays_or_numbers(name):
    ours, numpy = getattr(nd, name), getattr(np, name)
    close(ours(nd.array(X - 2), nd.array(Y - 2)), numpy(X - 2, Y - 2))
    close(ours(2, nd.array(X - 2)), numpy(2, X - 2))
    assert ours(0, 3) == numpy(0, 3)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "imod"])
def test_in_place_arithmetic_changes_the_storage(name):
    apply, x = getattr(operator, name), nd.array(X)
    view = x.reshape(-1)
    assert apply(apply(x, nd.array(Y)), 2) is x
    close(view, apply(apply(X.copy(), Y), 2).ravel())


def test_in_place_arithmetic_reads_overlapping_operands_first():
    x = nd.array(X)
    x += x[0]
    close(x, X + X[0])


def test_integer_arrays_stay_integers():
    close(nd.array([1, 2, 7], dtype="int32") / 2, [0, 1, 3], "int32")


@pytest.mark.parametrize("other", [X, [1, 2, 3], "1", None], ids=type)
def test_other_operands_are_refused(other):
    for pair in (nd.array(X), other), (other, nd.array(X)):
        with pytest.raises(TypeError, match="NDArrays and numbers"):
            operator.sub(*pair)


def test_arguments_by_position_or_name():
    x, w = nd.array(X), nd.array([Y])
    close(nd.sum(x, 1, True), [[6], [15]])
    close(nd.sum(axis=1, data=x, name="total"), [6, 15])
    close(nd.FullyConnected(x, w, None, num_hidden=1, no_bias=True), X @ Y[:, None])
    close(nd.FullyConnected(bias=nd.ones(1), weight=w, data=x, num_hidden=1), X @ Y[:, None] + 1)
    close(nd.concat(x, w, dim=0), [*X, Y])


def test_positional_inputs_skip_absent_ones():
    inputs = nd.zeros((3, 1, 4)), nd.array([[1, 2]])
    lengths = nd.ones(1)
    by_name = nd.ctc_loss(*inputs, label_lengths=lengths, use_label_lengths=True)
    close(nd.ctc_loss(*inputs, lengths, use_label_lengths=True), by_name)


def test_methods():
    x = nd.array(X)
    close(x.sum(), [21])
    close(x.clip(2, 4), X.clip(2, 4))
    close(abs(-x).T, X.T)
    assert [part.shape for part in x.split_v2((1,), axis=1)] == [(2, 1), (2, 2)]
    assert all(callable(getattr(nd.NDArray, name)) for name in functions.METHODS)


def test_out():
    x, out = nd.array(X), nd.zeros((3, 3))
    nd.square(x, out=out[1:])
    close(out, [[0, 0, 0], *X**2])
    halves = [nd.empty((1, 3)), nd.empty((1, 3))]
    assert nd.split(x, 2, axis=0, out=halves) is halves
    close(halves[1], X[1:])


def test_optimizers_update_their_state():
    weight, momentum = nd.ones(2), nd.ones(2)
    nd.sgd_mom_update(weight, nd.ones(2), momentum, lr=0.25, momentum=0.5, out=weight)
    close(momentum, [0.25, 0.25])
    close(weight, [1.25, 1.25])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: nd.sum(x, axsi=1), "no argument 'axsi'.*'axis'"),
        (lambda x: nd.sum(x, 1, axis=1), "two values for axis"),
        (lambda x: nd.sum(x, axis="up"), "attribute axis"),
        (lambda x: nd.relu(X), "input data must be of type NDArray"),
        (lambda x: nd.relu(date=x), "no input 'date'"),
        (lambda x: nd.relu(x, x), "takes the inputs data, but got 2 arrays"),
        (lambda x: nd.concat([x, x]), "input 0 must be of type NDArray, not list"),
        (lambda x: nd.FullyConnected(x, x, num_hidden=2), "inputs data, weight, bias, but"),
        (lambda x: nd.sgd_update(x, x), "lr is required"),
        (lambda x: nd.sgd_update(x, x, lr="fast"), "lr must be a number"),
        (lambda x: nd.split(x, 2, axis=0, out=x), "2 outputs, but out has 1"),
        (lambda x: nd.relu(x, out=X), "out must be an NDArray"),
        (lambda x: nd.relu(x, out=nd.zeros(6)), r"\(6,\)"),
        (lambda x: x + nd.ones(2), "broadcast_add"),
        (lambda x: x + x.astype("int32"), "dtype"),
        (lambda x: nd.random.normal(shape=2, out=x), r"out has \(2, 3\)"),
        (lambda x: nd.random.normal(dtype="float64", out=x), "out has float32"),
        (lambda x: nd.arange(0, 1, 0), "cannot count from"),
    ],
)
def test_bad_calls_name_their_cause(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(nd.array(X))


def test_every_operator_has_a_documented_function():
    for name in registry.names():
        function = getattr(nd._internal if name.startswith("_") else nd, name)
        assert function.__doc__, name
    assert list(inspect.signature(nd.sum).parameters)[:3] == ["data", "axis", "keepdims"]
    assert "arange_like" in dir(nd.contrib)
    assert {"array", "NDArray", "Convolution"} <= set(nd.__all__)
    with pytest.raises(AttributeError, match="did you mean 'Convolution'"):
        _ = nd.Convolutoin


def test_new_numbers_and_shapes_need_no_new_program():
    def work(size):
        nd.ones(size) * size
        nd.sgd_update(nd.ones(size), nd.ones(size), lr=1 / size)
        nd.random.uniform(0, size, (size,) * size)
        nd.arange(size, 3 * size, size / 4).reshape(-1, 2)

    work(2)
    before = programs()
    work(3)
    assert programs() == before


def test_ranges():
    close(nd.arange(3, repeat=2), [0, 0, 1, 1, 2, 2])
    close(nd.arange(5, 1, -1.5), [5, 3.5, 2])
    close(nd.arange(2, dtype="int64"), [0, 1], "int64")
    close(nd.arange(0), [])
    close(nd.linspace(0, 1, 3), [0, 0.5, 1])
    close(nd.eye(2, 3, 1), np.eye(2, 3, 1))


def test_composite_functions():
    x = nd.array(X)
    close(nd.concatenate([x, x], axis=1), np.hstack([X, X]))
    close(nd.moveaxis(x.reshape(1, 2, 3), 0, -1), X[..., None])
    close(nd.onehot_encode(nd.array([1, 0]), nd.empty((2, 2))), [[0, 1], [1, 0]])
    odd = nd.array([1, np.nan, -np.inf])
    tests = nd.contrib.isfinite, nd.contrib.isnan, nd.contrib.isinf
    close(nd.stack(*(test(odd) for test in tests)), np.eye(3))


def test_results_are_on_the_context_of_the_input():
    assert nd.relu(nd.ones(1, mx.cpu(1)) + 1).context == mx.cpu(1)
    assert nd.random.uniform(ctx="cpu:2").context == mx.cpu(2)


def test_a_seed_repeats_the_sequence():
    def draws(seed):
        mx.random.seed(seed)
        return [nd.random.uniform(shape=4).asnumpy().tolist() for _ in range(2)]

    first = draws(1)
    assert first[0] != first[1]
    assert first == draws(np.int64(1)) != draws(2)


def test_distributions():
    mx.random.seed(0)
    uniform = mx.random.uniform(2, 4, (100, 100)).asnumpy()
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() < 4
    normal = nd.random.randn(100, 100, loc=1, scale=3).asnumpy()
    assert_allclose([normal.mean(), normal.std()], [1, 3], atol=0.15)
    integers = nd.random.randint(-1, 2, 100).asnumpy()
    assert_array_equal(np.unique(integers), np.array([-1, 0, 1], "int32"), strict=True)


def test_shapes_of_random_arrays():
    assert nd.random.uniform().shape == (1,)
    assert nd.random.uniform(shape=(0, 2)).shape == (0, 2)
    out = nd.zeros((2, 2), dtype="float64")
    assert nd.random.uniform(1, 2, out=out) is out
    assert out.asnumpy().min() >= 1


def test_ignored_attributes_keep_their_positions():
    image, kernel = nd.ones((1, 1, 3, 3)), nd.ones((1, 1, 2, 2))
    geometry = (2, 2), (1, 1), (1, 1), (0, 0)
    result = nd.Convolution(image, kernel, None, *geometry, 1, 1, 512, True)
    assert result.asnumpy().tolist() == [[[[4, 4], [4, 4]]]]
    pooled = nd.Pooling(image, (2, 2), "sum", False, False, "full", (2, 2))
    assert pooled.asnumpy().tolist() == [[[[4, 2], [2, 1]]]]


def test_new_slice_bounds_trace_nothing(traces):
    values = np.arange(12.0).reshape(3, 4)
    array = nd.array(values)
    for at in range(-3, 3):
        part = nd.slice(array, (at, None), (None, at), (1, -1))
        assert part.asnumpy().tolist() == values[at:, :at:-1].tolist()
        part = array.slice_axis(-1, at, None)
        assert part.asnumpy().tolist() == values[:, at:].tolist()
    array.slice_axis(0, 0, 1)[:] = -1
    assert array.asnumpy().min() == 0 and not traces
    with pytest.raises(mx.MXNetError, match="not a part of axis 0"):
        array.slice_axis(0, 1, 9)


def test_reshaping_methods_compile_nothing(monkeypatch):
    monkeypatch.setattr("glassnet.runtime.programs.program.Program._bind", None)
    array = nd.empty((2, 1, 3))
    results = array.flatten(), array.expand_dims(-1), array.squeeze(), array.reshape(-3, 0)
    assert [each.shape for each in results] == [(2, 3), (2, 1, 3, 1), (2, 3), (2, 3)]
    with pytest.raises(mx.MXNetError, match="squeeze"):
        array.squeeze(0)
