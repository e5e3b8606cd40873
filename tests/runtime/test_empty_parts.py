"""Arrays and parts of arrays without elements, whether that is known when compiling or not."""

import numpy as np
import pytest
from interpreting import interpreted

import glassnet as mx

X, LIKE = mx.sym.var("x"), mx.sym.var("like")


def differentiated(symbol, **shapes):
    executor = symbol.simple_bind(mx.cpu(), **shapes)
    for array in executor.arg_arrays:
        array[:] = 1
    for array in executor.grad_arrays:
        array[:] = 7
    executor.forward(is_train=True)
    executor.backward()
    return {name: array.asnumpy() for name, array in executor.grad_dict.items()}


@pytest.mark.parametrize("axis", [0, 1])
def test_an_empty_part_of_an_axis_of_size_one_overwrites_nothing(axis):
    summed = mx.sym.sum(X, axis=axis, keepdims=True)
    like = (1, 3) if axis == 0 else (3, 1)
    found = differentiated(mx.sym.slice_like(summed, LIKE, axes=axis), x=(3, 3), like=like)
    assert found["x"].tolist() == np.ones((3, 3)).tolist()


@pytest.mark.parametrize("step", [-3, -2, -1, 1, 2, 3])
@pytest.mark.parametrize("bounds", [(-1, 1), (1, -1), (2, None), (None, -3), (1, None)])
def test_gradient_of_a_strided_slice_at_every_length(bounds, step):
    sliced = mx.sym.slice(X, begin=(None, bounds[0]), end=(None, bounds[1]), step=(1, step))
    for length in (5, 4, 3, 2):
        wanted = np.zeros((3, length))
        wanted[:, slice(*bounds, step)] = 1
        assert differentiated(sliced, x=(3, length))["x"].tolist() == wanted.tolist()
        # Compiled code would write past the end unnoticed, but NumPy refuses a negative size.
        ones = np.ones_like(wanted)
        _, found = interpreted(sliced, {"x": ones}, heads=[ones[:, slice(*bounds, step)]])
        assert found.tolist() == wanted.tolist()


LAYERS = {
    "dense": lambda x: mx.sym.FullyConnected(x, num_hidden=3),
    "winograd": lambda x: mx.sym.Convolution(x, kernel=(3, 3), pad=(2, 2), num_filter=16),
    "transposed": lambda x: mx.sym.Deconvolution(x, kernel=(3, 3), stride=(2, 2), num_filter=3),
    "batched": lambda x: mx.sym.batch_dot(x, x, transpose_a=True),
    "upsampling": lambda x: mx.sym.UpSampling(x, scale=2, sample_type="nearest"),
}


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("layer", LAYERS)
def test_layers_over_an_axis_that_is_always_empty(layer, axis):
    nothing = (*[None] * axis, 0)
    found = differentiated(LAYERS[layer](mx.sym.slice(X, nothing, nothing)), x=(2, 16, 4, 5))
    for name, gradient in found.items():
        assert name.endswith("bias") or not gradient.any()


def test_gradient_of_a_grouped_deconvolution_without_channels():
    net = mx.sym.Deconvolution(X, kernel=(3, 3), num_filter=4, num_group=4, name="layer")
    arrays = [mx.nd.array(np.empty(shape)) for shape in [(1, 0, 2, 2), (0, 1, 3, 3)]]
    executor = net.bind(mx.cpu(), arrays, [each.copy() for each in arrays])
    assert executor.forward(is_train=True)[0].asnumpy().tolist() == np.zeros((1, 4, 4, 4)).tolist()
    executor.backward()
    named = {name: array.asnumpy() for name, array in executor.arg_dict.items()}
    _, *gradients = interpreted(net, named, heads=[executor.outputs[0].asnumpy()])
    assert [each.shape for each in gradients] == [each.shape for each in executor.grad_arrays]


def test_operators_that_divide_by_an_axis_that_is_always_empty():
    empty, ones = mx.sym.slice(X, (None, 0), (None, 0)), mx.nd.ones((1, 2, 2, 2))
    resized = mx.sym.image.resize(empty, size=2, keep_ratio=True)
    assert resized.eval(x=ones)[0].shape == (1, 0, 0, 2)
    pooled = mx.sym.contrib.DeformablePSROIPooling(
        X, mx.sym.zeros((1, 5)), empty, pooled_size=2, group_size=1, output_dim=2, spatial_scale=1
    )
    with pytest.raises(mx.MXNetError, match="trans has 0 channels"):
        pooled.eval(x=ones)


def test_an_empty_matrix_has_no_eigenvalues():
    vectors, values = mx.nd.linalg.syevd(mx.nd.array(np.empty((0, 0))))
    assert (vectors.shape, values.shape) == ((0, 0), (0,))


@pytest.mark.parametrize(("codes", "wanted"), [((0, -1), (0, 0)), ((-3, -1), (0, 3))])
def test_inference_and_compiled_code_agree_on_a_reshape_of_two_empty_axes(codes, wanted):
    data = mx.nd.array(np.empty((0, 0, 3)))
    executor = X.reshape(codes).bind(mx.cpu(), [data], [data.copy()])
    assert executor.forward(is_train=True)[0].shape == wanted
