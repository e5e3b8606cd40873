import numpy as np
import pytest

import glassnet as mx
from glassnet import debug, nd, sym


def chain(**values):
    """`log`, between two neighbours that it fuses with, makes a NaN of a negative sum."""
    net = sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc")
    net = sym.tanh(sym.log(sym.identity(net * 2, name="same"), name="log"), name="same")
    executor = net.simple_bind(mx.cpu(), data=(1, 2))
    for name, array in executor.arg_dict.items():
        array[:] = np.array(values.get(name, 1))
    return executor


def caught(executor, *heads, **options):
    with pytest.raises(debug.NonFiniteError) as found, debug.find_nan(executor, **options):
        executor.forward(is_train=True)
        executor.backward(*heads)
    return found.value


@pytest.mark.parametrize("name", ["data", "fc_weight", "fc_bias"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_variable_that_brings_one(name, value):
    error = caught(chain(**{name: [1, value]}))
    assert (error.node, error.tensor.name, error.backward) == (name, name, False)
    assert "fc (FullyConnected" in str(error)


def test_a_node_in_a_fused_chain_with_its_line_and_its_inputs():
    error = caught(executor := chain(fc_bias=[1, -5]))
    assert (error.node, error.tensor.nans) == ("log", 1) and "made 1 NaN" in str(error)
    assert [(row.name, row.min, row.max) for row in error.inputs] == [("log_input0", -6, 6)]
    assert error.source.endswith(f"test_debug_find_nan.py:{chain.__code__.co_firstlineno + 3}")
    assert np.isnan(executor.forward()[0].asnumpy()).any()


def test_an_infinity_that_a_later_node_hides():
    error = caught(chain(fc_bias=[1, -2]))
    assert (error.node, error.tensor.infs) == ("log", 1)


def test_a_gradient():
    net = sym.sqrt(sym.square(sym.var("x"), name="square"), name="root")
    executor = net.bind(mx.cpu(), [nd.array([0, 2])], [nd.zeros(2)])
    error = caught(executor)
    assert (error.node, error.backward, error.tensor.infs) == ("root", True, 1)
    assert [(row.name, row.zeros) for row in error.inputs] == [
        ("root_input0", 1), ("root_backward_input0", 0),
    ]  # fmt: skip
    assert caught(executor, allow_inf="root").node == "square"
    assert "head gradient" in str(caught(executor, nd.array([1, np.nan])))


def test_a_mask_may_be_infinite_but_may_not_cause_a_nan():
    net = sym.softmax(sym.elemwise_add(sym.var("scores"), sym.var("mask")), name="attention")
    executor = net.bind(mx.cpu(), [nd.ones((1, 2)), nd.array([[0, -np.inf]])])
    assert caught(executor).node == caught(executor, allow_inf=["mas"]).node == "mask"
    with debug.find_nan(executor, allow_inf="mask"):
        assert executor.forward()[0].asnumpy().tolist() == [[1, 0]]
    executor.arg_dict["mask"][:] = -np.inf
    assert caught(executor, allow_inf="mask").node == "attention"


def test_a_module_stops_before_its_weights_are_spoilt():
    net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1), name="fit")
    module = mx.mod.Module(net, label_names=["fit_label"])
    module.bind([("data", (2, 3))], [("fit_label", (2, 1))])
    module.init_params()
    labels = {"fit_label": np.array([[0], [1], [2], [np.nan]])}
    with pytest.raises(debug.NonFiniteError, match="fit_label"), debug.find_nan(module):
        module.fit(mx.io.NDArrayIter(np.ones((4, 3)), labels, 2), eval_metric="mse", num_epoch=1)
    assert all(np.isfinite(array.asnumpy()).all() for array in module.get_params()[0].values())
