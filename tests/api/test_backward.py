import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.runtime.plans.executable import Executable

X = np.arange(6, dtype="float32").reshape(2, 3) / 4
W = np.array([[1, -2, 3], [0.5, 0, -1]], "float32")


def linear(**options):
    net = sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    executor = sym.square(net, name="square").simple_bind(mx.cpu(), data=X.shape, **options)
    executor.copy_params_from({"data": X, "fc_weight": W})
    return executor


def gradient(executor, name="fc_weight"):
    return executor.grad_dict[name].asnumpy()


def weight_gradient(x, head=1):
    return (2 * (x @ W.T) * head).T @ x


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize("form", [lambda h: h, lambda h: [h], lambda h: {"square_output": h}])
def test_head_gradients(form, is_train):
    executor, head = linear(), np.array([[1, 2], [3, 4]])
    executor.forward(is_train)
    executor.backward(form(nd.array(head, dtype="float64")))
    assert_allclose(gradient(executor), weight_gradient(X, head))
    executor.backward()
    assert_allclose(gradient(executor), weight_gradient(X))


def test_each_argument_has_its_own_request():
    executor = linear(grad_req={"fc_weight": "add", "data": "null"})
    executor.forward(True)
    executor.backward()
    executor.backward()
    assert executor.grad_dict["data"] is None
    assert_allclose(gradient(executor), 2 * weight_gradient(X))


def test_a_given_array_without_a_request_is_left_alone():
    kept, written = nd.ones(3), nd.ones(3)
    arrays = {"a": nd.array([1, 2, 3]), "b": nd.array([4, 5, 6])}
    net = sym.var("a") * sym.var("b")
    executor = net.bind(mx.cpu(), arrays, [kept, written], grad_req=["null", "write"])
    executor.forward(True)
    executor.backward()
    assert (kept.asnumpy().tolist(), written.asnumpy().tolist()) == ([1, 1, 1], [1, 2, 3])


def test_backward_belongs_to_the_latest_forward():
    executor = linear()
    executor.forward(True)
    executor.forward(False, data=X + 1)
    executor.outputs[0][:] = 7
    executor.backward()
    assert_allclose(gradient(executor), weight_gradient(X + 1))
    assert (executor.outputs[0].asnumpy() == 7).all()


def test_repeating_a_forward_pass_draws_the_same_numbers():
    executor = sym.Dropout(sym.var("x"), mode="always").simple_bind(mx.cpu(), x=(200,))
    output = executor.forward(False, x=nd.ones(200))[0].asnumpy()
    executor.backward()
    assert set(output) == {0, 2}
    assert_array_equal(gradient(executor, "x"), output)


@pytest.mark.parametrize("forward, backward", [(True, True), (True, False), (False, True)])
def test_moving_statistics_change_only_in_a_backward_pass_of_training(forward, backward):
    executor = sym.BatchNorm(sym.var("x"), eps=0, name="bn").simple_bind(mx.cpu(), x=X.shape)
    executor.aux_dict["bn_moving_var"][:] = 4
    executor.forward(forward, x=X)
    assert not executor.aux_dict["bn_moving_mean"].asnumpy().any()
    executor.backward(is_train=backward)
    training = forward and backward
    assert_allclose(executor.aux_arrays[0].asnumpy(), 0.1 * X.mean(0) * training, rtol=1e-5)
    assert_allclose(gradient(executor, "x"), 0 if training else 0.5, atol=1e-3)


def test_only_the_heads_of_losses_may_be_left_out():
    x = sym.var("x")
    executor = sym.Group([x * 2, sym.MakeLoss(x * 3)]).simple_bind(mx.cpu(), x=(1,))
    executor.forward(True)
    executor.backward([nd.array([10])])
    assert gradient(executor, "x") == 23
    executor = sym.Group([x * 2, x * 3]).simple_bind(mx.cpu(), x=(1,))
    executor.forward(True)
    with pytest.raises(mx.MXNetError, match="1 head gradients are given for 2 outputs"):
        executor.backward([nd.array([10])])


