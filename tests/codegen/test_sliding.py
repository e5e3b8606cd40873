"""The template for small windows, on inputs whose channels are last."""

import numpy as np
import pytest
from compiling import check, random_array

from glassnet.graph import primitives as p

# The image's shape with its channels last, and each axis's kernel, stride, padding and dilation.
GEOMETRIES = [
    ((2, 9, 7, 83), [(3, 1, 1, 1), (3, 1, 1, 1)]),
    ((1, 5, 131, 32), [(3, 2, 1, 1), (3, 2, 1, 1)]),
    ((1, 4, 140, 3), [(2, 1, 0, 2), (5, 1, 2, 1)]),
    ((2, 8, 9, 20), [(7, 1, 3, 1), (7, 3, 3, 1)]),
    ((1, 6, 11, 16), [(2, 2, 0, 1), (2, 2, 0, 1)]),
    ((1, 6, 11, 17), [(3, 1, 0, 1), (1, 3, 0, 1)]),
    ((1, 2, 1, 40), [(3, 1, 4, 1), (2, 1, 5, 1)]),
    ((3, 200, 9), [(4, 3, 2, 1)]),
    ((1, 4, 5, 6, 18), [(3, 1, 1, 1), (2, 2, 1, 1), (3, 2, 1, 1)]),
]


def image_and_windows(x, geometry):
    x = p.move_axis(x, -1, 1)
    return x, [p.Window.sliding(length, *each) for length, each in zip(x.shape[2:], geometry)]


def at_other_sizes(compiled, x, *others):
    assert "SlidingKernel" in compiled.kernel_names
    for batch, growth in [(1, 3), (2, 64), (0, 0)]:
        shape = (batch, *x.shape[1:-2], x.shape[-2] + growth, x.shape[-1])
        compiled.check([random_array(shape, x.dtype), *others], scale=4)


@pytest.mark.parametrize("shape, geometry", GEOMETRIES, ids=str)
def test_depthwise_convolution_with_an_epilogue(shape, geometry, target):
    def layer(x, weight, bias):
        x, windows = image_and_windows(x, geometry)
        y = p.convolve(x, weight, windows, shape[-1])
        y = y + bias.reshape(1, shape[-1], *[1] * len(geometry))
        return [y, p.maximum(y, 0) * p.along(p.iota(y.shape[-1], y.dtype), y.ndim - 1, y.ndim)]

    kernel = [each[0] for each in geometry]
    arrays = list(map(random_array, [shape, (shape[-1], 1, *kernel), shape[-1:]]))
    at_other_sizes(check(layer, *arrays, parameters=[1, 2], target=target, scale=4), *arrays)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("shape, geometry", GEOMETRIES, ids=str)
def test_pooling(shape, geometry, dtype, target):
    def pooled(x):
        x, windows = image_and_windows(x, geometry)
        return [p.reduce_windows(fold, x, windows) for fold in ("maximum", "add")]

    x = random_array(shape, dtype)
    at_other_sizes(check(pooled, x, target=target, scale=4), x)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_stays_in_its_own_windows(special, target):
    def both(x, weight):
        x, windows = image_and_windows(x, GEOMETRIES[0][1])
        return [p.reduce_windows("maximum", x, windows), p.convolve(x, weight, windows, 20)]

    x = random_array((1, 6, 70, 20))
    x[0, [0, 3, 5], [0, 63, 69], 7] = special
    check(both, x, random_array((20, 1, 3, 3)), parameters=[1], target=target, scale=4)


def test_an_image_whose_channels_lie_apart_is_transposed_first(target):
    def pooled(x):
        return p.reduce_windows("maximum", x, [p.Window.sliding(n, 3, 2, 1) for n in x.shape[2:]])

    compiled = check(pooled, random_array((2, 35, 9, 11)), target=target)
    assert compiled.kernel_names[:2] == ["TranspositionKernel", "SlidingKernel"]
    compiled.check([random_array((1, 1, 5, 70))])


def test_an_infinite_weight_does_not_meet_the_padding(target):
    def layer(x, weight):
        x, windows = image_and_windows(x, GEOMETRIES[0][1])
        return p.convolve(x, weight, windows, 20)

    weight = random_array((20, 1, 3, 3))
    weight[3, 0, 0, 0] = weight[18, 0, 2, 2] = np.inf
    check(layer, random_array((1, 4, 5, 20)), weight, parameters=[1], target=target, scale=4)
