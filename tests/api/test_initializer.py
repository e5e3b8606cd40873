import logging
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import init, nd


def filled(initializer, name="w_weight", shape=(2,), own=None):
    array = nd.full(shape, 9)
    initializer(init.InitDesc(name, own and {"__init__": own}), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    "ending, value",
    [("weight", 5), ("bias", 0), ("gamma", 1), ("beta", 0), ("max", 1), ("moving_var", 1)],
)
def test_the_names_ending_decides(ending, value):
    assert_array_equal(filled(init.Constant(5), f"layer_{ending}"), [value] * 2)


def test_an_unknown_ending_is_refused_by_name():
    with pytest.raises(ValueError, match="cannot tell how to initialize lstm_state"):
        filled(init.One(), "lstm_state")


@pytest.mark.parametrize("own", ["ones", '["one", {}]', '{"initializer": "One"}', init.One()])
def test_a_variables_own_initializer_wins(own):
    assert_array_equal(filled(init.Zero(), "layer_bias", own=own), [1, 1])


def test_plain_names_select_older_rules():
    bias, kernel = nd.empty(6), nd.empty((1, 1, 2, 2))
    init.One()("stn_loc_bias", bias)
    init.One()("upsampling0_weight", kernel)
    assert_array_equal(bias, [1, 0, 0, 0, 1, 0])
    assert_array_equal(kernel[0, 0], [[1, 0], [0, 0]])


@pytest.mark.parametrize(
    "initializer, text",
    [
        (init.Zero(), '["zero", {}]'),
        (init.Uniform(np.float32(0.5)), '["uniform", {"scale": 0.5}]'),
        (init.Constant(nd.ones(2)), '["constant", {"value": [1.0, 1.0]}]'),
        (init.MSRAPrelu(), '["msraprelu", {"factor_type": "avg", "slope": 0.25}]'),
        (init.LSTMBias(2), '["lstmbias", {"forget_bias": 2}]'),
    ],
)
def test_dumps_and_create(initializer, text):
    assert initializer.dumps() == text
    assert init.create(text) == initializer != init.One()


@pytest.mark.parametrize(
    "description, message",
    [("xaiver", "did you mean 'xavier'"), ("[1", "not JSON"), ("[1, 2]", "does not describe")],
)
def test_bad_descriptions(description, message):
    with pytest.raises(mx.MXNetError, match=message):
        init.create(description)


def test_a_users_initializer_is_found_by_name():
    @init.register
    class CountsUp(init.Initializer):
        def _init_weight(self, name, arr):
            arr[:] = range(len(arr))

    assert_array_equal(filled(init.Zero(), "state", own=CountsUp().dumps()), [0, 1])


@pytest.mark.parametrize(
    "initializer, deviation",
    [
        (init.Uniform(3), math.sqrt(3)),
        (init.Normal(2), 2),
        (init.Xavier(), math.sqrt(1 / 450)),
        (init.Xavier("gaussian", "in", 2), math.sqrt(2 / 300)),
        (init.Xavier("uniform", "out", 6), math.sqrt(2 / 600)),
        (init.MSRAPrelu(slope=1), math.sqrt(1 / 450)),
    ],
)
def test_random_weights_have_the_right_spread_and_repeat(initializer, deviation):
    def draw():
        mx.random.seed(3)
        return filled(initializer, shape=(100, 50, 3, 2))

    weights = draw()
    assert_allclose([weights.mean(), weights.std()], [0, deviation], atol=0.03 * deviation)
    assert_array_equal(weights, draw())


@pytest.mark.parametrize("rand_type", ["uniform", "normal"])
def test_orthogonal(rand_type):
    wide = filled(init.Orthogonal(2, rand_type), shape=(3, 2, 4)).reshape(3, 8)
    tall = filled(init.Orthogonal(2, rand_type), shape=(8, 3))
    assert_allclose([wide @ wide.T, tall.T @ tall], [4 * np.eye(3)] * 2, atol=1e-4)


@pytest.mark.parametrize("row", [[1 / 4, 3 / 4, 3 / 4, 1 / 4], [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3]])
def test_bilinear(row):
    kernels = filled(init.Bilinear(), shape=(2, 1, len(row), len(row)))
    assert_allclose(kernels, [[np.outer(row, row)]] * 2, rtol=1e-6)


def test_lstm_bias():
    assert_array_equal(filled(init.LSTMBias(2), shape=(8,)), [0, 0, 2, 2, 0, 0, 0, 0])


def test_fused_rnn_fills_each_gate():
    own = init.FusedRNN(None, 1, 2, "lstm", bidirectional=True, forget_bias=7).dumps()
    vector = filled(init.Constant(3), "rnn_parameters", (80,), own)
    assert_array_equal(vector, [3] * 48 + [0, 7, 0, 0] * 8)
    with pytest.raises(mx.MXNetError, match="rnn_parameters: 81 parameters do not fit"):
        filled(init.Constant(3), "rnn_parameters", (81,), own)


def test_mixed_takes_the_first_match():
    mixed = init.Mixed(["first", ".*_weight"], [init.One(), init.Zero()])
    assert [filled(mixed, name)[0] for name in ("first_weight", "not_first_weight")] == [1, 0]
    with pytest.raises(ValueError, match="no pattern matches other_bias"):
        filled(mixed, "other_bias")


def test_load(tmp_path):
    nd.save(tmp_path / "saved", {"arg:w_weight": nd.array([1, 2])})
    load = init.Load(tmp_path / "saved", init.Constant(5))
    assert_array_equal([filled(load), filled(load, "new_weight")], [[1, 2], [5, 5]])
    with pytest.raises(mx.MXNetError, match=r"w_weight has shape \(3, 2\)"):
        filled(load, shape=(3, 2))
    with pytest.raises(mx.MXNetError, match="w_weight is not among"):
        filled(init.Load({}))


def test_verbosity(caplog):
    with caplog.at_level(logging.INFO):
        filled(init.Constant(2).set_verbosity(True), shape=(4,))
    assert caplog.messages == ["Initialized w_weight as weight: 2.0"]


def test_a_constant_is_dumped_with_its_present_value():
    constant = init.Constant(0)
    constant.value = nd.array([1, 2])
    assert constant.dumps() == '["constant", {"value": [1.0, 2.0]}]'
