import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym

W = np.arange(6, dtype="float32").reshape(2, 3)


def rows(count):
    return np.arange(3 * count, dtype="float32").reshape(count, 3)


def dense():
    return sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc")


def bound(net=None, **options):
    executor = (dense() if net is None else net).simple_bind(mx.cpu(), data=(4, 3), **options)
    executor.copy_params_from({"fc_weight": nd.array(W)})
    return executor


def test_outputs_exist_from_bind_on_and_are_overwritten():
    executor = bound()
    (output,) = executor.outputs
    assert_array_equal(output, np.zeros((4, 2)))
    assert executor.forward(data=rows(4))[0] is output is executor.output_dict["fc_output"]
    assert_array_equal(output, rows(4) @ W.T)


def test_bound_arrays_are_read_in_place_and_never_replaced():
    data, weight = nd.array(rows(1)), nd.array(W)
    executor = dense().bind("cpu", [data, weight])
    executor.forward()
    weight[0] = 0
    executor.arg_dict["data"] = nd.zeros((1, 3))
    assert_array_equal(executor.forward()[0], [[0, 14]])
    assert executor.arg_arrays[0] is data


def test_simple_bind_infers_dtypes_and_allocates_what_is_requested():
    net = sym.BatchNorm(dense(), name="bn")
    executor = bound(net, type_dict={"data": "float16"}, grad_req={"fc_weight": "add"})
    dtypes = [array.dtype for array in executor.arg_arrays + executor.aux_arrays]
    assert dtypes == [np.float16] * 2 + [np.float32] * 4
    assert list(executor.aux_dict) == ["bn_moving_mean", "bn_moving_var"]
    assert [array is not None for array in executor.grad_arrays] == [False, True, False, False]
    assert_array_equal(executor.grad_dict["fc_weight"].asnumpy(), 0 * W.astype("f2"), strict=True)


def test_given_gradient_arrays_are_kept():
    gradient = nd.ones((2, 3))
    executor = dense().bind(mx.cpu(), [nd.ones((1, 3)), nd.array(W)], {"fc_weight": gradient})
    assert executor.grad_dict["fc_weight"] is gradient and executor.grad_dict["data"] is None


def test_inference_needs_no_label():
    net = sym.LinearRegressionOutput(dense(), sym.flatten(sym.var("label")))
    (output,) = net.eval(data=nd.array(rows(2)), fc_weight=nd.array(W))
    assert_array_equal(output, rows(2) @ W.T)


def test_a_training_forward_uses_the_batchs_statistics():
    executor = sym.BatchNorm(sym.var("data"), eps=0, name="bn").simple_bind("cpu", data=(2, 3))
    executor.aux_dict["bn_moving_var"][:] = 4
    assert_allclose(executor.forward(data=rows(2))[0], rows(2) / 2, rtol=1e-6)
    assert_allclose(executor.forward(is_train=True)[0], [[-1] * 3, [1] * 3], rtol=1e-6)


def test_reshape_shares_the_weights_and_leaves_the_old_executor_working():
    old = bound(sym.LinearRegressionOutput(dense(), name="loss"))
    new = old.reshape(allow_up_sizing=True, data=(9, 3))
    assert new.arg_dict["fc_weight"] is old.arg_dict["fc_weight"]
    assert new.grad_dict["fc_weight"] is old.grad_dict["fc_weight"]
    assert (new.grad_dict["data"].shape, new.arg_dict["loss_label"].shape) == ((9, 3), (9, 2))
    assert_array_equal(new.forward(data=rows(9))[0], rows(9) @ W.T)
    assert_array_equal(old.forward(data=rows(4))[0], rows(4) @ W.T)
    assert_array_equal(old.reshape(data=(2, 3)).arg_dict["data"], rows(2))


def test_reshape_asks_before_it_grows_or_changes_what_was_not_named():
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        bound().reshape(data=(5, 3))
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        bound().reshape(data=(4, 2))
    assert bound().reshape(partial_shaping=True, data=(4, 2)).arg_dict["fc_weight"].shape == (2, 2)
    with pytest.raises(mx.MXNetError, match=r"b would change.*partial_shaping"):
        (sym.var("a") + sym.var("b")).simple_bind("cpu", a=(3,)).reshape(a=(2,))


