import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet import debug, nd, sym
from glassnet.runtime.memory.storage import Array


def network(dtype="float32"):
    net = sym.var("data", dtype=dtype)
    left = sym.Convolution(net, kernel=(3, 3), pad=(1, 1), num_filter=5, name="conv")
    left = sym.relu(sym.BatchNorm(left, fix_gamma=False, name="norm"), name="act")
    joined = sym.concat(left, sym.tanh(net, name="tanh"), name="join")
    net = sym.slice(joined, begin=(None, 1, None, None), end=(None, 7, None, -1), name="cut")
    return sym.softmax(sym.square(sym.flatten(net, name="flat"), name="square"), name="soft")


def bound(dtype="float32", shape=(2, 3, 25, 31)):
    executor, random = network(dtype).simple_bind(mx.cpu(), data=shape), np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = random.normal(size=array.shape)
    executor.aux_dict["norm_moving_var"][:] = 1
    return executor


def assert_describes(row, values):
    finite = values[np.isfinite(values)].astype(float)
    moments = [finite.min(), finite.max(), finite.mean(), finite.std()] if finite.size else math.nan
    assert (row.shape, row.dtype) == (values.shape, values.dtype), row.name
    slack = 1e-6 if values.dtype == "float32" else 1e-12  # of the spread, however far from 0 it is
    spread = finite.std() if finite.size else 0
    assert_allclose(row[3:7], moments, rtol=1e-7, atol=3 * slack * spread, err_msg=row.name)
    assert not finite.size or (row.min, row.max) == (finite.min(), finite.max())
    assert row[7:] == ((values == 0).sum(), np.isnan(values).sum(), np.isinf(values).sum())


def step(executor):
    executor.forward(is_train=True)
    executor.backward(executor.outputs[0].copy())
    return [array.asnumpy().tobytes() for array in executor.outputs + executor.grad_arrays]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_statistics_describe_what_a_callback_sees_and_change_no_bit(dtype):
    plain, tensors, executor = step(bound(dtype)), [], bound(dtype)
    executor.set_monitor_callback(lambda name, a: tensors.append((name, a.asnumpy())), True)
    assert step(executor) == plain
    with debug.statistics(executor := bound(dtype), monitor_all=True) as rows:
        assert step(executor) == plain
    with debug.find_nan(executor := bound(dtype)):
        assert step(executor) == plain
    assert [row.name for row in rows] == [name for name, _ in tensors]
    assert "conv_backward_output1" in dict(tensors)
    for row, (_, values) in zip(rows, tensors):
        assert_describes(row, values)


def attention(x):
    scores = sym.batch_dot(x, x * 0.5, transpose_b=True) / 3 + 1
    return sym.batch_dot(sym.softmax(scores), x)


def convolution(x, **options):
    return sym.relu(sym.Convolution(x, kernel=(3, 3), pad=(1, 1), **options) * 2)


TEMPLATES = {
    "winograd": (lambda x: convolution(x, num_filter=40), (2, 16, 23, 18)),
    "sliding": (lambda x: convolution(x, num_filter=70, num_group=70), (1, 70, 3, 131)),
    "dense": (lambda x: sym.tanh(sym.FullyConnected(x, num_hidden=150) + 1), (203, 9)),
    "one row": (lambda x: sym.tanh(sym.FullyConnected(x, num_hidden=150) + 1), (1, 9)),
    "long rows": (lambda x: sym.broadcast_sub(x * x, (x * x).mean(1, keepdims=True)), (3, 9001)),
    "across rows": (lambda x: sym.sqrt((x * x).sum(0, keepdims=True)), (300, 37)),
    "map": (lambda x: sym.exp(sym.log(x) * 2), (9001,)),
    "empty": (lambda x: sym.exp(x * 2), (0, 3)),
    "attention": (attention, (3, 301, 8)),
    "few queries": (attention, (2, 3, 8)),
    "fixed attention": (lambda x: x + attention(sym.var("a_weight", shape=(2, 9, 4))), (2, 9, 4)),
}


@pytest.mark.parametrize("has_infinity", [False, True])
@pytest.mark.parametrize("kind", TEMPLATES)
def test_each_template_tallies_every_element_once(kind, has_infinity):
    (make, shape), random, tensors = TEMPLATES[kind], np.random.default_rng(0), []
    with mx.np_shape():
        executor = make(sym.var("data")).simple_bind(mx.cpu(), grad_req="null", data=shape)
    for name, array in executor.arg_dict.items():
        values = random.normal(size=array.shape)
        if has_infinity and name == "data":  # at which Winograd gives up halfway
            values.flat[-1:] = np.inf
        array[:] = values
    executor.set_monitor_callback(lambda name, array: tensors.append(array.asnumpy()))
    plain = executor.forward()[0].asnumpy()
    with debug.statistics(executor) as rows:
        for _ in range(2):
            assert executor.forward()[0].asnumpy().tobytes() == plain.tobytes()
    for row, values in zip(rows, tensors * 2, strict=True):
        if "attention" in kind or "queries" in kind:  # a callback's scores are computed anew
            finite = values[np.isfinite(values)]
            assert row.nans + row.infs == values.size - finite.size
            wanted = finite.min(), finite.max(), finite.mean(dtype=float), finite.std(dtype=float)
            assert_allclose(row[3:7], wanted, rtol=1e-4, atol=1e-6)
        else:
            assert_describes(row, values)


