"""Corners of operators in which programs count on MXNet's answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd


def gradients(function, *arrays):
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        result = function(*arrays)
    result.backward()
    return [array.grad.asnumpy() for array in arrays]


def test_the_gradient_of_relu_does_not_hide_a_nan():
    assert_array_equal(gradients(nd.relu, nd.array([np.nan, -1, 0, 2]))[0], [np.nan, 0, 0, 1])


def test_ctc_loss_does_not_read_the_padding():
    def loss(data):
        return nd.ctc_loss(data, nd.array([[1]]), nd.array([2]), use_data_lengths=True)

    steps = np.arange(6).reshape(2, 1, 3)
    (padded,) = gradients(loss, nd.array([*steps, np.full((1, 3), np.nan)]))
    assert_allclose(padded, [*gradients(loss, nd.array(steps))[0], np.zeros((1, 3))], 1e-6)


@pytest.mark.parametrize("samples", [-1, 2])
def test_regions_get_no_gradient(samples):
    def pooled(data, rois):
        return nd.contrib.ROIAlign(data, rois, (2, 2), 1, samples)

    data, rois = gradients(pooled, nd.arange(25).reshape(1, 1, 5, 5), nd.array([[0, 1, 1, 3.5, 3]]))
    assert data.sum() == pytest.approx(4) and not rois.any()


def test_slice_like_may_name_an_axis_twice():
    assert nd.slice_like(nd.ones((3, 4)), nd.ones((2, 2)), axes=(1, -1)).shape == (3, 2)


def test_a_gamma_distribution_of_scale_zero_gives_zero():
    assert nd.random.gamma(nd.ones(2), nd.array([0, 1])).sign().asnumpy().tolist() == [0, 1]


def test_correlation_has_a_slope_between_equal_pixels():
    def distance(first, second):
        return nd.Correlation(first, second, max_displacement=0, is_multiply=False)

    first, second = gradients(distance, nd.ones((1, 1, 1, 1)), nd.ones((1, 1, 1, 1)))
    assert (first.item(), second.item()) == (1, -1)


@pytest.mark.parametrize("given", [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_reshape_tells_an_unknown_size_of_its_input(given):
    net = mx.sym.var("x").reshape((-1, 10)) + mx.sym.ones((3, 10))
    assert net.infer_shape(x=given)[0] == [(2, 3, 5)]


def test_a_negative_deviation_is_refused():
    assert nd.random.normal(3, 0).asscalar() == 3
    with pytest.raises(mx.MXNetError, match="must not be negative"):
        nd.random.normal(3, -1)


def test_the_extreme_of_an_empty_axis_is_infinite():
    assert nd.ones((1, 0)).max(1).asscalar() == -np.inf == -nd.ones((1, 0)).min(1).asscalar()


def test_a_single_number_has_no_position():
    assert nd.contrib.index_array(nd.array(np.ones(()))).size == 0


@pytest.mark.parametrize(("name", "count"), [("adamw_update", 4), ("mp_adamw_update", 5)])
def test_a_symbol_takes_adamws_step(name, count):
    arrays = {f"x{index}": nd.array([1, 2]) + index for index in range(count)}
    net = getattr(mx.sym.contrib, name)(*map(mx.sym.var, arrays), 0.5, 0.1, 1, wd=0.01)
    copies = (each.copy() for each in arrays.values())
    expected = getattr(nd.contrib, name)(*copies, 0.5, 0.1, 1, wd=0.01)
    states = {each: arrays.pop(each) for each in net.list_auxiliary_states()}
    assert_allclose(net.bind(mx.cpu(), arrays, aux_states=states).forward()[0], expected, 1e-6)
