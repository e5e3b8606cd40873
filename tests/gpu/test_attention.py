"""The template for attention against the interpreter, in every tiling."""

import numpy as np
import pytest
from attending import FORMS, attend, operands
from compiling import Compiled, assert_close, random_array

import glassnet as mx
from glassnet.codegen.target import cuda_target
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT16, FLOAT32, named
from glassnet.runtime.watching import timing

SIZES = {
    "64x64": (1, 70, 333, 2, 40, 24),
    "64x128": (1, 70, 130, 2, 8, 136),
    "16x64": (2, 3, 70, 2, 72, 8),
    "16x128": (1, 1, 1500, 2, 16, 72),
}
"""Batch, queries, keys, heads, depth and features. Some have more scores than a block keeps."""


def attention(form, dtype=FLOAT32):
    """Between operators, values are rounded to `dtype`."""

    def rounded(value):
        return value.astype(dtype).astype(FLOAT32)

    def function(*given):
        q, k, v, mask = (each.astype(FLOAT32) for each in given)
        sizes.require_same_shape(k.shape, (q.shape[0], v.shape[1], *q.shape[2:]), "{} is not {}")
        sizes.require_same_shape(k.shape[:3], v.shape[:3], "{} is not {}")
        return attend(q, k, v, lambda scores: rounded(FORMS[form](rounded(scores), mask)))

    return function


@pytest.mark.parametrize("form", FORMS)
def test_one_launch_serves_every_form_and_size(check, form):
    more = (1, 1, 2, 3, 4, 5), (1, 9, 1, 2, 0, 3), (0, 9, 4, 2, 4, 4), (1, 16, 131, 2, 16, 12)
    first, *others = (operands(*each) for each in ((2, 13, 23, 3, 5, 7), *more))
    *of_masks, last = check(attention(form), *first, then=others, scale=4)
    assert last == "attention 16x64" and not any("matmul" in name for name in of_masks)


@pytest.mark.parametrize("tile", SIZES)
@pytest.mark.parametrize(
    "dtype, precision, unit, scale",
    [
        (FLOAT32, "float32", "", 4),
        (FLOAT32, "tf32", " in tf32", 200),
        (FLOAT16, "float32", " on tensor cores", 200),
    ],
)
def test_every_tiling(check, tile, dtype, precision, unit, scale):
    batch, queries, keys, heads, depth, features = SIZES[tile]
    ragged = batch, queries, keys - 1, heads, depth - 1, features - 1
    first, other = ([x.astype(dtype) for x in operands(*each)] for each in (SIZES[tile], ragged))
    ran = check(attention("masked", dtype), *first, then=[other], scale=scale, precision=precision)
    assert ran == ["map"] * (dtype == FLOAT16) + [f"attention {tile}{unit}"]  # that of the mask


@pytest.mark.parametrize("dtype, precision", [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_bfloat16_loses_nothing_of_small_integers(check, dtype, precision):
    arrays = [np.round(x.clip(-1, 1) * 2).astype(named(dtype)) for x in operands(*SIZES["64x64"])]
    function = attention("above the least", named(dtype))
    ran = check(function, *arrays, scale=0, precision=precision)
    assert ran[-1] == "attention 64x64 on tensor cores"


def test_no_keys_give_zeros(check):
    q, k, v, mask = operands(1, 5, 3, 2, 4, 4)
    none = [q, k[:, :0], v[:, :0], mask[..., :0]]
    check(attention("counted"), q, k, v, mask, then=[none])


@pytest.mark.parametrize("form", ["masked", "chosen"])
def test_a_masked_row_a_nan_and_an_infinity_stay_where_they_are(device, form):
    q, k, v, mask = arrays = operands(2, 14, 30, 3, 4, 5)
    mask[0, 0, 3], q[1, 11, 0, 0], k[1, 5, 1, 2], v[0, 9, 2, 1] = -np.inf, np.nan, np.inf, np.inf
    (result,) = Compiled(attention(form), arrays, device=device).check(arrays, scale=4)
    assert np.isnan(result[0, 3, 0]).all() == (form == "masked")
    assert np.isfinite(result[1, 0, 0]).all()


def test_heads_may_share_keys_that_lie_transposed(check):
    def function(q, k):
        keys = p.broadcast_to(p.expand_dims(k, 0), (q.shape[0], *k.shape))
        return FORMS["plain"](q @ keys, None) @ keys.transpose(0, 2, 1)

    arrays = random_array((3, 5, 12)), random_array((12, 100))
    assert check(function, *arrays, scale=4) == ["attention 16x64"]


def test_a_gpu_with_little_shared_memory_takes_fewer_queries(new_machine, request):
    new_machine(capability=61)
    check = request.getfixturevalue("check")
    assert check(attention("plain"), *operands(*SIZES["64x128"]), scale=4) == ["attention 16x128"]


def test_no_score_is_stored():
    arrays = [np.empty((2, 4000, 4, 64), "float32")] * 3 + [np.empty((), "float32")]
    plan = Compiled(attention("plain"), arrays, target=cuda_target(90), threads=132).executable.plan
    assert not any(plan.sizes.evaluate(*arrays[0].shape * 3)[len(plan.size_slots) :])


@pytest.mark.parametrize("dtype, unit", [("float32", ""), ("float16", " on tensor cores")])
def test_operators_are_fused_and_a_monitor_changes_no_bit(gpus, dtype, unit):
    q, k, v = (mx.sym.var(name, dtype=dtype) for name in "qkv")
    weights = mx.sym.softmax(mx.sym.batch_dot(q, k, transpose_b=True) / 4, name="weights")
    on_cpu, on_gpu = (
        mx.sym.batch_dot(weights, v).bind(
            at, {x: mx.nd.array(random_array((3, 11, 16), seed=ord(x)), at, dtype) for x in "qkv"}
        )
        for at in (mx.cpu(), mx.gpu())
    )
    with timing.recording() as runs:
        result, seen = on_gpu.forward()[0].asnumpy(), {}
    assert f"attention 16x64{unit}" in [x.work.algorithm for x in runs[-1].totals.values()]
    assert_close(result, on_cpu.forward()[0].asnumpy())
    with mx.debug.check() as verdict:
        on_gpu.forward()
    assert verdict.passed
    on_gpu.set_monitor_callback(lambda name, x: seen.update({name: x.asnumpy()}))
    np.testing.assert_array_equal(on_gpu.forward()[0].asnumpy(), result)
    np.testing.assert_allclose(seen["weights_output"].sum(-1), 1, rtol=2e-3)
