import io
import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.runtime.plans.executable import Executable

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(24, 5)).astype("float32")
Y = (X @ RANDOM.normal(size=(5, 3))).argmax(1).astype("float32")
W, B = RANDOM.normal(size=(3, 5)).astype("float32"), np.zeros(3, "float32")
TWO = [mx.cpu(0), mx.cpu(1)]


def classifier(net=None):
    net = sym.var("data") if net is None else net
    return sym.SoftmaxOutput(sym.FullyConnected(net, num_hidden=3, name="fc"), name="softmax")


def noisy():
    net = sym.FullyConnected(sym.var("data"), num_hidden=16, name="hidden")
    return classifier(sym.Dropout(sym.relu(sym.BatchNorm(net, fix_gamma=False, name="bn"))))


def batches(size=8):
    return mx.io.NDArrayIter(X, Y, size)


def batch(rows):
    return mx.io.DataBatch([nd.array(X[:rows])], [nd.array(Y[:rows])])


def start():
    return {"fc_weight": nd.array(W), "fc_bias": nd.array(B)}


def ready(context="cpu", **options):
    module = mx.mod.Module(classifier(), context=context)
    module.bind([("data", (7, 5))], [("softmax_label", (7,))], **options)
    module.set_params(start(), {})
    return module


def values(module):
    return {name: array.asnumpy() for each in module.get_params() for name, array in each.items()}


def errors(x, y, w=W, b=B):
    scores = np.exp(x @ w.T + b)
    return scores / scores.sum(1, keepdims=True) - np.eye(3)[y.astype(int)]


class Summing(mx.kv.KVStoreBase):
    num_workers = 1

    def broadcast(self, key, value, out, priority=0):
        for array in out:
            value.copyto(array)

    def pushpull(self, key, value, out=None, priority=0):
        out[:] = sum(value)


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
@pytest.mark.parametrize("kvstore", ["local", "device", None, mx.kv.create, Summing])
def test_fit_is_gradient_descent_with_any_contexts_and_store(context, kvstore):
    module = mx.mod.Module(classifier(), context=context)
    module.fit(
        batches(), num_epoch=2, kvstore=kvstore() if callable(kvstore) else kvstore,
        optimizer_params={"learning_rate": 0.5, "wd": 0.1}, arg_params=start(),
    )  # fmt: skip
    w, b = W, B
    for rows in [slice(0, 8), slice(8, 16), slice(16, 24)] * 2:
        error = errors(X[rows], Y[rows], w, b) / 8
        w, b = w - 0.5 * (error.T @ X[rows] + 0.1 * w), b - 0.5 * error.sum(0)
    for array in module._exec_group.param_arrays[0]:
        assert_allclose(array.asnumpy(), w, atol=1e-5)
    assert_allclose(values(module)["fc_bias"], b, atol=1e-5)


def test_a_given_store_holds_the_weights_and_the_states(tmp_path):
    module, store, pulled = ready(TWO), mx.kv.create("device"), nd.zeros(3)
    module.init_optimizer(store, "adam")
    module.set_params({**start(), "fc_bias": nd.ones(3)}, {})
    module.forward_backward(batch(7))
    module.update()
    store.pull("fc_bias", pulled)
    assert_array_equal(pulled.asnumpy(), values(module)["fc_bias"])
    assert_allclose(abs(pulled.asnumpy() - 1), 0.01, rtol=1e-3)

    store.save_optimizer_states(tmp_path / "states")
    other = ready()
    other.set_params(*module.get_params())
    other.init_optimizer(None, "adam")
    other.load_optimizer_states(tmp_path / "states")
    for each in (module, other):
        each.forward_backward(batch(7))
        each.update()
    assert_allclose(values(other)["fc_weight"], values(module)["fc_weight"], atol=1e-6)


@pytest.mark.parametrize("by_file", [False, True])
def test_training_goes_on_unchanged_on_other_contexts(by_file, tmp_path):
    def step(module):
        module.forward_backward(batch(7))
        module.update()

    stayed, moved = ready(), ready()
    for module in (stayed, moved):
        module.init_optimizer(optimizer="adam")
        step(module)
    moved.set_context([mx.cpu(2), mx.cpu(1)])
    if by_file:
        moved.save_optimizer_states(tmp_path / "states")
        moved.init_optimizer(optimizer="adam", force_init=True)
        moved.load_optimizer_states(tmp_path / "states")
    for module in (stayed, moved):
        step(module)
    assert_allclose(values(moved)["fc_weight"], values(stayed)["fc_weight"], atol=1e-6)


