"""The templates for maps, windows, reductions, transpositions, gathers and scatters."""

import itertools

import numpy as np
import pytest
from compiling import Compiled, check, random_array
from every_dtype import BY_CODE

from glassnet.graph import primitives as p
from glassnet.graph.gradients import pullback

ARITHMETIC = ["float32", "float64", "int8", "uint8", "int32", "int64"]


@pytest.mark.parametrize("dtype", ARITHMETIC)
def test_broadcasting_chain_is_one_kernel_at_any_size(dtype, target):
    def chain(x, row, column):
        return p.maximum(x * row + p.expand_dims(column, 1), x)

    def arrays(rows, columns):
        return [random_array(shape, dtype) for shape in [(rows, columns), (columns,), (rows,)]]

    compiled = check(chain, *arrays(301, 77), target=target)
    assert compiled.kernel_names == ["MapKernel"]
    for rows, columns in [(1, 1), (3, 9001), (0, 5), (5, 0), (2000, 3)]:
        compiled.check(arrays(rows, columns))


@pytest.mark.parametrize("dtype", BY_CODE, ids=str)
def test_every_order_of_axes(dtype, target):
    def orders(x):
        turned = [x.transpose(*order) for order in itertools.permutations(range(3))]
        return [*turned, p.flip(turned[1], 1), p.strided_slice(turned[5], 2, 1, 2, 2)]

    compiled = check(orders, random_array((5, 71, 150), dtype), target=target)
    assert ("TranspositionKernel" in compiled.kernel_names) == (dtype.itemsize >= 4)
    compiled.check([random_array((4, 16, 64), dtype)])


@pytest.mark.parametrize("dtype", ARITHMETIC)
@pytest.mark.parametrize("axes", [(2,), (1,), (0, 2), (0, 1), (0, 1, 2)], ids=str)
def test_reductions(axes, dtype, target):
    def folds(x):
        return [x.sum(axes), x.max(axes), x.min(axes), p.reduce("multiply", x, axes)]

    compiled = check(folds, random_array((23, 45, 83), dtype), target=target)
    for shape in [(1, 1, 1), (3, 0, 4), (2, 3, 64)]:
        compiled.check([random_array(shape, dtype)])


@pytest.mark.parametrize("axes", [(2,), (1,), (1, 2)], ids=str)
def test_softmax_and_normalisation_fuse_without_being_recognised(axes, target):
    def normalised_softmax(x):
        logits = p.tanh(x) * 3
        weights = p.exp(logits - logits.max(axes, keepdims=True))
        shares = weights / weights.sum(axes, keepdims=True)
        mean = shares.mean(axes, keepdims=True)
        spread = p.sqrt(((shares - mean) * (shares - mean)).mean(axes, keepdims=True))
        return [(shares - mean) / spread, spread]

    compiled = check(normalised_softmax, random_array((19, 37, 70)), target=target)
    assert len(compiled.launches) == 1


def test_a_long_float32_sum_does_not_stall(target):
    ones = np.broadcast_to(np.float32(1), (2**24 + 64, 1))
    compiled = Compiled(lambda x: p.broadcast_to(x, (x.shape[0], 2)).sum(0), [ones], [0], target)
    assert compiled.check([ones])[0].tolist() == [2**24 + 64] * 2


def test_nan_wins_a_maximum_wherever_it_stands(target):
    x = random_array((70, 70))
    np.fill_diagonal(x, np.nan)
    results = Compiled(lambda x: [x.max(0), x.min(1)], [x], target=target).check([x])
    assert np.isnan(results).all()


@pytest.mark.parametrize("dtype", ARITHMETIC)
@pytest.mark.parametrize(
    "shape, kernel, stride, pad",
    [
        ((2, 70, 15, 14), 3, 2, 1),
        ((3, 1, 9, 40), 2, 2, 0),
        ((1, 5, 6, 7, 8), 3, 1, 2),
        ((2, 33, 50), 7, 3, 3),
    ],
    ids=str,
)
def test_pooling_and_its_gradient(shape, kernel, stride, pad, dtype, target):
    def pooled(x):
        windows = [p.Window.sliding(length, kernel, stride, pad) for length in x.shape[2:]]
        results = [p.reduce_windows(fold, x, windows) for fold in ("maximum", "add")]
        gradients = [pullback([y], [y], [x])[0] for y in results if dtype == "float32"]
        return results + gradients

    check(pooled, random_array(shape, dtype), target=target)


@pytest.mark.parametrize("dtype", ARITHMETIC)
@pytest.mark.parametrize("axis", [0, 1])
def test_gather_and_scatter_clip_wild_indices(axis, dtype, target):
    indices = np.array([3, -5, 2**40, 0, 3, 3, 12, -(2**62)] * 9)

    def taken(x, index):
        rows = p.take(x, index, axis)
        return [
            rows,
            p.scatter(
                (13, rows.shape[1 - axis]), [p.expand_dims(index, 1)], p.move_axis(rows, axis, 0)
            ),
        ]

    check(taken, random_array((41, 75), dtype), indices, target=target)


def test_producers_write_straight_into_nested_concatenations(target):
    def joined(x):
        return p.concatenate([p.concatenate([p.exp(x), x * x], 1), p.tanh(x)], 1)

    compiled = check(joined, random_array((50, 33)), target=target)
    assert len(compiled.launches) == 3


@pytest.mark.parametrize(("low", "high"), [(0, 6), (-1, -1), (2, 1), (-np.inf, 3), (np.nan, 1)])
def test_a_clip_by_comparisons_becomes_extremes_if_its_bounds_are_in_order(low, high, target):
    def clip(x):
        lowest, highest = p.scalar(low, x.dtype), p.scalar(high, x.dtype)
        return p.where((x < lowest) | (x > highest), p.where(x > highest, highest, lowest), x)

    values = np.float32([np.nan, np.inf, -np.inf, -0.0, 0, -1, 1.5, 6, 7])
    compiled = Compiled(clip, [values], target=target)
    compiled.check([values])
    (launch,) = compiled.launches
    assert ("select" in [term.op for term in launch.kernel.formula.terms]) != (low <= high)
