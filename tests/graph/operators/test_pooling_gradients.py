"""Gradients of pooling where finite differences cannot tell them: at ties, and at zero."""

import numpy as np
import pytest

import glassnet as mx

DATA = mx.sym.var("data")


def gradient_of(symbol, data):
    executor = symbol.simple_bind(mx.cpu(), data=np.shape(data))
    executor.forward(is_train=True, data=mx.nd.array(data))
    executor.backward()
    return executor.grad_dict["data"].asnumpy()


@pytest.mark.parametrize("spatial", [(37,), (5, 7), (2, 3, 4)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_global_max_pooling_gives_a_tie_to_the_first_element(spatial, channels_last):
    data = np.random.default_rng(0).integers(0, 3, (2, 19, *spatial))
    first = data.reshape(2, 19, -1).argmax(-1)
    wanted = np.eye(np.prod(spatial))[first].reshape(data.shape)
    axes = "DHW"[-len(spatial) :]
    layout = f"N{axes}C" if channels_last else f"NC{axes}"
    if channels_last:
        data, wanted = np.moveaxis(data, 1, -1), np.moveaxis(wanted, 1, -1)
    pooled = mx.sym.Pooling(DATA, global_pool=True, layout=layout)
    np.testing.assert_array_equal(gradient_of(pooled, data), wanted)


def test_the_older_max_pooling_gives_a_tie_to_every_element():
    data = [[[[1, 1, 0], [0, 1, 2]]]]
    found = gradient_of(mx.sym.Pooling_v1(DATA, kernel=(2, 2)), data)
    assert found.tolist() == [[[[1, 1, 0], [0, 1, 1]]]]


@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("global_pool", [False, True])
def test_lp_pooling_of_zeros_has_no_gradient(power, global_pool):
    pooled = mx.sym.Pooling(
        DATA, kernel=(2,), pool_type="lp", p_value=power, global_pool=global_pool
    )
    slopes = (np.array([3, 4]) / np.linalg.norm([3, 4], power)) ** (power - 1)
    found = gradient_of(pooled, [[[0, 0], [3, 4]]])
    np.testing.assert_allclose(found, [[[0, 0], slopes]], rtol=1e-6)
