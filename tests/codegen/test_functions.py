"""The elementwise functions, in every dtype and at their corners."""

import numpy as np
import pytest
from compiling import Compiled, check
from every_dtype import BFLOAT16, BY_CODE, HALVES

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import is_real
from glassnet.graph.primitives.elementwise import _DERIVATIVES as DERIVATIVES
from glassnet.graph.primitives.elementwise import FUNCTIONS

CORNERS = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -2.5,
    3,
    1e-42,
    1e-20,
    30,
    -104,
    89,
    1.5 * 2**63,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]
ARITY = {name: len(DERIVATIVES.get(name, "ab")) for name in FUNCTIONS}


def corners(dtype):
    if is_real(dtype):
        with np.errstate(over="ignore"):
            return np.array(CORNERS, dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array(
        [*np.array([0, 1, -1, 2, 7, -7, 100]).astype(dtype), limits.min, limits.max], dtype
    )


@pytest.mark.parametrize("dtype", [each for each in BY_CODE if each not in HALVES], ids=str)
def test_every_function_at_every_pair_of_corners(dtype, target):
    names = [name for name, function in FUNCTIONS.items() if dtype.kind in function.kinds]
    if dtype != np.int64:
        names = [name for name in names if name != "random_bits"]
    left, right = (each.ravel() for each in np.meshgrid(corners(dtype), corners(dtype)))

    def applied(name, x, y):
        if name == "decay":
            return p.apply(name, -abs(x))
        if name == "nearest_within":
            return p.apply(name, x, *(p.scalar(each, dtype) for each in (0.3, -7, 100)))
        return p.where(x, x, y) if name == "select" else p.apply(name, *[x, y, x][: ARITY[name]])

    def every(x, y):
        return [applied(name, x, y) for name in names]

    compiled = Compiled(every, [left, right], target=target, largest_group=6)
    compiled.check([left, right])


@pytest.mark.parametrize("source", BY_CODE, ids=str)
def test_casts_are_defined_for_every_value(source, target):
    values = np.tile(corners(source), 9)
    check(lambda x: [x.astype(dtype) for dtype in BY_CODE], values, target=target)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf"])
def test_inline_functions_are_within_three_units_in_the_last_place(name, dtype, target):
    limits = np.finfo(dtype)
    wide = np.geomspace(float(limits.smallest_subnormal), float(limits.max) / 2, 20001)
    near = np.concatenate([np.linspace(-6, 6, 40001), np.linspace(-750, 750, 40001)])
    x = np.concatenate([wide, -wide, near]).astype(dtype)
    (got,) = Compiled(lambda x: p.apply(name, x), [x], target=target).check([x])
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name].meaning(x.astype("float64"))
        finite = np.isfinite(exact.astype(dtype))
        units = abs(got - exact)[finite] / np.spacing(abs(exact[finite]).astype(dtype))
    assert units.max() <= 3


def test_a_result_does_not_depend_on_its_lane_or_on_the_stride(target):
    x = np.linspace(-5, 5, 37 * 3, dtype="float32").reshape(37, 3)
    compiled = Compiled(lambda x: [p.tanh(x), p.tanh(p.narrow(x, 1, 1, 1))], [x], target=target)
    whole, column = compiled.check([x])
    assert whole[:, 1:2].tobytes() == column.tobytes()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_are_accurate_near_their_zeros_and_far_out(name, target):
    zeros, wide = np.arange(70_000) * (np.pi / 2), np.geomspace(1e-44, 3e38, 20_001)
    x = np.concatenate([zeros, -zeros, wide, -wide, np.linspace(-9, 9, 50_001)]).astype("float32")
    x = np.random.default_rng(0).permutation(x)  # so that near and far angles share a vector
    (got,) = Compiled(lambda x: p.apply(name, x), [x], target=target).check([x])
    want = getattr(np, name)(x.astype("float64"))
    assert (abs(got - want) <= 3 * np.spacing(abs(want).astype("float32"))).all()


def test_a_float32_power_is_within_one_unit_in_the_last_place(target):
    bases = np.concatenate([np.geomspace(1e-44, 3e38, 301), np.linspace(-4, 4, 301)])
    exponents = np.concatenate([np.linspace(-3, 3, 100), np.arange(-40, 40), [1e7, 2**24 - 1]])
    x, y = (each.ravel().astype("float32") for each in np.meshgrid(bases, exponents))
    (got,) = Compiled(lambda x, y: x**y, [x, y], target=target).check([x, y])
    with np.errstate(all="ignore"):
        want = (x.astype("float64") ** y.astype("float64")).astype("float32")
    np.testing.assert_array_max_ulp(np.nan_to_num(got), np.nan_to_num(want), 1)


def test_bfloat16_rounds_to_the_nearest_even_and_keeps_nan(target):
    ends = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "uint32")
    x = ((np.arange(2**16, dtype="uint32") << 16)[:, None] | ends).view("float32")
    with np.errstate(all="ignore"):
        (got,) = Compiled(lambda x: x.astype(BFLOAT16), [x], target=target).check([x])
        np.testing.assert_array_equal(got.astype("f"), x.astype(BFLOAT16).astype("f"))
