"""Training, monitors, the profiler and the command line on a GPU."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet.tools import cli

pytestmark = pytest.mark.usefixtures("gpus")

IMAGES = np.random.default_rng(0).normal(size=(16, 3, 8, 8)).astype("float32")
LABELS = np.arange(16) % 3


def network(normalized=False):
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=8, name="conv")
    x = mx.sym.BatchNorm(x, name="norm") if normalized else x
    x = mx.sym.Pooling(mx.sym.tanh(x, name="tanh"), global_pool=True, pool_type="avg", name="pool")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=3, name="fc"), name="softmax")


def train(module, epochs=2):
    mx.random.seed(1)
    np.random.seed(1)
    module.fit(
        mx.io.NDArrayIter(IMAGES, LABELS, 8),
        num_epoch=epochs,
        initializer=mx.init.Xavier(),
        optimizer_params={"learning_rate": 0.5, "momentum": 0.9},
    )
    return module


def assert_same_parameters(module, reference):
    for found, wanted in zip(module.get_params(), reference.get_params()):
        assert found.keys() == wanted.keys()
        for name, value in wanted.items():
            assert_allclose(found[name].asnumpy(), value.asnumpy(), rtol=1e-4, atol=1e-5)


def test_a_module_on_the_second_gpu_leaves_the_first_alone(two_gpus, request):
    machine = two_gpus and request.getfixturevalue("new_machine")()
    module = train(mx.mod.Module(network(normalized=True), context="gpu(1)"))
    assert module.get_outputs()[0].context == mx.gpu(1)
    assert_same_parameters(module, train(mx.mod.Module(network(normalized=True))))
    assert machine is None or machine.started == {1}


def test_two_gpus_share_the_batch_and_add_their_gradients(two_gpus):
    module = train(mx.mod.Module(network(), context=[mx.gpu(0), mx.gpu(1)]))
    (parts,) = module.get_outputs(merge_multi_context=False)
    assert [(each.context, len(each)) for each in parts] == [(mx.gpu(0), 4), (mx.gpu(1), 4)]
    assert_same_parameters(module, train(mx.mod.Module(network())))


def test_set_context_moves_a_module_and_its_momentum_both_ways():
    moving, staying = (train(mx.mod.Module(network()), 1) for _ in range(2))
    for context in (mx.gpu(0), mx.cpu()):
        moving.set_context(context)
        train(moving, 1)
        assert moving.get_outputs()[0].context == context
        assert_same_parameters(moving, train(staying, 1))


@pytest.mark.parametrize("name", ["lbsgd", "dcasgd", "nadam"])
def test_an_optimizer_resumes_on_another_device(name):
    def resumed(context):
        weight, options = mx.nd.ones((2, 3)), {"batch_scale": 2} if name == "lbsgd" else {}
        first, second = (
            mx.optimizer.get_updater(mx.optimizer.create(name, **options)) for _ in range(2)
        )
        first(0, weight * 2, weight)
        second.set_states(first.get_states())
        weight = weight.as_in_context(context)
        second(0, weight * 3, weight)
        return weight.asnumpy()

    assert_allclose(resumed(mx.gpu(0)), resumed(mx.cpu()), rtol=1e-6)


def test_a_loaders_processes_work_on_the_cpu():
    with mx.gpu(0):
        mx.nd.empty(1)
        (loaded,) = mx.gluon.data.DataLoader(LABELS, len(LABELS), num_workers=1)
    assert loaded.asnumpy().tolist() == LABELS.tolist()


def bound(context):
    module = mx.mod.Module(network(), context=context)
    module.bind([("data", (2, 3, 8, 8))], for_training=False)
    mx.random.seed(1)
    module.init_params(mx.init.Xavier())
    return module


def batch(*shape):
    return mx.io.DataBatch([mx.nd.array(np.sin(np.arange(np.prod(shape))).reshape(shape))])


def test_a_monitor_survives_a_change_of_shape():
    heard = {}
    for context in (mx.cpu(), mx.gpu(0)):
        module, monitor = bound(context), mx.monitor.Monitor(1, lambda x: x.copy(), ".*output")
        module.install_monitor(monitor)
        for shape in (2, 3, 8, 8), (5, 3, 6, 9):
            monitor.tic()
            module.forward(batch(*shape))
            heard[context, shape] = {name: value for _, name, value in monitor.queue}
            assert heard[context, shape]["conv_output"].shape == (shape[0], 8, *shape[2:])
            monitor.queue.clear()
    for (context, shape), values in heard.items():
        assert values.keys() == heard[mx.cpu(), shape].keys()
        for name, value in values.items():
            assert value.context == context
            assert_allclose(value.asnumpy(), heard[mx.cpu(), shape][name].asnumpy(), atol=1e-5)


def test_a_new_shape_compiles_nothing(forbid_compiling, monkeypatch):
    from glassnet.runtime.gpu import nvrtc

    module, reference, data = bound(mx.gpu(0)), bound(mx.cpu()), batch(3, 3, 7, 9)
    module.forward(batch(2, 3, 8, 8))
    reference.forward(data)
    forbid_compiling()
    monkeypatch.setattr(nvrtc, "cubin_of", None)
    module.forward(data)
    assert_allclose(*(m.get_outputs()[0].asnumpy() for m in (module, reference)), rtol=1e-5)


def test_a_repeated_run_is_one_graph_until_the_weights_change(emulated):
    module, reference, data = bound(mx.gpu(0)), bound(mx.cpu()), batch(2, 3, 8, 8)
    for _ in range(3):
        module.forward(data)
    before = emulated.counts.copy()
    module.forward(data)
    assert emulated.counts - before == {"graphs launched": 1}
    for each in (module, reference):
        each.set_params({name: x * 3 for name, x in each.get_params()[0].items()}, {})
        each.forward(data)
    assert_allclose(*(m.get_outputs()[0].asnumpy() for m in (module, reference)), rtol=1e-5)


def test_a_replayed_graph_draws_new_random_numbers():
    x = mx.sym.Dropout(mx.sym.var("x"), mode="always")
    for _ in range(3):
        x = mx.sym.softmax(x.transpose() * 2)
    executor = x.bind(mx.gpu(0), {"x": mx.nd.ones((9, 9), mx.gpu(0))})
    assert len({executor.forward()[0].asnumpy().tobytes() for _ in range(4)}) == 4


def test_statistics_are_computed_on_the_device(emulated):
    rows = {}
    for context in (mx.cpu(), mx.gpu(0)):
        module, data = bound(context), batch(8, 3, 16, 16)
        before = emulated.counts["bytes downloaded"]
        with mx.debug.statistics(module) as rows[context]:
            module.forward(data)
    assert emulated.counts["bytes downloaded"] - before <= 64 * len(rows[mx.gpu(0)])
    for found, wanted in zip(rows[mx.gpu(0)], rows[mx.cpu()], strict=True):
        assert found[:3] == wanted[:3]
        assert_allclose(found[3:], wanted[3:], rtol=1e-4, atol=1e-6)


def test_run_check_dump_and_the_profiler(tmp_path, capsys):
    bound(mx.cpu()).save_checkpoint(str(tmp_path / "model"), 0)
    model = [str(tmp_path / "model-symbol.json"), "--shape", "2,3,8,8", "--context", "gpu(0)"]
    assert cli.main(["check", *model]) == 0
    capsys.readouterr()
    assert cli.main(["run", *model, "--profile", "--runs", "2"]) == 0
    assert re.search(r"direct \d+x\d+", capsys.readouterr().out)
    assert cli.main(["dump", *model, "--stage", "plan", "--format", "json"]) == 0
    kernels = json.loads(capsys.readouterr().out)["kernels"].values()
    assert "reduction by teams of threads" in {kernel["algorithm"] for kernel in kernels}


def test_the_guide_runs(two_gpus, capsys):
    page = (Path(__file__).parents[2] / "docs/gpu.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert "[2. 2. 2.]" in capsys.readouterr().out


@pytest.mark.parametrize("context", ["cpu", "gpu(0)"])
def test_what_only_a_monitor_reads_does_not_keep_a_stride_from_moving(context):
    x = mx.sym.relu(mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=16))
    x = x.transpose((0, 2, 3, 1)).transpose((0, 3, 1, 2))  # without a monitor, these cancel
    x = mx.sym.Convolution(x, kernel=(1, 1), stride=(2, 2), num_filter=8)
    executor, rng = x.simple_bind(context, "null", data=(1, 1024, 16, 16)), np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = rng.normal(size=array.shape)
    unwatched, shapes = executor.forward()[0].asnumpy(), []
    executor.set_monitor_callback(lambda name, array: shapes.append(array.shape))
    np.testing.assert_array_equal(executor.forward()[0].asnumpy(), unwatched)
    assert shapes[:2] == [(1, 16, 16, 16)] * 2


def test_sparse_batches_and_lazy_updates():
    data, table = mx.sym.var("data", stype="csr"), mx.sym.var("t", shape=(9, 2), stype="row_sparse")
    rows = mx.sym.Embedding(mx.sym.var("ids"), table, 9, 2, sparse_grad=True)
    loss = mx.sym.MakeLoss(mx.sym.sin(mx.sym.dot(data, table) + rows))
    batch = [mx.nd.array(np.eye(9)[[1, 5, 1]] * 2).tostype("csr"), mx.nd.array([5, 7, 7])]
    found = []
    for context in mx.gpu(0), mx.cpu():
        module = mx.mod.Module(loss, ["data", "ids"], None, context=context)
        module.bind([("data", (3, 9)), ("ids", (3,))])
        module.set_params({"t": mx.nd.ones((9, 2))}, {})
        module.init_optimizer(optimizer_params={"momentum": 0.9, "wd": 0.1})
        for _ in range(2):
            module.forward_backward(mx.io.DataBatch(batch))
            module.update()
        found.append(module.get_params()[0]["t"].asnumpy())
    assert_allclose(*found, rtol=1e-5)
    assert np.flatnonzero(found[0][:, 0] != 1).tolist() == [1, 5, 7]
