import numpy as np
import pytest

import glassnet as mx
from glassnet import sym
from glassnet.graph.network.shape_inference import ShapeSolver


def classifier():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), stride=(2, 2), num_filter=4, name="conv")
    net = sym.FullyConnected(sym.BatchNorm(net, name="bn"), num_hidden=5, name="fc")
    return sym.SoftmaxOutput(net, name="softmax")


def test_shapes_follow_from_the_data():
    arguments = [(2, 3, 9, 9), (4, 3, 3, 3), (4,), (4,), (4,), (5, 64), (5,), (2,)]
    expected = (arguments, [(2, 5)], [(4,), (4,)])
    assert classifier().infer_shape(data=(2, 3, 9, 9)) == expected
    assert classifier().infer_shape([np.int64(2), 3, 9, 9], None) == expected


def test_shapes_flow_backwards():
    total = sym.relu(sym.var("a")) + sym.var("b")
    assert total.infer_shape(b=(2, 3))[0] == [(2, 3), (2, 3)]


def test_a_zero_state_follows_the_batch():
    state = sym.FullyConnected(sym.zeros((0, 4)), num_hidden=3, name="h2h")
    step = sym.FullyConnected(sym.var("data"), num_hidden=3, name="i2h") + state
    assert step.get_internals()["h2h_output"].infer_shape_partial()[1] == [(0, 3)]
    assert step.get_internals().infer_shape(data=(7, 2))[1][4] == (7, 4)


def test_partial_shapes_keep_what_is_known():
    arguments, outputs, _ = classifier().infer_shape_partial(data=(0, 3, 9, 9))
    assert arguments[:2] == [(0, 3, 9, 9), (4, 3, 3, 3)] and outputs == [(0, 5)]
    assert sym.relu(sym.var("x")).infer_shape_partial() == ([()], [()], [])


def test_an_incomplete_answer_warns_of_the_input_at_the_callers_line():
    with pytest.warns(UserWarning, match="shape of data$") as caught:
        assert classifier().infer_shape() == (None, None, None)
    assert caught[0].filename == __file__


def test_a_given_shape_overrides_a_declared_one():
    net = sym.relu(sym.var("x", shape=(1, 2)))
    assert (net.infer_shape()[1], net.infer_shape(x=(3,))[1]) == ([(1, 2)], [(3,)])


def test_a_conflict_names_the_node_its_line_and_the_shapes():
    with pytest.raises(mx.MXNetError) as caught:
        classifier().infer_shape(data=(2, 3, 9, 9), conv_weight=(4, 8, 3, 3))
    message = str(caught.value)
    assert message.startswith("conv (Convolution, test_inference.py:10)")
    assert "(2, 3, 9, 9)" in message and "(4, 8, 3, 3)" in message


@pytest.mark.parametrize(
    "given, complaint",
    [
        ({"dta": (1, 3, 9, 9)}, "did you mean 'data'"),
        ({"data": (1.5, 3)}, "tuple of integers"),
        ({"data": 3}, "tuple of integers"),
        ({"data": (-2, 3, 9, 9)}, "negative"),
    ],
)
def test_wrong_shape_arguments(given, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        classifier().infer_shape(**given)


def test_batchnorm_keeps_float32_parameters_under_float16():
    half, single = np.float16, np.float32
    assert classifier().infer_type(data="float16") == (
        [half, half, half, single, single, half, half, half], [half], [single, single],
    )  # fmt: skip


def test_dtypes_flow_backwards_but_not_through_a_cast():
    net = sym.cast(sym.var("a"), dtype="float64") + sym.var("b")
    assert net.infer_type_partial() == ([None, np.float64], [np.float64], [])
    with pytest.warns(UserWarning, match="dtype of a$"):
        assert net.infer_type() == (None, None, None)
    assert net.infer_type(np.int32)[0] == [np.int32, np.float64]


def test_a_dtype_conflict_names_the_node():
    net = sym.elemwise_add(sym.var("a", dtype="int32"), sym.var("b"), name="sum")
    with pytest.raises(mx.MXNetError, match=r"sum .*int32.*float16"):
        net.infer_type(b="float16")


def test_the_solver_agrees_with_inference_at_shapes_that_it_did_not_trace():
    net = classifier()
    solver, names = ShapeSolver(net._network()), net.list_arguments() + net.list_auxiliary_states()
    for shape in [(2, 3, 9, 9), (1, 3, 12, 7), (5, 1, 3, 3), (2, 3, 9, 9)]:
        arguments, _, states = net.infer_shape(data=shape)
        assert solver.solve({"data": shape}) == dict(zip(names, arguments + states))


@pytest.mark.parametrize("weight", [(1, 1, 1, 1), (3, 2, 1, 1)])
def test_a_state_cannot_change_its_shape(weight):
    rates = {"lr": 0.1, "epsilon": 0.01, "rescale_grad": 1, "clip_gradient": -1}
    history = mx.nd.ones((weight[0], 1))
    with pytest.raises(mx.MXNetError, match=r"a state of \(\d, 1\) would become \(\d, 1, \d, 1\)"):
        mx.nd._internal._group_adagrad_step(
            mx.nd.ones(weight), mx.nd.ones(weight), history, **rates
        )
    assert (history.asnumpy() == 1).all()
