import numpy as np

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
