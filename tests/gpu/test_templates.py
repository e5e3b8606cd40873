"""Each CUDA template against the interpreter, at sizes that span several blocks with remainders."""

import numpy as np
import pytest
from compiling import assert_close, convolution, gradients, random_array
from every_dtype import BY_CODE

import glassnet as mx
from glassnet.graph import primitives as p
from glassnet.graph.primitives.elementwise import FUNCTIONS, Map


def test_maps_with_vectors_and_every_remainder(check):
    def affine(x, row, column):
        return p.tanh(x * row + column), x.transpose(1, 0) + 1

    def arrays(rows, columns):
        return [random_array(shape) for shape in ((rows, columns), (columns,), (rows, 1))]

    sizes = [(3, 1025), (70, 66), (2, 2), (300, 3), (0, 5), (5, 4)]
    assert "map" in check(affine, *arrays(37, 131), then=[arrays(*each) for each in sizes])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int32", "int64"])
def test_every_elementwise_function(check, dtype):
    x, y = (random_array((1031,), dtype, seed) for seed in (0, 1))
    if x.dtype.kind == "f":
        x[:6], y[3:9] = ([np.nan, np.inf, -np.inf, 0, -0.0, 1e-40],) * 2
    else:
        x[:2], y[:2] = [np.iinfo(dtype).min, np.iinfo(dtype).max], np.array([-1, 3]).astype(dtype)
    binary = {"add", "subtract", "multiply", "divide", "remainder", "maximum", "minimum", "power"}
    special = {"fma", "select", "random_bits", "gamma", "log_gamma", "and", "or", "xor"}
    special |= {"nearest_within", "decay"}  # which only passes make, for some operands

    def everything(x, y):
        results = [
            Map(name)(*(x, y)[: 1 + (name in binary or function.is_predicate)])
            for name, function in FUNCTIONS.items()
            if x.dtype.kind in function.kinds and name not in special and "shift" not in name
        ]
        return [*results, Map("fma")(x, y, x), p.where(x < y, x, y)]

    with np.errstate(all="ignore"):
        check(everything, x, y)


def test_casts_between_all_dtypes_and_random_bits(check):
    arrays = [(random_array((301,), "float64") * 300).astype(np.int64).astype(d) for d in BY_CODE]
    arrays[0] = np.array([np.nan, np.inf, -1e30, 6e-8, *arrays[0][4:] / 7], "float32")
    with np.errstate(all="ignore"):
        check(lambda *values: [x.astype(dtype) for x in values for dtype in BY_CODE], *arrays)
    check(Map("random_bits"), arrays[6], arrays[6][::-1].copy())


def softmax_with_moments(axes):
    def function(x):
        weights = p.exp(x - x.max(axes, True))
        return weights / weights.sum(axes, True), x.mean(axes), x.min(axes)

    return function


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_with_every_size_of_team(check, axis):
    shapes = [(70, 13), (19, 333), (21, 2500), (600, 2), (0, 7), (2, 40_001)]
    arrays = [[random_array(shape if axis else shape[::-1])] for shape in shapes]
    assert "reduction" in check(softmax_with_moments([axis]), *arrays[0], then=arrays[1:])


@pytest.mark.parametrize(
    "shape, axes", [((2, 30_011), [1]), ((3001, 37), [0]), ((41, 3, 613), [0, 2]), ((77_777,), [0])]
)
def test_few_long_rows_are_cut_into_parts(check, shape, axes):
    assert check(softmax_with_moments(axes), random_array(shape)).count("reduction") >= 3


@pytest.mark.parametrize("dtype", ["float64", "int8", "uint8", "int32", "int64"])
def test_reductions_in_other_dtypes(check, dtype):
    def folds(x):
        return [p.reduce(fold, x, [1]) for fold in ("add", "multiply", "maximum", "minimum")]

    check(folds, random_array((19, 333), dtype), then=[[random_array((2, 20_000), dtype)]])


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
def test_gather_and_scatter_clip_their_indices(check, dtype, deterministic):
    def both(table, indices):
        rows = p.take(table, indices, 0)
        return rows, p.scatter(table.shape, [p.expand_dims(indices, 1)], rows)

    indices = np.random.default_rng(0).integers(-3, 14, 53)
    indices[:2] = -(2**62), 2**62
    arrays = random_array((11, 301), dtype), indices
    assert "scatter" in check(both, *arrays, deterministic=deterministic, exact=deterministic)


@pytest.mark.parametrize("channels", [1, 6, 72])
def test_pooling_and_its_gradient(check, channels):
    def pool(x):
        windows = [p.Window.sliding(n, 3, 2, 1) for n in x.shape[2:]]
        return p.reduce_windows("maximum", x, windows) + p.reduce_windows("add", x, windows)

    data = random_array((2, channels, 23, 18))
    assert "pooling" in check(lambda x: [pool(x), *gradients(pool)(x)], data)


def test_depthwise_convolution(check):
    data, weight = random_array((2, 70, 13, 11)), random_array((70, 1, 3, 3))
    assert "depthwise" in check(convolution(2, 1, groups=70), data, weight, parameters=[1])


@pytest.mark.parametrize("start", [1, 2, 4])
def test_arrays_that_start_between_vectors(gpus, start):
    values = random_array((2, 8 * 24 + start), "float16")
    x, y = (mx.nd.array(row, mx.gpu(0), "float16")[start:].reshape(8, 24) for row in values)
    a, b = (row[start:].reshape(8, 24).astype("float32") for row in values)
    assert_close((x + y).asnumpy(), (a + b).astype("float16"))
    assert_close(mx.nd.dot(x, y, transpose_b=True).asnumpy(), (a @ b.T).astype("float16"))
    assert_close(mx.nd.dot(x, y, transpose_a=True).asnumpy(), (a.T @ b).astype("float16"))