def test_states_of_another_network_are_refused(tmp_path):
    module, other = mx.mod.Module(noisy()), ready()
    module.fit(batches(), num_epoch=1, optimizer="adam")
    module.save_optimizer_states(tmp_path / "noisy.states")
    other.init_optimizer(optimizer="adam")
    with pytest.raises(mx.MXNetError, match=r"noisy\.states.*which the module lacks"):
        other.load_optimizer_states(tmp_path / "noisy.states")
    assert (other._optimizer.num_update, other._updater.states) == (0, {})


def test_fixed_parameters_stay():
    module = mx.mod.Module(classifier(), fixed_param_names=["fc_weight"])
    module.fit(batches(), num_epoch=1, arg_params=start(), optimizer_params={"wd": 0.5})
    assert_array_equal(values(module)["fc_weight"], W)
    assert values(module)["fc_bias"].all()
    assert module._exec_group.grad_arrays[0] == [None]


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
def test_input_gradients(context):
    module = ready(context, inputs_need_grad=True)
    for rows in (7, 11, 4):
        module.forward_backward(batch(rows))
        (found,) = module.get_input_grads()
        assert_allclose(found.asnumpy(), errors(X[:rows], Y[:rows]) @ W, atol=1e-5)


def test_head_gradients_are_divided_among_contexts():
    module = mx.mod.Module(sym.square(sym.var("data")), label_names=None, context=TWO)
    module.bind([("data", (7, 5))], inputs_need_grad=True)
    module.init_params()
    module.forward(batch(7))
    module.backward([nd.array(X[7:14])])
    assert_allclose(module.get_input_grads()[0].asnumpy(), 2 * X[:7] * X[7:14])


def test_added_gradients_are_not_disturbed_by_an_update():
    module = ready(TWO, grad_req="add")
    module.init_optimizer(optimizer_params={"learning_rate": 0})
    for _ in range(2):
        module.forward_backward(batch(7))
        module.update()
    total = sum(module._exec_group.grad_arrays[1]).asnumpy()
    assert_allclose(total, 2 * errors(X[:7], Y[:7]).sum(0), atol=1e-5)


def test_the_contexts_auxiliary_states_are_averaged():
    module = mx.mod.Module(classifier(sym.BatchNorm(sym.var("data"), name="bn")), context=TWO)
    module.fit(batches(24), num_epoch=1)
    for array in module._exec_group.aux_arrays[0]:
        assert_allclose(array.asnumpy(), 0.1 * X.mean(0), atol=1e-6)


def test_a_shared_module_trains_the_same_weights_with_the_same_optimizer():
    first = ready()
    first.init_optimizer(optimizer="adam")
    second = mx.mod.Module(classifier())
    second.bind([("data", (3, 5))], [("softmax_label", (3,))], shared_module=first)
    second.forward_backward(batch(3))
    second.update()
    assert first._optimizer.num_update == 1
    assert_allclose(abs(values(first)["fc_weight"] - W), 0.01, rtol=1e-2)


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
def test_score(context):
    ends = []
    found = ready(context).score(batches(), ["acc", "ce"], score_end_callback=ends.append)
    right = errors(X, Y)[range(24), Y.astype(int)] + 1
    assert dict(found) == pytest.approx(
        {"accuracy": np.mean((X @ W.T).argmax(1) == Y), "cross-entropy": -np.log(right).mean()},
        1e-4,
    )
    assert [end.nbatch for end in ends] == [3]


