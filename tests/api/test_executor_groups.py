import numpy as np
import pytest

import glassnet as mx
from glassnet.executor_manager import DataParallelExecutorManager
from glassnet.module.executor_group import DataParallelExecutorGroup

CONTEXTS = [mx.cpu(0), mx.cpu(1)]
DATA, LABEL = np.arange(12.0).reshape(4, 3), np.arange(4.0).reshape(4, 1)
WEIGHT = np.array([[1.0, -2, 3]])
RESIDUAL = DATA @ WEIGHT.T - LABEL


def regression(scale=1):
    dense = mx.sym.FullyConnected(mx.sym.var("data") * scale, num_hidden=1, name="fc")
    return mx.sym.LinearRegressionOutput(dense, name="softmax")


def test_a_group_divides_a_batch():
    data = mx.io.NDArrayIter(DATA, LABEL, 4)
    shapes = data.provide_data, data.provide_label
    group = DataParallelExecutorGroup(
        regression(), CONTEXTS, [1, 3], *shapes, ["fc_weight"], True, True
    )
    assert group.slices == [slice(0, 1), slice(1, 4)]
    group.set_params({"fc_weight": mx.nd.array(WEIGHT)}, {})
    group.forward(next(data))
    group.backward()
    np.testing.assert_allclose(group.get_outputs()[0].asnumpy(), DATA @ WEIGHT.T)
    np.testing.assert_allclose(group.get_input_grads()[0].asnumpy(), RESIDUAL @ WEIGHT)
    (parts,) = group.grad_arrays
    np.testing.assert_allclose(sum(part.asnumpy() for part in parts), RESIDUAL.T @ DATA)


def test_a_managers_buckets_share_parameters():
    data, names = mx.io.NDArrayIter(DATA, LABEL, 4), ["fc_weight", "fc_bias"]
    data.default_bucket_key, symbol = 1, regression()
    manager = DataParallelExecutorManager(
        symbol, CONTEXTS, data, symbol.list_arguments(), names, [], sym_gen=regression
    )
    manager.set_params({"fc_weight": mx.nd.array(WEIGHT)}, {})
    batch = next(data)
    batch.provide_data, batch.provide_label = data.provide_data, data.provide_label
    for batch.bucket_key in 2, 1:
        metric, residual = mx.metric.MAE(), batch.bucket_key * DATA @ WEIGHT.T - LABEL
        manager.load_data_batch(batch)
        manager.forward(is_train=True)
        manager.backward()
        manager.update_metric(metric, batch.label)
        assert metric.get()[1] == abs(residual).mean()
        assert sum(part.asscalar() for part in manager.grad_arrays[1]) == residual.sum()
    values = {"fc_weight": mx.nd.zeros((1, 3)), "fc_bias": mx.nd.ones(1)}
    manager.copy_to(values, {})
    assert values["fc_weight"].asnumpy().tolist() == WEIGHT.tolist() and not values["fc_bias"]


def test_a_sharing_group_may_have_more_arguments_that_are_no_parameters():
    shapes = [("data", (4, 3))], [("softmax_label", (4, 1))]
    names = ["fc_weight", "fc_bias"]
    first = DataParallelExecutorGroup(regression(), CONTEXTS, None, *shapes, names, True, False)
    scaled = regression(mx.sym.var("scale"))
    second = DataParallelExecutorGroup(scaled, CONTEXTS, None, *shapes, names, True, False, first)
    first.set_params({"fc_weight": mx.nd.array(WEIGHT)}, {})
    for arrays in second.shared_data_arrays:
        assert sorted(arrays) == ["data", "scale", "softmax_label"]
        arrays["scale"][:] = 2
    second.forward(next(mx.io.NDArrayIter(DATA, LABEL, 4)))
    np.testing.assert_allclose(second.get_outputs()[0].asnumpy(), 2 * DATA @ WEIGHT.T)
    assert [name for name, request in second.grad_req.items() if request == "write"] == names


def test_a_module_puts_each_groups_arrays_on_its_context():
    with mx.AttrScope(ctx_group="dense"):
        net = regression()
    module = mx.mod.Module(net, context=CONTEXTS, group2ctxs={"dense": [mx.cpu(2), mx.cpu(3)]})
    data = mx.io.NDArrayIter(DATA, LABEL, 4)
    module.bind(data.provide_data, data.provide_label)
    module.set_params({"fc_weight": mx.nd.array(WEIGHT), "fc_bias": mx.nd.zeros(1)}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 1})
    module.forward_backward(next(data))
    module.update()
    weights = module._exec_group.param_arrays[0]
    assert [each.context for each in weights] == [mx.cpu(2), mx.cpu(3)]
    for each in weights:
        np.testing.assert_allclose(each.asnumpy(), WEIGHT - RESIDUAL.T @ DATA / 4)
    with pytest.raises(mx.MXNetError, match="group2ctxs has 2 choices for 3 contexts"):
        module.set_context([mx.cpu(0)] * 3)
