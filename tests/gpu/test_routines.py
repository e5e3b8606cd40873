"""The templates that both back ends share, each on both."""

import numpy as np
import pytest
from compiling import Compiled, gradients, random_array

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64
from glassnet.graph.primitives.sequential import FindMaxima, Suppress

DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]


@pytest.fixture(params=["cpu", "gpu"])
def agrees(request):
    """Compares with the interpreter: on the first arrays, and with the same plan on the others."""
    if request.param == "gpu":
        check = request.getfixturevalue("check")
        return lambda function, first, *others: check(function, *first, then=others)

    def on_the_cpu(function, *calls):
        compiled = Compiled(function, calls[0], threads=3)
        for arrays in calls:
            compiled.check(arrays)

    return on_the_cpu


def hard_to_sort(shape, dtype):
    """With ties, and with the ends of the type's range."""
    data = (random_array(shape) * 20).astype("int64").astype(dtype)
    if data.dtype.kind == "f":
        rare = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, 0.3, -0.3]
    else:
        rare = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < 0.3, rng.choice(np.array(rare, dtype), shape), data)


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sorting_is_stable_and_nan_is_largest(agrees, dtype, ascending):
    def orders(x):
        return [p.sorting_order(x, 1, ascending, count) for count in (None, 5)]

    shapes = (3, 700), (2, 5), (1, 129), (0, 9)
    agrees(orders, *([hard_to_sort(shape, dtype)] for shape in shapes))


def test_the_first_few_of_a_row_that_keeps_improving(agrees):
    rising = np.arange(3000, dtype="float32").reshape(2, -1)
    agrees(lambda x: p.sorting_order(x, 1, False, 70), [rising], [-rising], [rising // 100])


def test_sorting_another_axis_of_a_view(agrees):
    def order(x):
        return p.concatenate([p.sorting_order(p.flip(x, 2), 1, True), x.astype(INT64)], 2)

    agrees(order, [random_array((2, 9, 4))], [random_array((3, 1, 2))], [random_array((3, 0, 2))])


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
def test_cumulative_sums(agrees, dtype, axis):
    shapes = (2, 3, 600), (4, 1, 1), (3, 0, 2), (5, 7, 3)
    agrees(lambda x: p.cumulative_sum(x, axis), *([random_array(s, dtype)] for s in shapes))


def test_a_long_float32_sum_does_not_drift():
    tenths = np.full(10**6, 0.1, "float32")
    (sums,) = Compiled(lambda x: p.cumulative_sum(x, 0), [tenths]).check([tenths])
    assert sums[-1] == np.float32(10**6 * float(tenths[0]))


def test_the_gradient_of_a_cumulative_sum(agrees):
    agrees(gradients(lambda x: p.cumulative_sum(x, 1)), [random_array((3, 10))])


@pytest.mark.parametrize("fold", ["maximum", "minimum", "multiply"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_scatters_fold(agrees, dtype, fold):
    def folded(values, rows):
        return p.scatter((6, values.shape[1]), [p.along(rows, 0, 2)], values, fold)

    agrees(folded, [random_array((9, 20), dtype), np.array([0, 3, 3, 9, -1, 1, 3, 0, 1])])


@pytest.mark.parametrize("with_classes", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_suppression(agrees, dtype, with_classes):
    def arrays(boxes, ranks, limit, most):
        rng = np.random.default_rng(boxes)
        starts = rng.uniform(0, 6, (2, boxes, 2))
        corners = np.concatenate([starts, starts + rng.uniform(-0.1, 1, starts.shape)], 2)
        corners[:, ::11, 0], corners[:, 1::13, 3] = np.nan, np.inf
        given = corners.astype(dtype), rng.integers(-3, boxes + 3, (2, 2, ranks))
        classes = [rng.integers(0, 3, (2, boxes)).astype(dtype)] * with_classes
        return [*given, np.array(limit, dtype), np.array(most), *classes]

    cases = (500, 400, 0.3, 999), (30, 21, 0, 4), (9, 7, -1, 9), (0, 3, 0.5, 9), (5, 4, 1, -1)
    agrees(Suppress(), *(arrays(*case) for case in cases))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_maxima_of_rectangles_inside_and_outside(agrees, dtype):
    rectangles = np.random.default_rng(1).integers(-2, 9, (40, 5))
    rectangles[:, 0] %= 4
    shapes = (3, 6, 7, 19), (2, 8, 4, 300), (1, 0, 3, 2)
    agrees(FindMaxima(), *([hard_to_sort(shape, dtype), rectangles] for shape in shapes))


@pytest.mark.parametrize("limit", [0, 3, 256, 257, 70_000])
def test_a_loop_stops_when_it_says_so(agrees, limit):
    def doubled(x, bound):
        def step(number, states):
            (grown,) = states = [states[0] * 1.5]
            return grown.max() < bound, states, [number.astype(x.dtype)]

        (final,), (numbers,) = p.repeat(step, [x], limit)
        return final, numbers

    x = np.array([1e-3, 2e-3])
    agrees(doubled, *([x, np.array(bound)] for bound in (0.0, 1.0, 1e6)))
