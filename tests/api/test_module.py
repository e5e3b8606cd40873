from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.io import DataBatch, DataDesc

W = np.arange(6, dtype="float32").reshape(2, 3)


def rows(count):
    return np.arange(3 * count, dtype="float32").reshape(count, 3)


def regression():
    dense = sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    return sym.LinearRegressionOutput(dense, name="softmax")


def ready(label_shapes=None, **options):
    module = mx.mod.Module(regression(), **options)
    module.bind([("data", (4, 3))], label_shapes, for_training=False)
    module.set_params({"fc_weight": nd.array(W)}, {})
    return module


def answers(module, count, weight=W):
    module.forward(namedtuple("Batch", "data")([nd.array(rows(count))]))
    assert_array_equal(module.get_outputs()[0], rows(count) @ weight.T)


@pytest.mark.parametrize("context", ["cpu", ["cpu(0)", mx.cpu(1)], [mx.cpu(), mx.cpu()]])
@pytest.mark.parametrize(
    "labels", [{}, {"label_names": None}, {"label_shapes": [("softmax_label", (4, 2))]}]
)
def test_batches_of_any_size_need_no_label(context, labels):
    module = ready(context=context, **labels)
    for count in (4, 7, 2, 2, 9):
        answers(module, count)
        assert module._exec_group.batch_size == count
        assert module.data_shapes == [("data", (count, 3))]
        assert module.output_shapes == [("softmax_output", (count, 2))]
    assert list(module.get_params()[0]) == ["fc_weight"]


def test_labels_are_bound_when_given():
    module = ready([("softmax_label", (4, 2))])
    module.forward(DataBatch([nd.array(rows(5))], [nd.ones((5, 2))]))
    assert_array_equal(module._exec_group.execs[0].arg_dict["softmax_label"], np.ones((5, 2)))
    assert module.label_shapes == [("softmax_label", (5, 2))]


def test_new_shapes_and_rebinding_trace_nothing(traces):
    module = ready()
    module.bind([("data", (2, 3))], for_training=False, force_rebind=True)
    traces.clear()
    for count in (1, 8, 3):
        answers(module, count)
        module.reshape([("data", (count + 1, 3))])
        module.bind([("data", (count + 2, 3))], for_training=False, force_rebind=True)
        answers(module, count + 2)
    assert not traces


def test_a_batch_that_does_not_fit_leaves_the_module_usable():
    module = ready()
    with pytest.raises(mx.MXNetError, match=r"fc \(FullyConnected"):
        module.forward(DataBatch([nd.ones((4, 5))]))
    assert module.data_shapes == [("data", (4, 3))]
    answers(module, 4)


def test_parameters_are_copied_in_and_out_but_bound_ones_count():
    module, given = ready(), nd.array(W)
    module.set_params({"fc_weight": given, "unused": given}, None)
    given[:] = module.get_params()[0]["fc_weight"][:] = 0
    answers(module, 4)
    module._exec_group.execs[0].arg_dict["fc_weight"][:] *= 2
    answers(module, 5, 2 * W)


def test_missing_parameters():
    module = mx.mod.Module(sym.BatchNorm(regression(), name="bn"), label_names=None)
    module.bind([("data", (4, 3))])
    with pytest.raises(mx.MXNetError, match="bn_gamma, bn_beta, bn_moving_mean"):
        module.set_params({"fc_weight": nd.array(W)}, {})
    with pytest.raises(mx.MXNetError, match="no parameters yet"):
        answers(module, 4)
    module.set_params({"bn_beta": nd.ones(2)}, {}, allow_missing=True)
    module.set_params({"bn_gamma": nd.ones(2)}, {}, allow_missing=True)
    assert [a.asnumpy().sum() for a in module.get_params()[0].values()] == [0, 2, 2]


@pytest.mark.parametrize("has_buckets", [False, True])
def test_a_partial_set_of_parameters_may_not_misspell_one(has_buckets):
    module = mx.mod.Module(regression(), label_names=None)
    if has_buckets:
        module = mx.mod.BucketingModule(lambda key: (regression(), ["data"], None), 4)
    module.bind([("data", (4, 3))])
    module.set_params({"fc_weight": nd.array(W), "unused": nd.ones(1)}, {})
    with pytest.raises(ValueError, match=r"'fc_weigth' \(did you mean 'fc_weight'"):
        module.set_params({"fc_weight": nd.array(2 * W), "fc_weigth": nd.ones(1)}, {}, True)
    assert (module.get_params()[0]["fc_weight"].asnumpy() == W).all()
    with pytest.raises(ValueError, match="'head'; allow_extra"):
        module.set_params({}, {"head": nd.ones(1)}, allow_missing=True)
    module.set_params({"fc_weight": nd.array(2 * W), "head": nd.ones(1)}, {}, True, True, True)
    assert (module.get_params()[0]["fc_weight"].asnumpy() == 2 * W).all()