def test_reshaping_and_binding_the_same_weights_again_trace_nothing(traces):
    net, weight = dense(), nd.array(W)
    executor = net.bind("cpu", [nd.array(rows(4)), weight])
    assert traces
    traces.clear()
    for count in (1, 7, 2):
        reshaped = executor.reshape(allow_up_sizing=True, data=(count, 3))
        assert_array_equal(reshaped.forward(data=rows(count))[0], rows(count) @ W.T)
        assert_array_equal(net.eval(data=nd.array(rows(count)), fc_weight=weight), reshaped.outputs)
    assert not traces


def test_simple_bind_shares_what_it_is_told_to():
    buffers = {}
    first = bound(shared_buffer=buffers)
    second = dense().simple_bind(
        "cpu", shared_arg_names=["fc_weight"], shared_exec=first, shared_buffer=buffers, data=(2, 3)
    )
    first.arg_dict["data"][:] = rows(4)
    assert_array_equal(second.forward()[0], rows(2) @ W.T)
    assert second.grad_dict["fc_weight"] is first.grad_dict["fc_weight"]


def test_a_failed_copy_changes_nothing():
    executor = bound()
    with pytest.raises(mx.MXNetError, match=r"data has shape \(4, 3\)"):
        executor.copy_params_from({"fc_weight": nd.zeros((2, 3)), "data": nd.zeros((1, 3))})
    executor.copy_params_from({"other": nd.zeros(1)}, allow_extra_params=True)
    assert_array_equal(executor.arg_dict["fc_weight"], W)


@pytest.mark.parametrize(
    "call, complaint",
    [
        (lambda: dense().bind("cpu", {"data": nd.ones((1, 3))}), "no array is given for fc_weight"),
        (lambda: dense().bind("cpu", [nd.ones((1, 3))]), "needs data, fc_weight"),
        (lambda: dense().bind("cpu", [rows(1), W.tolist()]), "must be an NDArray"),
        (lambda: dense().bind("cpu", [nd.ones((1, 4)), nd.array(W)]), r"fc \(FullyConnected"),
        (lambda: dense().bind("cpu(1)", [nd.ones((1, 3)), nd.array(W)]), r"data is on cpu\(0\)"),
        (lambda: dense().simple_bind("gpu:1", data=(1, 3)), r"gpu\(1\) is not available"),
        (lambda: dense().simple_bind("cpu"), "shape of data$"),
        (lambda: dense().simple_bind("cpu", dta=(1, 3)), "did you mean 'data'"),
        (lambda: dense().simple_bind("cpu", data=(2**40, 2**20)), "data, .*cannot allocate"),
        (lambda: bound(grad_req="wirte"), "grad_req"),
        (lambda: bound(stype_dict={"data": "coo"}), "data: stype is"),
        (lambda: bound().forward(dta=rows(4)), "did you mean 'data'"),
        (lambda: bound().forward(data=rows(3)), r"is given one of shape \(3, 3\)"),
        (lambda: bound().copy_params_from({"other": nd.ones(1)}), "no argument 'other'"),
    ],
)
def test_wrong_calls(call, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        call()


def test_a_label_that_a_cut_graph_lacks_only_warns():
    with pytest.warns(UserWarning, match="softmax_label"):
        assert bound(softmax_label=(4,)).outputs[0].shape == (4, 2)


def test_outputs_that_reshape_shrinks_stay_in_their_memory():
    whole = (2 * sym.var("data")).bind(mx.cpu(), [nd.array(rows(4))])
    part, larger = whole.reshape(data=(2, 3)), whole.reshape(allow_up_sizing=True, data=(5, 3))
    part.forward()
    larger.forward(data=nd.ones((5, 3)))
    assert_array_equal(whole.outputs[0].asnumpy()[:2], 2 * rows(2))
    assert_array_equal(whole.forward()[0].asnumpy(), 2 * rows(4))
