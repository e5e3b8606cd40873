"""The quantized operators against plain arithmetic, at the edges of their ranges too."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx

nd, sym, ops = mx.nd, mx.sym, mx.nd.contrib


def bounds(*numbers):
    return [nd.array([number]) for number in numbers]


def integers(dtype, *shape):
    kind = np.iinfo(dtype)
    values = np.random.RandomState(len(shape)).randint(kind.min, kind.max + 1, shape)
    return nd.array(values, dtype=dtype)


def reals_of(values, low, high):
    return ops.dequantize(values, low, high).asnumpy()


def fused(op, body, arrays, **attrs):
    """The outputs of a node whose subgraph is `body`."""
    nodes = [{"op": "null", "name": f"input{i}", "inputs": []} for i in range(len(arrays))]
    node = {"op": op, "name": "joined", "inputs": [[i, 0, 0] for i in range(len(arrays))]}
    node["attrs"] = {key: str(value) for key, value in attrs.items()}
    node["subgraphs"] = [json.loads(body.tojson())]
    heads = [[len(nodes), i, 0] for i in range(3 if attrs.get("quantized") else 1)]
    symbol = sym.load_json(json.dumps({"nodes": [*nodes, node], "heads": heads}))
    named = {f"input{i}": array for i, array in enumerate(arrays)}
    states = {name: named.pop(name) for name in symbol.list_auxiliary_states()}
    return symbol.bind(mx.cpu(), named, aux_states=states, grad_req="null").forward(is_train=True)


POINTWISE = sym.Convolution(sym.var("x"), kernel=(1, 1), num_filter=2, name="conv")


def pointwise(body, data, extra=(), ranges=(0, 255.5), weight=1.0, **attrs):
    """A fused convolution that copies its one channel, and then negates it."""
    weights = nd.array([weight, -1]).reshape(2, 1, 1, 1), nd.zeros(2)
    inputs = [nd.array(data, dtype="uint8").reshape(1, 1, 1, -1), *weights, *extra]
    return fused("_sg_mkldnn_conv", body, [*inputs, *bounds(*ranges)], quantized=True, **attrs)


def test_halves_round_to_even_and_the_rest_saturates():
    data = nd.array([0.5, 1.5, -2.5, 126.6, 300, -np.inf])
    values, low, high = ops.quantize(data, *bounds(-3, 127), out_type="int8")
    assert_array_equal(values.asnumpy(), np.int8([0, 2, -2, 127, 127, -128]), strict=True)
    assert (low.asscalar(), high.asscalar()) == (-127, 127)


@pytest.mark.parametrize(("low", "dtype"), [(0, np.uint8), (-2, np.int8)])
def test_a_round_trip_loses_half_a_step(low, dtype):
    data = np.linspace(low, 2, 999, dtype="float32")
    results = ops.quantize_v2(nd.array(data), "auto", low, 2)
    assert results[0].dtype == dtype
    assert_allclose(reals_of(*results), data, 0, 1.001 / (np.iinfo(dtype).max + 0.5))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sums_are_exact(dtype):
    data, weight = integers(dtype, 3, 2000), integers("int8", 5, 2000)
    data[0], weight[0] = np.iinfo(dtype).max, -128
    sums, _, high = ops.quantized_fully_connected(
        data, weight, *bounds(0, 2, -3, 3), num_hidden=5, no_bias=True
    )
    assert_array_equal(sums.asnumpy(), np.int32(data.asnumpy()) @ np.int32(weight.asnumpy()).T)
    assert_allclose(high.asscalar() / 2**31, 2 / np.iinfo(dtype).max * 3 / 127, 1e-6)


def test_a_sum_that_could_overflow_is_refused():
    symbol = sym.contrib.quantized_fully_connected(num_hidden=1, no_bias=True, name="deep")
    with pytest.raises(mx.MXNetError, match=r"deep .*65793 products of bytes, not of 70000"):
        symbol.infer_shape(deep_data=(1, 70000))


@pytest.mark.parametrize("limit", [0, 1e-9, 1])
def test_a_bias_survives_any_range_of_the_data(limit):
    inputs = nd.zeros((1, 2, 3, 3), dtype="uint8"), integers("int8", 2, 2, 3, 3)
    bias, ranges = nd.array([127, -64], dtype="int8"), bounds(0, limit, -1, 1, -50, 50)
    results = ops.quantized_conv(*inputs, bias, *ranges, kernel=(3, 3), num_filter=2)
    assert_allclose(reals_of(*results).ravel(), [50, -25.2], 0.01)
    assert_allclose(reals_of(*ops.requantize(*results)).ravel(), [50, -25.2], 0.02)


def test_zeros_stay_zeros_and_bounds_count_by_their_magnitude():
    assert not reals_of(*ops.quantize_v2(nd.zeros(5))).any()
    values = integers("int8", 9)
    assert_array_equal(reals_of(values, *bounds(1, -4)), reals_of(values, *bounds(-4, 4)))
    joined = ops.quantized_concat(values, *bounds(1, -4), num_args=1, dim=0)
    assert_array_equal(reals_of(*joined), reals_of(values, *bounds(-4, 4)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_range_that_is_not_finite_gives_nan_or_an_error(bad):
    assert np.isnan(reals_of(*ops.quantize_v2(nd.array([1, bad])))).all()
    calibrated = {"min_calib_range": -9, "max_calib_range": 9}
    for spoilt in ({"ranges": (0, bad)}, {"weight": bad}):
        assert np.isnan(reals_of(*pointwise(POINTWISE, [1, 2], **spoilt, **calibrated))).all()
    sums = integers("int32", 4), *bounds(-bad, bad)
    assert np.isnan(reals_of(*ops.requantize(*sums, **calibrated))).all()
    symbol = sym.contrib.quantize_v2(min_calib_range=0, max_calib_range=bad, name="entry")
    with pytest.raises(mx.MXNetError, match=r"entry .*finite"):
        symbol.infer_shape(entry_data=(2,))


def test_the_dtypes_and_shapes_of_parameters_are_inferred():
    data = sym.var("data", dtype="uint8")
    symbol = sym.contrib.quantized_conv(data, kernel=(3, 3), num_filter=4, name="conv")
    arrays = symbol.simple_bind(mx.cpu(), data=(1, 2, 5, 5)).arg_dict
    found = [(x.shape, x.dtype) for x in map(arrays.get, ["conv_weight", "conv_max_bias"])]
    assert found == [((4, 2, 3, 3), np.int8), ((1,), np.float32)]


def test_float_data_is_refused():
    with pytest.raises(mx.MXNetError, match="int8 or uint8, not float32"):
        ops.quantized_flatten(nd.ones((2, 2)), *bounds(0, 1))


@pytest.mark.parametrize("calibration", [{}, {"min_calib_range": -3, "max_calib_range": 3}])
def test_signed_and_unsigned_bytes_add_and_join(calibration):
    a, b = (integers("uint8", 2, 40), *bounds(0, 2)), (integers("int8", 2, 40), *bounds(-1, 1))
    inputs = a[0], b[0], *a[1:], *b[1:]
    total = ops.quantized_elemwise_add(*inputs, **calibration)
    assert_allclose(reals_of(*total), reals_of(*a) + reals_of(*b), 0, 0.012)
    joined = ops.quantized_concat(*inputs, num_args=2)
    assert_allclose(reals_of(*joined), np.hstack([reals_of(*a), reals_of(*b)]), 0, 0.008)


@pytest.mark.parametrize("calibration", [{}, {"min_calib_range": 0, "max_calib_range": 10}])
@pytest.mark.parametrize(
    ("activation", "meaning"),
    [
        (lambda x: sym.clip(x, 0, 6), lambda x: x.clip(0, 6)),
        (lambda x: sym.LeakyReLU(x, slope=0.5), lambda x: np.maximum(x, x / 2)),
        (lambda x: sym.Activation(x, "tanh"), np.tanh),
    ],
)
def test_a_fused_activation_acts_on_the_real_values(activation, meaning, calibration):
    data = np.arange(9)
    results = pointwise(activation(POINTWISE), data, **calibration)
    assert_allclose(reals_of(*results).reshape(2, 9), meaning(np.stack([data, -data])), 0.02, 0.05)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("rectified", [False, True])
def test_a_residual_may_have_either_sign(dtype, rectified):
    body = sym.elemwise_add(POINTWISE, sym.var("residual"))
    residual = nd.full((1, 2, 1, 1), 10, dtype=dtype)
    results = pointwise(
        sym.Activation(body, "relu") if rectified else body,
        [90],
        [residual],
        (0, 255.5, 0, np.iinfo(dtype).max + 0.5),
        min_calib_range=0,
        max_calib_range=101,
    )
    assert_allclose(reals_of(*results).ravel(), [100, 0 if rectified else -80], 0, 1)


def test_a_float_node_uses_the_moving_statistics_in_any_mode():
    body = sym.BatchNorm(POINTWISE, eps=0, fix_gamma=False)
    vectors = [[1, 1], [2, 3], [0, 1], [1, 1], [4, 1]]
    inputs = [nd.full((1, 1, 1, 1), 5), nd.ones((2, 1, 1, 1)), *map(nd.array, vectors)]
    (result,) = fused("_sg_mkldnn_conv", body, inputs)
    assert_array_equal(result.asnumpy().ravel(), [5, 16])


def test_an_unknown_layer_in_a_fused_node_is_named():
    with pytest.raises(mx.MXNetError, match=r"joined .*wave .*unsupported"):
        pointwise(sym.sin(POINTWISE, name="wave"), [1])


def test_a_quantized_lstm_follows_the_float_one():
    mx.random.seed(0)
    data, parameters = nd.random.uniform(-1, 1, (5, 2, 4)), nd.random.uniform(-1, 1, 108)
    rest = parameters, nd.zeros((1, 2, 3)), nd.zeros((1, 2, 3))
    options = {"mode": "lstm", "state_size": 3, "num_layers": 1}
    values, *scaling = ops.quantize_asym(data)
    found = ops.quantized_rnn(values, *rest, *scaling, **options)
    assert_allclose(found.asnumpy(), nd.RNN(data, *rest, **options).asnumpy(), 0, 0.005)


def test_the_threshold_cuts_off_outliers_only():
    values = np.random.RandomState(0).uniform(-1, 1, 100000)
    for outliers, expected in (([], 1), ([4], 1)):
        data = np.append(values, outliers)
        counts, edges = np.histogram(data, 2001, (-abs(data).max(), abs(data).max()))
        threshold, _ = ops.calibrate_entropy(nd.array(counts), nd.array(edges))
        assert_allclose(threshold.asscalar(), expected, 0.03)
