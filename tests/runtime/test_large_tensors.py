"""Tensors of more than 2^31 elements index correctly. `pytest -m large` takes up to 7 GB."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, INT32
from glassnet.graph.ir import Graph, Type

nd = mx.nd
ROWS, COLUMNS = 2**15 + 3, 2**16 + 5
SIZE = ROWS * COLUMNS
MARKS = {0: 1, 2**31 - 1: 2, 2**31: 3, 2**31 + 70_001: 9, SIZE - 1: 5}
"""The only elements that are not zero, by flat position."""
PLACES = np.array(list(MARKS))
VALUES = np.array(list(MARKS.values()))


def available_bytes():
    try:
        return 1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    except OSError:
        return 0


def limit_bytes():
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else "max"
    return np.inf if text == "max" else int(text)


@pytest.fixture(scope="module")
def matrix():
    if min(available_bytes(), limit_bytes()) < 9 * 2**30:
        pytest.skip("needs 9 GiB of free memory")
    flat = nd.zeros(SIZE, dtype="int8")
    for position, value in MARKS.items():
        flat[position] = value
    return flat.reshape(ROWS, COLUMNS)


def assert_marks(array, places, values=VALUES):
    """Assert that `array` has these values at these flat positions, and zeros elsewhere."""
    flat = array._array.read().reshape(-1)
    assert_array_equal(flat[places], values)
    assert np.count_nonzero(flat) == np.count_nonzero(values)


@pytest.mark.large
def test_assignment(matrix):
    assert matrix.size == nd.size_array(matrix).asscalar() == SIZE > 2**31
    assert_marks(matrix, PLACES)


@pytest.mark.large
def test_elementwise(matrix):
    assert_marks(matrix * matrix, PLACES, VALUES**2)


@pytest.mark.large
def test_broadcasting(matrix):
    factors = np.arange(ROWS) % 7 + 1
    scaled = nd.broadcast_mul(matrix, nd.array(factors[:, None], dtype="int8"))
    assert_marks(scaled, PLACES, VALUES * factors[PLACES // COLUMNS])


@pytest.mark.large
def test_reductions(matrix):
    assert matrix.sum().asscalar() == VALUES.sum() and matrix.max().asscalar() == 9
    for axis, kept in enumerate([PLACES % COLUMNS, PLACES // COLUMNS]):
        wanted = np.bincount(kept, VALUES, minlength=matrix.shape[1 - axis])
        assert_array_equal(matrix.sum(axis).asnumpy(), wanted)


@pytest.mark.large
def test_argmax(matrix):
    """As in MXNet, a position has the data's dtype, so only a short axis shows all of it."""
    assert matrix.reshape(-1).argmax(0).asscalar() == PLACES[3].astype("int8")
    tall = matrix.reshape(-1)[: SIZE // 100 * 100].reshape(-1, 100)
    assert_marks(tall.argmax(1), *np.divmod(PLACES[2:4], 100))


@pytest.mark.large
def test_slices(matrix):
    flat = matrix.reshape(-1)
    assert_array_equal(nd.slice(flat, (2**31 - 2,), (2**31 + 2,)).asnumpy(), [0, 2, 3, 0])
    assert_array_equal(nd.slice(flat, (0,), (None,), (2**31,)).asnumpy(), [1, 3])
    assert_marks(nd.slice_axis(matrix, axis=1, begin=-1, end=None), [ROWS - 1], [5])
    assert_marks(nd.reverse(flat, axis=0), SIZE - 1 - PLACES)


@pytest.mark.large
def test_transpose(matrix):
    wide = matrix.reshape(-1)[: SIZE // 4 * 4].reshape(4, -1)
    rows, columns = np.divmod(PLACES[:4], wide.shape[1])
    assert_marks(wide.T, columns * 4 + rows, VALUES[:4])


@pytest.mark.large
def test_concatenation(matrix):
    joined = nd.concat(nd.zeros((ROWS, 1), dtype="int8"), matrix, dim=1)
    assert_marks(joined, PLACES + PLACES // COLUMNS + 1)


@pytest.mark.large
def test_lookups(matrix):
    flat, coordinates = matrix.reshape(-1), np.divmod(PLACES, COLUMNS)
    assert_array_equal(nd.take(flat, nd.array(PLACES, dtype="int64")).asnumpy(), VALUES)
    assert_array_equal(nd.take(flat, nd.array([2**40], dtype="int64")).asnumpy(), [5])
    assert_array_equal(nd.gather_nd(matrix, nd.array(coordinates, dtype="int32")).asnumpy(), VALUES)
    assert nd.pick(matrix, nd.full(ROWS, COLUMNS - 1, dtype="int32"))[-1].asscalar() == 5


@pytest.mark.large
def test_a_lookup_with_a_large_result(matrix):
    rows, columns = np.divmod(PLACES, COLUMNS)
    flipped = nd.take(matrix, nd.arange(ROWS - 1, -1, -1, dtype="int32"))
    assert_marks(flipped, (ROWS - 1 - rows) * COLUMNS + columns)


@pytest.mark.large
def test_a_plan_made_for_a_small_size_serves_a_large_one(matrix):
    x = mx.sym.var("x")
    net = mx.sym.reverse(x + x, axis=1)
    net.bind(mx.cpu(), [nd.ones((2, 3), dtype="int8")]).forward()
    (result,) = net.bind(mx.cpu(), [matrix]).forward()
    assert_marks(result, PLACES + COLUMNS - 1 - 2 * (PLACES % COLUMNS), 2 * VALUES)


@pytest.mark.parametrize(("side", "is_narrow"), [(2**10, True), (2**16, False)])
def test_the_gradient_of_pooling_numbers_the_pixels_in_a_type_that_holds_them(side, is_narrow):
    with sizes.Assumptions().active():
        image = p.placeholder("image", Type((1, 1, side, side), FLOAT32))
        pooled = p.reduce_windows("maximum", image, [p.Window.sliding(side, 2, 2, 0)] * 2)
        gradient = Graph((image,), (pooled.primitive.derivative(pooled, pooled, 0),))
    assert any(value.dtype == INT32 for value in gradient.values) == is_narrow