def test_fit_calls_back_and_logs(caplog, capsys):
    events = []

    def end_batch(event):
        assert event.locals["data_batch"].data[0].shape == (12, 5)
        events.append((event.epoch, event.nbatch))
        event.eval_metric.reset()

    with caplog.at_level(logging.INFO):
        mx.mod.Module(classifier()).fit(
            batches(12), batches(), begin_epoch=3, num_epoch=5, batch_end_callback=[end_batch],
            epoch_end_callback=lambda epoch, _, arguments, __: events.append(sorted(arguments)),
            eval_end_callback=lambda event: events.append("scored"),
            monitor=mx.mon.Monitor(4, pattern="fc_backward_output2"),
        )  # fmt: skip
    end = [["fc_bias", "fc_weight"], "scored"]
    assert events == [(3, 0), (3, 1), *end, (4, 0), (4, 1), *end]
    for line in ("Epoch[4] Train-accuracy=0.", "Epoch[4] Time cost=", "Epoch[4] Validation-acc"):
        assert line in caplog.text
    assert caplog.text.count("fc_backward_output2") == 1
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    mx.mod.Module(classifier()).fit(batches(), num_epoch=1)
    last = terminal.getvalue().split("\r")[-1]
    assert all(part in last for part in ("Epoch 0: 100%", "3/3", "accuracy="))


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
@pytest.mark.parametrize("optimizer, options", [("sgd", {"momentum": 0.9}), ("adam", {})])
def test_resuming_gives_the_weights_of_an_unbroken_run(tmp_path, optimizer, options, context):
    def fit(module, **more):
        schedule = mx.lr_scheduler.FactorScheduler(4, 0.5)
        given = {**options, "learning_rate": 0.1, "lr_scheduler": schedule}
        module.fit(batches(), batches(), optimizer=optimizer, optimizer_params=given, **more)
        return values(module)

    mx.random.seed(1)
    unbroken, prefix = mx.mod.Module(noisy(), context=context), tmp_path / "net"
    save = mx.callback.module_checkpoint(unbroken, prefix, save_optimizer_states=True)
    wanted = fit(unbroken, num_epoch=4, epoch_end_callback=save)
    mx.random.seed(2)
    resumed = mx.mod.Module.load(prefix, 2, load_optimizer_states=True, context=context)
    np.testing.assert_equal(fit(resumed, begin_epoch=2, num_epoch=4), wanted)


def test_new_learning_rates_and_shapes_compile_and_trace_nothing(traces, monkeypatch):
    module = mx.mod.Module(noisy())
    module.bind([("data", (8, 5))], [("softmax_label", (8,))])
    module.init_params()
    module.init_optimizer(optimizer="adam")

    def step(rows):
        before = values(module)["fc_weight"]
        module._optimizer.set_learning_rate(1 / rows)
        module.forward_backward(batch(rows))
        module.update()
        assert (values(module)["fc_weight"] != before).any()

    step(8)
    step(9)
    traces.clear()
    monkeypatch.setattr(Executable, "__init__", lambda *a, **k: pytest.fail("compiled"))
    for rows in (24, 3, 17):
        step(rows)
    assert not traces


SEEDED_RUN = """
import hashlib, numpy as np, glassnet as mx
mx.random.seed(5)
net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=32)
net = mx.sym.Dropout(mx.sym.relu(mx.sym.BatchNorm(net, fix_gamma=False)))
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=10), name="softmax")
data = mx.io.NDArrayIter(mx.nd.random.normal(shape=(96, 8, 18, 18)), np.arange(96) % 10, 48)
module = mx.mod.Module(net)
module.fit(data, num_epoch=2, optimizer="adam")
arrays = [array.asnumpy() for each in module.get_params() for array in each.values()]
assert all(np.isfinite(array).all() for array in arrays)
print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""


def test_the_same_seed_gives_the_same_bits_at_any_thread_count():
    def digest(threads):
        environment = {**os.environ, "OMP_NUM_THREADS": threads, "MXNET_ENFORCE_DETERMINISM": "1"}
        return subprocess.check_output([sys.executable, "-c", SEEDED_RUN], env=environment)

    assert digest("1") == digest("2") == digest("5")


@pytest.mark.parametrize(
    "call, complaint",
    [
        (lambda: ready().update(), "call init_optimizer first"),
        (lambda: ready().backward(), "needs a forward pass"),
        (lambda: ready(for_training=False).backward(), "for_training=True"),
        (lambda: ready().get_input_grads(), "inputs_need_grad=True"),
        (lambda: ready().init_optimizer("dist_async"), "not supported"),
        (lambda: ready().init_optimizer(3), "kvstore must be"),
        (lambda: ready().init_optimizer(optimizer=3), "optimizer must be"),
        (lambda: ready().save_checkpoint("unwritten", 0, True), "call init_optimizer first"),
    ],
)
def test_wrong_calls(call, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        call()


def test_an_optimizer_that_ignores_the_batch_size_is_pointed_out():
    with pytest.warns(UserWarning, match="rescale_grad is 1"):
        ready().init_optimizer(optimizer=mx.optimizer.SGD())
