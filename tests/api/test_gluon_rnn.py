import json

import numpy as np
import pytest

import glassnet as mx
from glassnet.gluon import contrib, nn, rnn

X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype("float32")
PARTS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference(kind, block, sequence, stem=""):
    """The outputs of one cell over one sample's steps."""
    wi, wh, bi, bh = (getattr(block, stem + part).data().asnumpy() for part in PARTS)
    h, c, outputs = np.zeros(wh.shape[1]), 0, []
    for x in sequence:
        outer, inner = wi @ x + bi, wh @ h + bh
        if kind == "LSTM":
            i, f, g, o = np.split(outer + inner, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        elif kind == "GRU":
            r, z, _ = np.split(sigmoid(outer + inner), 3)
            h = z * h + (1 - z) * np.tanh(outer[-len(h) :] + r * inner[-len(h) :])
        else:
            h = np.tanh(outer + inner)
        outputs.append(h)
    return np.array(outputs)


def ready(block):
    block.initialize(mx.init.Normal(0.5))
    return block


def close(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found.asnumpy(), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_cells(kind, compiled):
    cell = ready(getattr(rnn, f"{kind}Cell")(4, h2h_bias_initializer="uniform"))
    cell.hybridize(compiled)
    outputs, states = cell.unroll(3, mx.nd.array(X), merge_outputs=True)
    expected = np.array([reference(kind, cell, sample) for sample in X])
    close(outputs, expected)
    close(states[0], expected[:, -1])
    close(cell(mx.nd.array(X[:, 0]), cell.begin_state(2))[0], expected[:, 0])


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_fused_layers(kind):
    layer = ready(getattr(rnn, kind)(2, 2, layout="NTC", bidirectional=True))
    outputs, states = layer(mx.nd.array(X), layer.begin_state(2))

    def both_ways(x, n):
        backwards = reference(kind, layer, x[::-1], f"r{n}_")[::-1]
        return np.hstack([reference(kind, layer, x, f"l{n}_"), backwards])

    expected = np.array([both_ways(both_ways(sample, 0), 1) for sample in X])
    close(outputs, expected)
    close(states[0][2], expected[:, -1, :2])
    layer.hybridize()
    close(layer(mx.nd.array(X)), expected)
    with pytest.raises(ValueError, match="needs states of shapes"):
        layer(mx.nd.array(X), layer.begin_state(5))


def test_valid_length_ends_each_sample_in_both_directions():
    cell = ready(rnn.BidirectionalCell(rnn.GRUCell(4), rnn.GRUCell(4)))
    outputs, states = cell.unroll(3, mx.nd.array(X), None, "NTC", True, mx.nd.array([2, 3]))
    left, right = (
        reference("GRU", cell.l_cell, X[0, :2]),
        reference("GRU", cell.r_cell, X[0, 1::-1]),
    )
    close(outputs[0], np.vstack([np.hstack([left, right[::-1]]), np.zeros(8)]))
    close(states[0][0], left[-1])
    close(states[1][0], right[-1])


def test_stacks_residuals_and_single_steps():
    lower, upper, stack = rnn.LSTMCell(4), rnn.RNNCell(4), rnn.SequentialRNNCell()
    for cell in (rnn.ResidualCell(lower), rnn.DropoutCell(0.5), rnn.ZoneoutCell(upper, 0.5, 0.5)):
        stack.add(cell)
    outputs, states = ready(stack).unroll(3, mx.nd.array(X.swapaxes(0, 1)), layout="TNC")
    expected = np.array([reference("RNN", upper, x + reference("LSTM", lower, x)) for x in X])
    assert len(outputs) == len(states) == 3
    close(outputs[2], expected[:, 2])
    close(stack(mx.nd.array(X[:, 0]), stack.begin_state(2))[0], expected[:, 0])
    close(stack.unroll(1, mx.nd.array(X[:, :1]), merge_outputs=True)[0], expected[:, :1])


@pytest.mark.parametrize("drop_states", [0, 0.5])
def test_variational_dropout_keeps_its_mask_when_hybridized(drop_states):
    cell = ready(contrib.rnn.VariationalDropoutCell(rnn.RNNCell(64), 0, drop_states, 0.5))
    cell.hybridize()
    with mx.autograd.train_mode():
        dropped = cell.unroll(3, mx.nd.array(X), merge_outputs=True)[0].asnumpy() == 0
    assert 0.2 < dropped.mean() < 0.8 and (dropped == dropped[:, :1]).all()


def test_unrolled_names_are_unique():
    stack = rnn.SequentialRNNCell()
    for cell in (
        rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(2)),
        rnn.BidirectionalCell(rnn.RNNCell(2, nn.LeakyReLU(0.1)), contrib.rnn.LSTMPCell(3, 2)),
        rnn.ZoneoutCell(rnn.ResidualCell(rnn.GRUCell(4)), 0.1, 0.1),
        rnn.DropoutCell(0.5),
        contrib.rnn.VariationalDropoutCell(rnn.LSTMCell(5), 0.1, 0.1, 0.1),
    ):
        stack.add(cell)
    data = mx.sym.var("data")
    thrice = mx.sym.add_n(*(stack.unroll(3, data, merge_outputs=True)[0] for _ in range(3)))
    unique_names(thrice)
    assert mx.sym.load_json(thrice.tojson()).infer_shape(data=X.shape)[1] == [(2, 3, 5)]


def unique_names(symbol):
    names = [node["name"] for node in json.loads(symbol.tojson())["nodes"]]
    assert len(names) == len(set(names))
    return names


def test_each_graph_starts_with_mxnets_names():
    class Twice(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = rnn.GRUCell(4, prefix="gru_")

        def hybrid_forward(self, F, x):
            for _ in range(2):
                start = self.cell.begin_state(2, F.zeros)
                x, _ = self.cell.unroll(3, x, start, merge_outputs=True)
            return x

    block = Twice()
    block.initialize()
    expected = block(mx.nd.array(X))
    for _ in range(2):
        block.hybridize()
        np.testing.assert_allclose(block(mx.nd.array(X)), expected, atol=1e-6)
        names = unique_names(block._cached_graph[1])
        assert {"gru_t0_i2h", "gru_t0_i2h_1"} <= set(names)


def test_wrong_length_is_refused():
    with pytest.raises(ValueError, match="cannot unroll 5 steps over 3"):
        ready(rnn.RNNCell(4)).unroll(5, mx.nd.array(X))


@pytest.mark.parametrize("block", [rnn.GRUCell(4), rnn.GRU(4)])
def test_states_can_start_at_random(block):
    (state,) = block.begin_state(2, func=mx.nd.random.uniform, low=5, high=6)
    assert state.shape[-2:] == (2, 4) and (abs(state.asnumpy() - 5.5) <= 0.5).all()


def test_fused_layer_stops_at_each_length():
    layer = ready(rnn.GRU(2, layout="NTC", use_sequence_length=True))
    _, (state,) = layer(mx.nd.array(X), layer.begin_state(2), mx.nd.array([2, 3]))
    close(state[0, 0], reference("GRU", layer, X[0, :2], "l0_")[-1])


@pytest.mark.parametrize("kind", [mx.gluon.rnn.RNN, mx.gluon.rnn.GRU, mx.gluon.rnn.LSTM])
def test_an_unfused_layer_computes_the_same(kind):
    layer, data = kind(3, num_layers=2, bidirectional=True), mx.nd.random.normal(shape=(2, 1, 4))
    layer.initialize(mx.init.Uniform(1))
    expected = layer(data).asnumpy()
    found, _ = layer._unfuse().unroll(2, data, layout="TNC", merge_outputs=True)
    np.testing.assert_allclose(found.asnumpy(), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("lengths", [[], [mx.nd.array([1, 3])]], ids=len)
def test_a_cell_as_a_loop_is_the_unrolled_cell(hybridized, lengths):
    class Loop(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, data, states, lengths=None):
            unroll = mx.gluon.contrib.rnn.rnn_cell.dynamic_unroll
            return unroll(self.cell, data, states, layout="NTC", valid_length=lengths)

    net, data = Loop(), mx.nd.random.normal(shape=(2, 3, 4))
    net.cell = cell = mx.gluon.rnn.LSTMCell(2, input_size=4)
    net.initialize(mx.init.Uniform(1))
    first = cell.begin_state(2)
    expected, last = cell.unroll(3, data, first, "NTC", True, *lengths)
    net.hybridize(hybridized)
    found, states = net(data, first, *lengths)
    for ours, theirs in zip([found, *states], [expected, *last], strict=True):
        np.testing.assert_allclose(ours.asnumpy(), theirs.asnumpy(), 1e-5, 1e-6)
