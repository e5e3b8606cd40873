import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import rnn

X = mx.sym.var("x")
DATA = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")


def random_arguments(symbol, data=DATA):
    random, shapes = np.random.default_rng(1), symbol.infer_shape(x=data.shape)[0]
    arrays = {n: random.normal(size=s) / 2 for n, s in zip(symbol.list_arguments(), shapes)}
    return {name: mx.nd.array(array) for name, array in {**arrays, "x": data}.items()}


def run(symbol, arguments, training=False):
    return symbol.bind(mx.cpu(), arguments).forward(training)[0].asnumpy()


def unrolled(cell, **kwargs):
    return cell.unroll(3, X, merge_outputs=True, **kwargs)[0]


def test_a_plain_cell_follows_its_recurrence():
    output = unrolled(rnn.RNNCell(5))
    arguments = random_arguments(output)
    names = ["rnn_i2h_weight", "rnn_i2h_bias", "rnn_h2h_weight", "rnn_h2h_bias"]
    assert output.list_arguments() == ["x", *names]
    wi, bi, wh, bh = (arguments[name].asnumpy() for name in names)
    state, found = np.zeros((2, 5)), run(output, arguments)
    for time in range(3):
        state = np.tanh(DATA[:, time] @ wi.T + bi + state @ wh.T + bh)
        assert_allclose(found[:, time], state, atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "layers", "bidirectional"),
    [("lstm", 2, False), ("gru", 1, True), ("rnn_relu", 2, True)],
)
def test_fused_and_unfused_cells_agree_through_a_checkpoint(mode, layers, bidirectional, tmp_path):
    fused = rnn.FusedRNNCell(5, layers, mode, bidirectional, dropout=0.5)
    stack, output = fused.unfuse(), unrolled(fused)
    arguments = random_arguments(output)
    save = rnn.do_rnn_checkpoint(fused, tmp_path / "m", period=2)
    for epoch in 0, 1:
        save(epoch, output, arguments, {})
    assert [path.name for path in tmp_path.glob("*.params")] == ["m-0002.params"]
    loaded = rnn.load_rnn_checkpoint([stack], tmp_path / "m", 2)[1]
    assert_allclose(run(unrolled(stack), loaded), run(output, arguments), atol=1e-4)
    repacked = fused.pack_weights(stack.unpack_weights(loaded))
    assert_array_equal(repacked[f"{mode}_parameters"], arguments[f"{mode}_parameters"])


def test_a_module_initializes_the_forget_gates_of_a_fused_cell():
    cell = rnn.FusedRNNCell(5, forget_bias=2.0)
    module = mx.mod.Module(unrolled(cell), ["x"], None)
    module.bind([("x", DATA.shape)], for_training=False)
    module.init_params(mx.init.One())
    gates = cell.unpack_weights(module.get_params()[0])
    assert_array_equal(gates["lstm_l0_i2h_f_bias"], [2] * 5)
    assert_array_equal(gates["lstm_l0_i2h_o_weight"], np.ones((5, 4)))


@pytest.mark.parametrize(
    ("dense", "convolutional"),
    [
        (rnn.RNNCell, rnn.ConvRNNCell),
        (rnn.LSTMCell, rnn.ConvLSTMCell),
        (rnn.GRUCell, rnn.ConvGRUCell),
    ],
)
def test_a_convolutional_cell_on_one_pixel_is_the_dense_cell(dense, convolutional):
    output = unrolled(dense(2, prefix="c_"))
    arguments = random_arguments(output)
    single = {"h2h_kernel": (1, 1), "i2h_kernel": (1, 1), "i2h_pad": (0, 0)}
    cell = convolutional((2, 4, 1, 1), 2, activation="tanh", prefix="c_", **single)
    images = {n: a if a.ndim == 1 else a.reshape(*a.shape, 1, 1) for n, a in arguments.items()}
    assert_allclose(run(unrolled(cell), images)[..., 0, 0], run(output, arguments), atol=1e-5)


def test_a_convolutional_state_follows_the_stride():
    assert rnn.ConvLSTMCell((1, 3, 8, 6), 2, i2h_stride=(2, 2)).state_shape == [(0, 2, 4, 3)] * 2


def test_modifiers():
    plain = unrolled(rnn.GRUCell(4))
    arguments = random_arguments(plain)
    expected = run(plain, arguments)
    residual = unrolled(rnn.ResidualCell(rnn.GRUCell(4)))
    assert_allclose(run(residual, arguments), expected + DATA, atol=1e-5)
    zoneout = unrolled(rnn.ZoneoutCell(rnn.GRUCell(4), zoneout_outputs=0.5))
    assert_allclose(run(zoneout, arguments), expected, atol=1e-5)
    mx.random.seed(0)
    found = run(zoneout, arguments, training=True)
    previous = np.concatenate([np.zeros((2, 1, 4)), found[:, :-1]], 1)
    is_new = np.isclose(found, expected, atol=1e-5)
    assert (is_new | (found == previous)).all() and 0 < is_new.mean() < 1


def test_last_states_start_another_unroll():
    cell = rnn.BidirectionalCell(rnn.LSTMCell(2, "l_"), rnn.GRUCell(3, "r_"))
    outputs, states = cell.unroll(3, X)
    assert [step.name for step in outputs] == ["bi_t0", "bi_t1", "bi_t2"]
    assert unrolled(cell, begin_state=states).infer_shape(x=DATA.shape)[1] == [(2, 3, 5)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rnn.LSTMCell(2).unroll(3, [X]), "3 steps over 1 inputs"),
        (lambda: rnn.LSTMCell(2).unroll(1, X, [X]), "has 2 states, but begin_state has 1"),
        (lambda: rnn.LSTMCell(2).unroll(1, X, layout="NC"), "no time axis"),
        (lambda: rnn.LSTMCell(2).pack_weights({}), "needs the array 'lstm_i2h_i_weight'"),
        (lambda: rnn.FusedRNNCell(2)(X, []), "use unroll"),
        (lambda: rnn.FusedRNNCell(2).unpack_weights({"lstm_parameters": mx.nd.ones(9)}), "9 param"),
        (lambda: rnn.encode_sentences(["ab"], {"a": 0}), "lacks 'b'"),
        (lambda: rnn.BucketSentenceIter([[1, 2]], 4), "no length fills a batch"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(mx.MXNetError, match=message):
        mistake()


def test_words_never_share_a_number():
    encoded, vocabulary = rnn.encode_sentences(["ab", "ca"], invalid_label=1)
    assert (encoded, vocabulary) == ([[0, 2], [3, 0]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert rnn.encode_sentences(["abc"], {"a": 0}, unknown_token="?")[0] == [[0, 1, 1]]


def test_sentences_are_bucketed_and_labelled_with_the_next_word():
    sentences = [[1, 2], [3], [4, 5, 6], [7, 8, 9], [1] * 9]
    with pytest.warns(UserWarning, match="1 sentences are longer"):
        batches = rnn.BucketSentenceIter(sentences, 2, [3, 2], invalid_label=0, layout="TN")
    assert batches.default_bucket_key == 3 and batches.provide_data[0].shape == (3, 2)
    found = {
        batch.bucket_key: sorted(np.vstack([batch.data[0], batch.label[0]]).T.tolist())
        for batch in batches
    }
    assert found == {2: [[1, 2, 2, 0], [3, 0, 0, 0]], 3: [[4, 5, 6, 5, 6, 0], [7, 8, 9, 8, 9, 0]]}