def test_parameters_are_zero_until_they_are_set():
    module = mx.mod.Module(regression())
    module.bind([("data", (4, 27))])
    assert not module._exec_group.execs[0].arg_dict["fc_weight"].asnumpy().any()


def test_init_params_follows_values_then_attributes_then_the_initializer():
    bias = sym.var("b", init=mx.init.Constant(3))
    net = sym.BatchNorm(sym.FullyConnected(sym.var("data"), None, bias, 1, name="fc"), name="bn")
    module = mx.mod.Module(net, context=["cpu:0", "cpu:1"])
    module.bind([("data", (2, 1))])
    module.init_params(mx.init.Constant(5), {"bn_beta": nd.array([7])}, allow_missing=True)
    with pytest.warns(UserWarning, match="force_init"):
        module.init_params()
    for executor in module._exec_group.execs:
        arrays = executor.arg_arrays[1:] + executor.aux_arrays
        assert [array.asscalar() for array in arrays] == [5, 3, 1, 7, 0, 1]


@pytest.mark.parametrize(
    "options, with_gradient",
    [
        ({}, ["fc_weight"]),
        ({"inputs_need_grad": True}, ["data", "fc_weight"]),
        ({"grad_req": {"fc_weight": "null"}}, []),
        ({"for_training": False}, []),
    ],
)
def test_gradient_arrays(options, with_gradient):
    module = mx.mod.Module(regression())
    module.bind([("data", (4, 3))], [("softmax_label", (4, 2))], **options)
    gradients = module._exec_group.execs[0].grad_dict
    assert [name for name in gradients if gradients[name] is not None] == with_gradient


@pytest.mark.parametrize(
    "workload, count, sizes",
    [
        ([1, 1], 7, [4, 3]),
        ([1, 1, 1], 7, [2, 2, 3]),
        ([1, 3], 10, [2, 8]),
        ([1] * 4, 6, [2, 2, 1, 1]),
    ],
)
def test_contexts_divide_the_batch(workload, count, sizes):
    contexts = [mx.cpu(index) for index in range(len(workload))]
    module = ready(context=contexts, work_load_list=workload)
    answers(module, count)
    (parts,) = module.get_outputs(merge_multi_context=False)
    assert [(len(part), part.context) for part in parts] == list(zip(sizes, contexts))


def test_the_layout_says_which_axis_is_divided():
    with mx.AttrScope(__layout__="TN"):
        net = sym.var("data") * 2
    module = mx.mod.Module(net, context="cpu(0), cpu(1)")
    module.bind([DataDesc("data", (2, 3), "int32", "TN")])
    module.init_params()
    assert_array_equal(module.predict(rows(2)).asnumpy(), 2 * rows(2).astype("i4"), strict=True)
    assert module._exec_group.slices == [slice(0, 2), slice(2, 3)]


def test_contexts_are_given_at_bind_or_changed_later():
    module = mx.mod.Module(regression(), context="gpu(1)")
    with pytest.raises(mx.MXNetError, match=r"gpu\(1\) is not available"):
        module.bind([("data", (4, 3))])
    module.bind([("data", (4, 3))], context=" CPU:1 ")
    module.set_params({"fc_weight": nd.array(W)}, {})
    for context, first in [(["cpu:2", "cpu:3"], mx.cpu(2)), (mx.cpu(), mx.cpu())]:
        module.set_context(context)
        with pytest.raises(mx.MXNetError, match="not available"):
            module.set_context("cuda:0")
        answers(module, 5)
        assert module.get_outputs()[0].context == first


def test_states_follow_the_batch_and_survive_a_move():
    module = mx.mod.Module(sym.var("data") + sym.var("state"), state_names=["state"])
    module.bind([("data", (2, 3))])
    module.init_params()
    module.reshape([("data", (5, 3))])
    module.set_states([nd.array(rows(5))])
    module.set_context(["cpu:0", "cpu:1"])
    assert_array_equal(module.predict(rows(5)), 2 * rows(5))
    module.set_states(module.get_outputs(merge_multi_context=False))
    assert_array_equal(module.get_states()[0], 2 * rows(5))
    module.set_states(value=1)
    assert_array_equal(module.predict(rows(5)), rows(5) + 1)


