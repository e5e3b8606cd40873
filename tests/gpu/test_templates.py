"""Each CUDA template against the interpreter, at sizes that span several blocks with remainders."""

import numpy as np
import pytest
from compiling import Compiled, convolution, in_storage_type, random_array

from glassnet.codegen.algorithms import algorithm_of
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import BY_CODE, FLOAT32, FLOAT64
from glassnet.graph.gradients import pullback
from glassnet.graph.primitives.elementwise import FUNCTIONS, Map
from glassnet.runtime.watching import timing

ALGORITHMS = ["128x128", "128x64", "64x64 in parts", "64x64"]


@pytest.fixture
def check(gpus, device):
    """Runs a function with the threads in both orders, and gives the algorithms that ran."""

    def run(function, *arrays, scale=1, algorithm=None, then=(), exact=True, **options):
        chooser = algorithm and (lambda product, fits: algorithm)
        compiled = Compiled(function, arrays, threads=4, device=device, chooser=chooser, **options)
        with timing.recording() as runs:
            first = compiled.check(arrays, scale)
        if gpus is not None:
            gpus.backwards = not gpus.backwards
        second = compiled.check(arrays, scale)
        assert not exact or [each.tobytes() for each in first] == [x.tobytes() for x in second]
        for others in then:
            compiled.check(others, scale)
        steps = compiled.executable.plan.timed
        return [algorithm_of(steps[position]) for position in runs[0].totals]

    return run


def gradients(function):
    def both(*values):
        result = function(*values)
        return pullback([result], [result], list(values))

    return both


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
        return rows, p.scatter_add(table.shape, [p.expand_dims(indices, 1)], rows)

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


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_matmul_with_an_epilogue(check, device, algorithm, dtype):
    dense = in_storage_type(lambda x, w, b: p.maximum(x @ w.transpose(1, 0) + b, 0))
    x, *parameters = (random_array(shape, dtype) for shape in ((131, 76), (135, 76), (135,)))
    others = [[random_array((rows, 76), dtype), *parameters] for rows in (0, 1, 64)]
    ran = check(dense, x, *parameters, parameters=[1, 2], algorithm=algorithm, then=others)
    on_tensor_cores = dtype == "float16" and "mma" in device.target.features
    assert f"matmul {algorithm}{' on tensor cores' * on_tensor_cores}" in ran


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("algorithm", ["128x128", "64x64 in parts"])
def test_batched_matmul_of_transposed_operands_at_any_size(check, algorithm, dtype):
    def arrays(batch, rows, depth, columns):
        return random_array((batch, depth, rows), dtype), random_array(
            (batch, depth, columns), dtype
        )

    product = in_storage_type(lambda a, b: a.transpose(0, 2, 1) @ b)
    others = [arrays(2, 5, 0, 3), arrays(1, 1, 1, 1)]
    check(product, *arrays(2, 133, 37, 130), algorithm=algorithm, then=others)


@pytest.mark.parametrize("dtype", ["float64", "int8", "uint8", "int32", "int64"])
def test_matmul_in_other_dtypes(check, dtype):
    arrays = [random_array(shape, dtype) for shape in ((70, 600), (600, 68))]
    ran = check(lambda a, b: a @ b, *arrays, parameters=[1], scale=4)
    assert ran == ["matmul 64x64 in parts", "sum of parts"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_convolution_and_both_gradients(check, algorithm, dtype):
    data, weight = random_array((2, 20, 9, 8), dtype), random_array((132, 20, 3, 3), dtype) / 8
    function = gradients(in_storage_type(convolution(pad=1)))
    ran = check(function, data, weight, parameters=[1], algorithm=algorithm, scale=2)
    assert sum(name.startswith(f"direct {algorithm}") for name in ran) == 3
    assert dtype == "float16" or not any("tensor" in name for name in ran)


@pytest.mark.parametrize(
    "data, weight, options",
    [
        ((2, 3, 33, 29), (10, 3, 7, 7), {"stride": 2, "pad": 3}),
        ((3, 18, 11, 10), (21, 6, 3, 2), {"groups": 3, "pad": 2, "dilation": 2}),
        ((2, 9, 301), (67, 9, 5), {"stride": 3}),
        ((1, 8, 5, 6, 7), (5, 8, 3, 3, 3), {"pad": 1}),
        ((2, 40, 9, 9), (70, 40, 1, 1), {}),
    ],
)
def test_convolutions_of_other_kinds(check, data, weight, options):
    arrays = random_array(data), random_array(weight)
    check(gradients(convolution(**options)), *arrays, parameters=[1])


def test_a_product_keeps_infinities_and_subnormals(check):
    left, right = np.eye(70, dtype=FLOAT32), np.full((70, 70), 1e-40, FLOAT32)
    right[3, 69] = np.inf
    with np.errstate(all="ignore"):
        check(lambda a, b: (a @ b).astype(FLOAT64) * 1e40, left, right)