def test_the_scores_of_attention_are_summarised_without_being_stored():
    executor = attention(sym.var("data")).bind(mx.cpu(), [nd.ones((1, 4000, 8))])
    executor.forward()
    tracemalloc.start()
    with debug.statistics(executor) as rows:
        executor.forward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows[-2].shape, rows[-2].max) == ((1, 4000, 4000), np.float32(1 / 4000))
    assert peak < 4000 * 4000


@pytest.mark.parametrize(
    "values",
    [
        np.array([np.nan, 0, -0.0, np.inf, -np.inf, 2, -7], "float32"),
        np.array([np.nan, np.inf], "float32"),
        np.array([np.inf, 1, 0, 6e4], "float16"),
        np.array([3e38, -3e38, 3e38], "float32"),
        1e9 + np.arange(8193) % 2,
        np.float32(1e6 + np.arange(8195) % 2),
        np.float32(1e-30 * np.arange(5000)),
        np.float32([1e4, *np.sin(np.arange(9000)), *[0] * 9000, np.nan, *[7] * 5000, -np.inf]),
        np.float32([np.nan] * 4096 + [-1, -2]),
        np.zeros(0, "float32"),
        np.arange(8192, dtype="int32"),
        np.array([0, 255], "uint8"),
        np.array([True, False, False]),
    ],
    ids=lambda values: f"{values.dtype}-{values.size}",
)
def test_awkward_values(values):
    executor = sym.identity(sym.var("x")).bind(mx.cpu(), [nd.array(values, dtype=values.dtype)])
    with debug.statistics(executor) as rows:
        executor.forward()
    assert_describes(*rows, values)


def test_new_shapes_and_new_weights_are_followed_without_copies(monkeypatch):
    executor = bound()
    with debug.statistics(executor, "conv_weight|soft_output", monitor_all=True) as rows:
        executor.forward()
        executor.arg_dict["conv_weight"][:] = 2
        executor = executor.reshape(data=(1, 3, 4, 5))
        with monkeypatch.context() as patch:
            patch.setattr(Array, "from_numpy", lambda _: pytest.fail("a tensor was copied"))
            executor.forward()
    assert (rows[-2].name, rows[-2].mean, rows[-2].std) == ("conv_weight", 2, 0)
    assert_describes(rows[-1], executor.outputs[0].asnumpy())


def test_a_run_that_fails_has_told_what_came_before():
    net = sym.take(sym.relu(sym.var("x"), name="early"), sym.var("i"), mode="raise")
    executor = net.bind(mx.cpu(), [nd.ones(3), nd.array([9])])
    with pytest.raises(mx.MXNetError), debug.statistics(executor) as rows:
        executor.forward()
    assert [row.name for row in rows] == ["early_output"]


def test_the_default_monitor_takes_the_same_route(monkeypatch):
    executor, monitor = bound(), mx.mon.Monitor(1, monitor_all=True)
    monitor.install(executor)

    def reported():
        monitor.tic()
        executor.forward()
        return [(name, float(text)) for _, name, text in monitor.toc()]

    for value in (3, np.inf, np.nan):
        executor.arg_dict["conv_bias"][:] = value
        with monkeypatch.context() as patch:
            patch.setattr(nd.NDArray, "norm", None)
            names, numbers = zip(*reported())
        default, monitor.stat_func = monitor.stat_func, lambda a: (a * a).mean().sqrt()
        wanted = reported()
        monitor.stat_func = default
        assert list(names) == [name for name, _ in wanted]
        assert_allclose(numbers, [number for _, number in wanted], rtol=1e-5)


def test_a_modules_own_monitor_returns_and_reaches_buckets_made_meanwhile():
    module = mx.mod.BucketingModule(
        lambda key: (sym.relu(sym.var("data"), name="act"), ["data"], None), default_bucket_key=4
    )
    module.bind([("data", (1, 4))], for_training=False)
    module.init_params()
    module.install_monitor(monitor := mx.mon.Monitor(1, pattern="act"))

    def run(key):
        shapes = [("data", (1, key))]
        module.forward(mx.io.DataBatch([nd.ones((1, key))], bucket_key=key, provide_data=shapes))

    with debug.statistics(module) as rows:
        run(4), run(2)
        with pytest.raises(mx.MXNetError, match="do not nest"), debug.find_nan(module):
            pass
        run(1)
    for key in (4, 2, 3):
        monitor.tic()
        run(key)
        assert [name for _, name, _ in monitor.toc()] == ["act_output"]
    assert [row.shape for row in rows] == [(1, 4), (1, 2), (1, 1)]


def test_wrong_arguments():
    with pytest.raises(mx.MXNetError, match="not Symbol"), debug.statistics(network()):
        pass
    with pytest.raises(mx.MXNetError, match="regular expression"), debug.statistics(bound(), "("):
        pass