def test_a_shared_module_shares_its_parameter_arrays():
    first, second = ready(), mx.mod.Module(regression())
    second.bind([("data", (1, 3))], shared_module=first)
    first.set_params({"fc_weight": nd.array(3 * W)}, {})
    answers(second, 2, 3 * W)


def test_predict_drops_the_padding():
    module, batches = ready(), mx.io.NDArrayIter(rows(7), batch_size=3)
    expected = rows(7) @ W.T
    assert_array_equal(module.predict(batches), expected)
    assert_array_equal(module.predict(batches, 2, always_output_list=True), [expected[:6]])
    assert [len(out) for (out,) in module.predict(batches, merge_batches=False)] == [3, 3, 1]
    steps = list(module.iter_predict(batches))
    assert [(number, batch.pad) for _, number, batch in steps] == [(0, 0), (1, 0), (2, 2)]
    assert_array_equal(steps[0][0][0], expected[:3])


def test_checkpoints(tmp_path):
    prefix = tmp_path / "model"
    ready().save_checkpoint(prefix, 3)
    assert list(nd.load(tmp_path / "model-0003.params")) == ["arg:fc_weight"]
    symbol, arguments, states = mx.model.load_checkpoint(prefix, 3)
    assert (symbol.name, list(arguments), states) == ("softmax", ["fc_weight"], {})
    loaded = mx.mod.Module.load(prefix, 3, context=["cpu", "cpu"])
    loaded.bind([("data", (2, 3))])
    answers(loaded, 6)

    ready().save_params(tmp_path / "only.params")
    loaded.init_params(force_init=True)
    loaded.load_params(tmp_path / "only.params")
    answers(loaded, 6)


def test_a_checkpoint_that_lacks_a_parameter_is_named(tmp_path):
    mx.model.save_checkpoint(tmp_path / "model", 0, regression(), {"other": nd.ones(1)}, {})
    with pytest.raises(mx.MXNetError, match=r"model-0000.params: .*no value for fc_weight"):
        mx.mod.Module.load(tmp_path / "model", 0).bind([("data", (2, 3))])


@pytest.mark.parametrize(
    "call, complaint",
    [
        (lambda: mx.mod.Module(regression(), ["dta"]), "did you mean 'data'"),
        (lambda: mx.mod.Module(regression(), work_load_list=[1, 1]), "work_load_list"),
        (lambda: mx.mod.Module(regression()).bind([("x", (1, 3))]), "data_names has data"),
        (lambda: mx.mod.Module(regression()).bind((1, 3)), "pair"),
        (lambda: mx.mod.Module(regression()).get_outputs(), "call bind first"),
        (lambda: ready().set_params({"fc_weight": nd.ones(2)}, {}), r"fc_weight has shape \(2, 3"),
        (lambda: ready().bind([("data", (1, 5))], force_rebind=True), "fc_weight has shape"),
        (lambda: ready().forward(nd.ones((4, 3))), "list of arrays for data"),
        (lambda: answers(ready(context=["cpu", "cpu"]), 1), "among 2 contexts"),
        (lambda: ready().fit(None), "fit needs num_epoch"),
    ],
)
def test_wrong_calls(call, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        call()


def test_a_repeated_batch_shape_notices_everything_else_that_changes():
    module, heard = ready(), []

    def again(weight=W, dtype="float32"):
        for shift in range(3):
            given = nd.array(rows(4) + shift, dtype=dtype)
            module.forward(DataBatch([given]))
            given[:] = -1
            assert_array_equal(module.get_outputs()[0], (rows(4) + shift) @ weight.T)

    again()
    again(dtype="float64")
    module.set_params({"fc_weight": nd.array(2 * W)}, {})
    again(2 * W)
    module._exec_group.execs[0].arg_dict["fc_weight"][:] = W
    again()
    answers(module, 9)
    again()
    module._exec_group.execs[0].set_monitor_callback(lambda name, _: heard.append(name))
    again()
    assert heard.count("fc_output") == 3


def test_repeated_passes_follow_the_mode_and_draw_anew():
    module = mx.mod.Module(
        sym.Dropout(sym.FullyConnected(sym.var("data"), num_hidden=99)), label_names=None
    )
    module.bind([("data", (4, 3))], for_training=False)
    module.init_params()
    seen = []
    for training in (False, False, False, True, True, True, False):
        module.forward(DataBatch([nd.array(rows(4))]), is_train=training)
        seen.append(module.get_outputs()[0].asnumpy().tobytes())
    assert [seen.index(each) for each in seen] == [0, 0, 0, 3, 4, 5, 0]
