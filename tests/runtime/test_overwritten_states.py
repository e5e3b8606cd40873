"""Backward differentiates at the values that forward read, even those that forward overwrote."""

import numpy as np
import pytest

import glassnet as mx


@pytest.mark.parametrize("forward_trains", [False, True])
@pytest.mark.parametrize("backward_trains", [False, True])
def test_backward_sees_a_state_as_forward_found_it(forward_trains, backward_trains):
    weight, grad, mom, x = map(mx.sym.var, ["weight", "grad", "mom", "x"])
    net = x * mx.sym.sgd_mom_update(weight, grad, mom, lr=1, momentum=0.5) + x * mom
    arrays = {"weight": [10, 20], "grad": [1, 2], "mom": [4, 12], "x": [1, 1]}
    arrays = {name: mx.nd.array(values) for name, values in arrays.items()}
    executor = net.bind(mx.cpu(), arrays, {"x": mx.nd.zeros(2)}, aux_states=arrays)
    np.testing.assert_array_equal(executor.forward(forward_trains)[0].asnumpy(), [15, 36])
    for _ in range(2):
        executor.backward(mx.nd.ones(2), backward_trains)
        np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), [15, 36])
        np.testing.assert_array_equal(arrays["mom"].asnumpy(), [1, 4])
