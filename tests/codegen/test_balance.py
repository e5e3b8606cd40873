"""Winograd's algorithm keeps the guarantees of a direct sum, and ordinary operands keep it."""

import numpy as np
import pytest
from compiling import random_array

import glassnet as mx
from glassnet.runtime.watching import timing

GEOMETRIES = {  # the size of the image, its padding and the dilation
    "F(4,3)": ((22, 23), 1, 1),
    "F(2,3)": ((9, 10), 1, 1),
    "unpadded": ((23, 24), 0, 1),
    "dilated": ((23, 31), 2, 2),
}
CHANNELS = 19


@pytest.fixture(autouse=True)
def _on_each_target(target, monkeypatch):
    monkeypatch.setenv("GLASSNET_CPU", target.name)


def convolved(x, w, pad, dilation, backward=False, dtype="float32"):
    """The result and the algorithms that ran. With `backward`, it is computed as a gradient."""
    x, w = (mx.nd.array(np.float32(each), dtype=dtype) for each in (x, w))
    options = {"kernel": (3, 3), "dilate": (dilation,) * 2, "no_bias": True}
    with timing.recording() as runs:
        if backward:
            sides = (n + 2 * (pad - dilation) for n in x.shape[2:])
            data = mx.nd.ones((len(x), len(w), *sides), dtype=dtype)
            data.attach_grad()
            options |= {"pad": (2 * dilation - pad,) * 2, "num_filter": CHANNELS}
            with mx.autograd.record():
                y = mx.nd.Convolution(data, w.swapaxes(0, 1).flip((2, 3)), **options)
            runs.clear()
            y.backward(x)
            result = data.grad
        else:
            result = mx.nd.Convolution(x, w, pad=(pad, pad), num_filter=len(w), **options)
    names = [total.work.algorithm.split()[0] for run in runs for total in run.totals.values()]
    return result.asnumpy(), [name for name in names if name in ("winograd", "direct")]


def assert_within_the_plain_bound(x, w, *geometry):
    exact, magnitudes = (
        convolved(f(x), f(w), *geometry, dtype="float64")[0] for f in (np.copy, abs)
    )
    result, algorithms = convolved(x, w, *geometry)
    assert (abs(result - exact) <= 9 * CHANNELS * 2.0**-24 * magnitudes).all()
    return algorithms


def operands(size):
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, CHANNELS, *size)), rng.normal(size=(21, CHANNELS, 3, 3))


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


at = np.s_
CHANNEL_SCALES = changed(np.ones((CHANNELS, 1, 1)), 0, 1e8)
UNBALANCED = {
    "a window of zeros": lambda x, w: (changed(x, at[1, :, 3:8, 3:8], 0), w),
    "a corner of zeros": lambda x, w: (changed(x, at[1, :, -5:, -5:], 0), w),
    "a faint half": lambda x, w: (changed(x, at[..., 5:], 1e-6), w),
    "a sentinel": lambda x, w: (changed(x, at[0, :, 4, 5], 65535), w),
    "a sentinel in the last channel": lambda x, w: (changed(x, at[1, -1, -1, -1], -1e9), w),
    "a sentinel beside a channel of another unit": lambda x, w: (
        changed(x * CHANNEL_SCALES, at[0, 1, 4, 5], 1e6),
        w / CHANNEL_SCALES,
    ),
    "a sentinel in a channel that one filter ignores": lambda x, w: (
        changed(x, at[0, 1, 4, 5], 5000),
        changed(w, at[3, 1], 0),
    ),
    "a filter that reads only a mask": lambda x, w: (
        changed(x, at[:, 0, :5], 0),
        changed(w, at[-1, 1:], 0),
    ),
    "a filter that ignores a large channel": lambda x, w: (
        x * CHANNEL_SCALES,
        changed(w, at[3, 0], 0),
    ),
    "a causal filter": lambda x, w: (changed(x, at[:, :, 4], 0), changed(w, at[2, :, [0, 2]], 0)),
    "a tap that overflows the filter's total": lambda x, w: (
        x * 1e-3,
        changed(w, at[2, :, 0, :2], 1e37),
    ),
    "lone products": lambda x, w: (x * (np.arange(CHANNELS) == 2)[:, None, None], w),
}
ORDINARY = {
    "normal": lambda x, w: (x, w),
    "rectified": lambda x, w: (np.maximum(x, 0), w),
    "offset": lambda x, w: (x + 1e4, w),
    "tiny": lambda x, w: (x * 1e-25, w),
    "a blank image": lambda x, w: (changed(x, 0, 0), w),
    "a dead channel": lambda x, w: (changed(x, at[:, 4], 0), changed(w, at[:, 4], 0)),
    "a dead filter": lambda x, w: (x, changed(w, 4, 0)),
    "channels of other units": lambda x, w: (x * CHANNEL_SCALES, w / CHANNEL_SCALES),
}


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "backward"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
class TestEachGeometry:
    def test_unbalanced_operands_are_summed_directly(self, geometry, backward):
        size, *rest = GEOMETRIES[geometry]
        for name, change in UNBALANCED.items():
            ran = assert_within_the_plain_bound(*change(*operands(size)), *rest, backward)
            assert ran == ["winograd", "direct"], name

    def test_ordinary_operands_are_not(self, geometry, backward):
        size, *rest = GEOMETRIES[geometry]
        for name, change in ORDINARY.items():
            ran = assert_within_the_plain_bound(*change(*operands(size)), *rest, backward)
            assert ran == ["winograd"], name

    @pytest.mark.parametrize(("largest", "unit"), [(1, 1), (127, 1), (127, 2**-9), (4000, 2**40)])
    def test_sums_of_small_integers_are_exact(self, geometry, backward, largest, unit):
        size, *rest = GEOMETRIES[geometry]
        x, w = operands(size)
        x, w = np.round(3 * x), np.round(largest * np.tanh(2 * w)) * unit
        result, exact = (convolved(x, w, *rest, backward, t)[0] for t in ("float32", "float64"))
        np.testing.assert_array_equal(result, exact)

    def test_sums_of_some_large_integers_are_exact(self, geometry, backward):
        size, *rest = GEOMETRIES[geometry]
        x, w = operands(size)
        x, w = x > np.median(x), 65535 + np.round(9 * w)
        result, exact = (convolved(x, w, *rest, backward, t)[0] for t in ("float32", "float64"))
        np.testing.assert_array_equal(result, exact)


@pytest.mark.parametrize("size", [20, 21, 22, 23])
def test_stored_padding_is_ordinary(size):
    x, w = operands((size, size))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    assert assert_within_the_plain_bound(padded, w, 0, 1) == ["winograd"]


@pytest.mark.parametrize(("pad", "dilation"), [(2, 1), (3, 1), (3, 2), (13, 13)])
def test_windows_that_are_mostly_padding_are_summed_directly(pad, dilation):
    assert assert_within_the_plain_bound(*operands((24, 24)), pad, dilation) == ["direct"]


def test_each_run_decides_anew():
    net = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), kernel=(3, 3), num_filter=21)
    executor = net.simple_bind(mx.cpu(), grad_req="null", x=(2, CHANNELS, 20, 20))
    x, w = random_array((2, CHANNELS, 20, 20)), operands((1, 1))[1].astype("float32")
    for given in {"x": x, "w": w}, {"w": np.sign(w)}, {"w": w}, {"x": x * (x > 0.99)}, {"x": x}:
        with timing.recording() as runs:
            executor.forward(**given)
        ran = {total.work.algorithm.split()[0] for total in runs[-1].totals.values()}
        assert ("direct" in ran) == all(each is not x and each is not w for each in given.values())
