"""Attention is found in any form, stores no scores, and means what its steps do."""

import tracemalloc

import numpy as np
import pytest
from attending import FORMS, attend, operands, times
from compiling import Compiled, assert_close, check, inference_of, random_array

import glassnet as mx
from glassnet.graph import ir
from glassnet.graph import primitives as p
from glassnet.graph.gradients import pullback
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Type
from glassnet.graph.operators.nn.softmax import normalized_exp
from glassnet.graph.passes import attention_gradients
from glassnet.graph.passes.rewriting import verify
from glassnet.graph.passes.simplify import simplify
from glassnet.graph.primitives.control import Scan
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


def training_step(form, arrays, wanted):
    """The graph of a result and its gradients, before and after the pass."""
    inputs = tuple(p.placeholder("input", Type(each.shape, each.dtype)) for each in arrays)
    result = attend(*inputs[:3], lambda scores: FORMS[form](scores, inputs[3]))
    head = p.constant(random_array(result.shape), result.dtype)
    found = pullback([result], [head], [inputs[index] for index in wanted])
    graph = simplify(Graph(inputs, (result, *found), forward_outputs=1))
    return graph, verify(attention_gradients.block_attention_gradients(graph))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(attention_gradients, "BLOCK", 4)
    monkeypatch.setattr(attention_gradients, "MOST_STORED", 0)


@pytest.mark.parametrize("wanted", [(0, 1, 2), (0,), (1,), (2,)])
@pytest.mark.parametrize("form", FORMS)
def test_gradients_come_from_blocks_of_queries(form, wanted, small_blocks):
    arrays = operands(2, 11, 11, 3, 5, 11)
    plain, blocked = training_step(form, arrays, wanted)
    late = ir.ancestors(blocked.outputs[1:])
    assert sum(isinstance(each.primitive, Scan) for each in late) == 1
    assert not any(each.primitive.is_product for each in late)
    with np.errstate(all="ignore"):
        for got, want in zip(*(interpret(each, arrays, int) for each in (blocked, plain))):
            assert_close(got, want, scale=4)


def test_the_gradient_of_a_mask_needs_all_scores(small_blocks):
    plain, blocked = training_step("masked", operands(2, 11, 9, 3, 5, 7), (0, 3))
    assert blocked is plain


def training(length):
    x = mx.sym.var("x")
    scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(x, heads=2)
    weights = mx.sym.Dropout(mx.sym.softmax(scores, name="weights"), p=0.1 * (length < 1000))
    net = mx.sym.contrib.interleaved_matmul_selfatt_valatt(x, weights, heads=2)
    executor = net.simple_bind("cpu", x=(length, 1, 48))
    executor.arg_dict["x"][:] = random_array((length, 1, 48))
    return executor


def gradient_of(executor):
    mx.random.seed(0)
    executor.backward(executor.forward(is_train=True)[0].copy())
    return executor.grad_dict["x"].asnumpy()


def test_long_sequences_train_alike_with_dropout_and_under_a_monitor(monkeypatch):
    wanted, seen = gradient_of(training(515)), {}
    (watched := training(515)).set_monitor_callback(lambda name, x: seen.update({name: x.shape}))
    np.testing.assert_array_equal(gradient_of(watched), wanted)
    assert seen["weights_backward_output"] == (2, 515, 515)
    monkeypatch.setenv("GLASSNET_CACHE_PLANS", "0")
    monkeypatch.setattr(attention_gradients, "MOST_STORED", 2**40)
    assert_close(gradient_of(training(515)), wanted, scale=4)


def test_the_memory_of_training_grows_with_the_length_too():
    def peak(length):
        tracemalloc.start()
        gradient_of(executor.reshape(x=(length, 1, 48), allow_up_sizing=True))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    gradient_of(executor := training(1000))
    assert peak(3000) * 3.3 > peak(9000)
