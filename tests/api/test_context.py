import pickle
import threading

import numpy as np
import pytest

import glassnet as mx
from glassnet.context import _parse, _parse_all


@pytest.mark.parametrize(
    "spec",
    ["gpu(1)", "gpu:1", "cuda:1", "CUDA(1)", " Gpu ( 1 ) ", "gpu : 1", ["gpu:1"], mx.gpu(1)],
)
def test_every_spelling_names_the_same_device(spec):
    assert _parse(spec) == mx.gpu(1)
    assert _parse_all(spec) == [mx.gpu(1)]


@pytest.mark.parametrize("spec", ["cpu", "CPU", "cpu()", "cpu(0)", None])
def test_the_number_defaults_to_zero(spec):
    assert _parse(spec) == mx.cpu(0)


@pytest.mark.parametrize(
    "spec", [["cpu", mx.gpu(2)], ("cpu:0", "cuda:2"), "cpu, gpu(2)", str([mx.cpu(), mx.gpu(2)])]
)
def test_lists(spec):
    assert _parse_all(spec) == [mx.cpu(0), mx.gpu(2)]
    with pytest.raises(mx.MXNetError, match="one context is needed"):
        _parse(spec)


@pytest.mark.parametrize("spec", ["", "tpu", "gpu(-1)", "gpu(1", "gpu:", "gpu:1.5", 0, [None]])
def test_other_text_is_refused_with_examples(spec):
    with pytest.raises(mx.MXNetError, match=r"is not a context.*cuda:1"):
        _parse(spec)


def test_bad_lists_and_numbers_are_refused():
    with pytest.raises(mx.MXNetError, match="empty"):
        _parse_all([])
    with pytest.raises(mx.MXNetError, match="not -1"):
        mx.gpu(-1)
    with pytest.raises(mx.MXNetError, match="contradicts"):
        mx.Context("gpu:1", 2)


def test_contexts_are_values():
    context = mx.Context("gpu", np.int64(1))
    assert (str(context), context.device_type, context.device_typeid) == ("gpu(1)", "gpu", 2)
    assert context == mx.Context(context) == pickle.loads(pickle.dumps(context)) != mx.gpu(0)
    assert len({mx.cpu(), mx.cpu(0), mx.cpu(1), mx.cpu_pinned()}) == 3


def test_one_context_can_be_entered_twice():
    inner = mx.cpu(2)
    with inner, mx.cpu(1):
        with inner:
            assert mx.nd.zeros(1).context == inner
        assert mx.current_context() == mx.cpu(1)
    assert mx.current_context() == mx.cpu(0)


def test_the_default_can_be_assigned_and_belongs_to_the_thread():
    seen = []

    def work():
        mx.Context.default_ctx = "cpu:3"
        seen.append(mx.nd.ones(1).context)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [mx.cpu(3)]
    assert mx.Context.default_ctx == mx.cpu(0)


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: mx.nd.zeros(1, ctx="gpu:99"),
        lambda: mx.nd.array([1], mx.gpu(99)),
        lambda: mx.nd.ones(1).as_in_context("cuda:99"),
        lambda: mx.nd.ones(1).copyto(mx.gpu(99)),
        lambda: mx.nd.random.uniform(ctx=mx.gpu(99)),
        lambda: mx.nd.eye(2, ctx=mx.gpu(99)),
    ],
)
def test_allocating_on_a_gpu_says_what_is_missing(allocate):
    with pytest.raises(mx.MXNetError, match=r"gpu\(99\) is not available"):
        allocate()


def parameters(ctx):
    layer = mx.gluon.nn.Dense(1, in_units=1)
    layer.initialize(ctx=ctx)
    return layer.collect_params()


def first(table):
    return next(iter(table.values()))


def moved(ctx):
    (table := parameters(None)).reset_ctx(ctx)
    return first(table).data()


def loaded(ctx):
    (table := mx.gluon.nn.Dense(1, use_bias=False, prefix="").params).load_dict(
        {"weight": mx.nd.ones((1, 1))}, ctx
    )
    return first(table).data(ctx)


def managed(ctx):
    data = mx.io.NDArrayIter(mx.nd.ones((2, 1)), batch_size=2)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="fc")
    names = net.list_arguments()
    manager = mx.executor_manager.DataParallelExecutorManager(net, ctx, data, names, names[1:], [])
    return manager.param_arrays[0][0]


TAKERS = [
    lambda ctx: first(parameters(ctx)).grad(ctx),
    moved,
    loaded,
    managed,
    lambda ctx: mx.gluon.utils.split_and_load([[1]], ctx)[0],
    lambda ctx: mx.gluon.rnn.LSTM(1).begin_state(1, ctx=ctx)[0],
    lambda ctx: mx.gluon.rnn.GRUCell(1).begin_state(1, mx.nd.random.uniform, ctx=ctx)[0],
    lambda ctx: mx.nd.ones(1).as_in_context(ctx),
    lambda ctx: mx.nd.ones(1).copyto(ctx),
    lambda ctx: mx.nd.arange(2, ctx=ctx),
    lambda ctx: mx.nd.eye(2, ctx=ctx),
    lambda ctx: mx.nd.full(2, 1, ctx),
    lambda ctx: mx.nd.linspace(0, 1, 2, ctx=ctx),
    lambda ctx: mx.nd.random.randint(0, 2, ctx=ctx),
    lambda ctx: mx.nd.random.randn(2, ctx=ctx),
    lambda ctx: mx.nd.random_normal(shape=2, ctx=ctx),
    lambda ctx: mx.nd.sparse.zeros("csr", (1, 1), ctx),
    lambda ctx: mx.nd.sparse.row_sparse_array([[1]], ctx=ctx),
    lambda ctx: mx.sym.zeros(1, ctx=ctx).eval(ctx)[0],
    lambda ctx: (mx.sym.var("x") + 1).simple_bind(ctx, x=(1,)).outputs[0],
    lambda ctx: mx.test_utils.rand_ndarray((1,), ctx=ctx),
]


@pytest.mark.parametrize("taker", TAKERS)
def test_text_is_taken_wherever_a_context_is(taker):
    assert taker("CPU:3").context == mx.cpu(3)