def test_a_missing_label_fails_backward_but_not_forward(traces):
    executor = sym.SoftmaxOutput(sym.var("x"), name="softmax").bind(
        mx.cpu(), {"x": nd.zeros((2, 4))}, {"x": nd.zeros((2, 4))}
    )
    assert_allclose(executor.forward(True)[0].asnumpy(), 0.25)
    with pytest.raises(mx.MXNetError, match="label"):
        executor.backward()
    traces.clear()
    assert executor.forward(True)[0].shape == (2, 4)
    assert not traces


def test_binding_with_gradients_compiles_nothing(monkeypatch):
    monkeypatch.setattr(Executable, "__init__", lambda *a, **k: pytest.fail("compiled"))
    assert linear().outputs[0].shape == (2, 2)


def test_reshaping_traces_nothing_and_spares_the_original(traces):
    executor = linear()
    executor.forward(True)
    executor.reshape(allow_up_sizing=True, data=(3, 3))
    traces.clear()
    for rows in (5, 4):
        x = np.linspace(-1, 1, rows * 3, dtype="float32").reshape(rows, 3)
        other = executor.reshape(allow_up_sizing=True, data=x.shape)
        other.forward(True, data=x)
        other.backward()
        assert_allclose(gradient(other), weight_gradient(x), rtol=1e-5)
        assert other.grad_dict["data"].shape == x.shape
    executor.backward()
    assert_allclose(gradient(executor), weight_gradient(X))
    assert not traces


@pytest.mark.parametrize("is_train, installed_late", [(True, False), (False, False), (True, True)])
def test_monitors_hear_of_each_gradient_once(is_train, installed_late):
    executor, heard = linear(), []
    if installed_late:
        executor.forward(is_train)
    executor.set_monitor_callback(lambda name, array: heard.append((name, array.asnumpy())))
    if not installed_late:
        executor.forward(is_train)
    executor.backward()
    forward = [] if installed_late else ["fc_output", "square_output"]
    backward = ["square_backward_output", "fc_backward_output0", "fc_backward_output1"]
    assert sorted(name for name, _ in heard) == sorted(forward + backward)
    assert_allclose(dict(heard)["fc_backward_output1"], weight_gradient(X))


@pytest.mark.parametrize(
    "heads, complaint",
    [
        (nd.ones(3), r"head gradient 0 has shape \(2, 2\)"),
        ([nd.ones((2, 2))] * 2, "2 head gradients are given for 1 outputs"),
        ({"square": nd.ones((2, 2))}, "did you mean 'square_output'"),
        (1.0, "must be given an array"),
    ],
)
def test_wrong_heads(heads, complaint):
    executor = linear()
    executor.forward(True)
    with pytest.raises(mx.MXNetError, match=complaint):
        executor.backward(heads)


@pytest.mark.parametrize("unread", [sym.shape_array, sym.BlockGrad, sym.contrib.index_array])
def test_a_head_gradient_that_is_never_read_may_have_any_shape(unread):
    data = sym.var("data")
    executor = sym.Group([unread(data), 3 * data]).simple_bind(mx.cpu(), data=(2, 2))
    executor.forward(True)
    executor.backward([nd.ones(7), nd.full((2, 2), 2)])
    assert_array_equal(gradient(executor, "data"), np.full((2, 2), 6))


def test_an_executor_runs_the_forward_pass_that_backward_lacks():
    gradient = mx.nd.zeros(1)
    mx.sym.square(mx.sym.var("x")).bind(mx.cpu(), [mx.nd.array([3])], [gradient]).backward()
    assert gradient.asscalar() == 6


def test_a_module_has_no_batch_to_go_back_through_before_forward():
    module = mx.mod.Module(mx.sym.var("data") * mx.sym.var("w"), label_names=None)
    module.bind([("data", (1,))])
    module.init_params(mx.init.Zero(), {"w": mx.nd.ones(1)})
    with pytest.raises(mx.MXNetError, match="needs a forward pass"):
        module.backward()
