"""Attention is found in any form, stores no scores, and means what its steps do."""

import numpy as np
import pytest
from attending import FORMS, attend, operands, times
from compiling import Compiled, check, inference_of, random_array

import glassnet as mx
from glassnet.graph import primitives as p
from glassnet.graph.operators.nn.softmax import normalized_exp
from glassnet.runtime.native import host


@pytest.mark.parametrize("form", FORMS)
def test_one_kernel_serves_every_size(form, target):
    def function(q, k, v, mask):
        return attend(q, k, v, lambda scores: FORMS[form](scores, mask))

    first = operands(2, 19, 23, 3, 5, 7)
    compiled = Compiled(function, first, target=target)
    assert "AttentionKernel" in compiled.kernel_names
    assert "ContractionKernel" not in compiled.kernel_names
    for sizes in (
        (2, 1, 2, 3, 4, 5),
        (3, 8, 131, 2, 16, 13),
        (2, 70, 64, 4, 3, 6),
        (1, 9, 1, 2, 0, 3),
    ):
        compiled.check(operands(*sizes), scale=4)
    check(function, *first, scale=4, target=target)


@pytest.mark.parametrize("form", ["masked", "chosen"])
def test_a_masked_row_a_nan_and_an_infinity_stay_where_they_are(form, target):
    q, k, v, mask = operands(2, 20, 30, 3, 4, 5)
    mask[0, 0, 3], q[1, 17, 0, 0], k[1, 5, 1, 2], v[0, 9, 2, 1] = -np.inf, np.nan, np.inf, np.inf
    compiled = Compiled(
        lambda q, k, v, m: attend(q, k, v, lambda s: FORMS[form](s, m)),
        [q, k, v, mask],
        target=target,
    )
    (result,) = compiled.check([q, k, v, mask], scale=4)
    assert (
        np.isnan(result[0, 3, 0]).all() == (form == "masked") and np.isfinite(result[1, 0, 0]).all()
    )


def test_weights_that_vanish_beside_the_largest_are_zeros(target):
    """They would be subnormal, which some processors multiply fifty times as slowly."""
    q, k, v, _ = operands(1, 20, 3, 2, 4, 5)
    arrays = [q * 0, k, v * np.float32([0, 1, 1])[:, None, None], np.float32([0, -100, -90])]
    compiled = Compiled(
        lambda q, k, v, m: attend(q, k, v, lambda s: normalized_exp(s + m, -1)),
        arrays,
        target=target,
    )
    assert not compiled.check(arrays)[0].any()


BEST = host.runnable_targets()[0]
WITH_BFLOAT16 = {
    BEST._replace(emulated=("avx512bf16",)),
    BEST._replace(emulated=("avx512bf16",), features=()),
}


@pytest.mark.parametrize("target", sorted(WITH_BFLOAT16), ids=["by definition", "here"])
def test_factors_that_bfloat16_holds_lose_nothing(target):
    def function(q, k, v):
        return attend(q, k, v, lambda scores: scores - scores.min(-1, True))

    def whole(*sizes):
        return [np.round(each * 2) for each in operands(*sizes)[:3]]

    compiled = Compiled(function, whole(2, 19, 23, 3, 5, 7), target=target, precision="bfloat16")
    assert {
        each.kernel.strip.micro.left for each in compiled.launches if hasattr(each.kernel, "strip")
    } == {"bfloat16"}
    for sizes in (2, 1, 2, 3, 4, 5), (3, 8, 231, 2, 17, 13), (2, 70, 224, 4, 33, 40):
        compiled.check(whole(*sizes), scale=0)


def test_bfloat16_keeps_a_masked_row_and_a_nan_where_they_are():
    q, _, v, mask = arrays = operands(2, 20, 31, 3, 5, 5)
    mask[0, 0, 3], q[1, 17, 0, 4], v[0, 30, 2, 1] = -np.inf, np.nan, np.nan
    compiled = Compiled(
        lambda q, k, v, m: attend(q, k, v, lambda s: FORMS["masked"](s, m)),
        arrays,
        target=min(WITH_BFLOAT16),
        precision="bfloat16",
    )
    (result,) = compiled.check(arrays, scale=400)
    assert np.isnan(result[0, 3]).all() and np.isfinite(result[1, :17]).all()


def test_shared_heads_are_neither_repeated_nor_copied_to_be_scaled():
    def function(q, k):
        def repeated(x):
            batch, heads, *rest = x.shape
            return p.broadcast_to(p.expand_dims(x, 2), (batch, heads, 3, *rest)).reshape(
                batch, heads * 3, *rest
            )

        scores = times(
            q.reshape(k.shape[0], k.shape[1] * 3, 1, k.shape[3]),
            repeated(k).transpose(0, 1, 3, 2) * 0.5,
        )
        return times(normalized_exp(scores, -1), repeated(k))

    arrays = [random_array(shape) for shape in ((2, 4, 3, 32), (2, 4, 500, 32))]
    compiled = Compiled(function, arrays)
    compiled.check(arrays, scale=4)
    assert "AttentionKernel" in compiled.kernel_names
    plan = compiled.executable.plan
    sizes = plan.sizes.evaluate(*(n for each in arrays for n in each.shape))
    assert sum(sizes[len(plan.size_slots) :]) < arrays[1].nbytes / 2


def test_scores_that_something_else_needs_are_stored():
    def function(q, k, v, mask):
        kept = []
        return attend(q, k, v, lambda s: kept.append(normalized_exp(s, -1)) or kept[0]), kept[0]

    compiled = Compiled(function, arrays := operands(2, 5, 6, 3, 4, 7))
    compiled.check(arrays, scale=4)
    assert "AttentionKernel" not in compiled.kernel_names


def interleaved(length):
    x = mx.sym.var("x")
    scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(x, heads=4)
    weights = mx.sym.softmax(scores, name="weights")
    net = mx.sym.contrib.interleaved_matmul_selfatt_valatt(x, weights, heads=4)
    return net.bind("cpu", {"x": mx.nd.array(random_array((length, 2, 96)))}, grad_req="null")


def test_memory_grows_with_the_length_and_not_with_its_square():
    def arena(length):
        plan = inference_of(interleaved(length)).plan
        return sum(plan.sizes.evaluate(length, 2, 96)[len(plan.size_slots) :])

    assert arena(4000) <= 10 * arena(400)


def test_a_monitor_sees_the_weights_and_changes_no_bit():
    executor, seen = interleaved(21), {}
    wanted = executor.forward()[0].asnumpy()
    executor.set_monitor_callback(lambda name, x: seen.update({name: x.asnumpy()}))
    np.testing.assert_array_equal(executor.forward()[0].asnumpy(), wanted)
    np.testing.assert_allclose(seen["weights_output"].sum(-1), np.ones((8, 21)), rtol=1e-5)
    with mx.debug.check() as verdict:
        interleaved(21).forward()
    assert verdict.passed
