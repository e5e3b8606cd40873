import hashlib
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet import autograd, gluon, nd
from glassnet.gluon import utils

ROWS = np.arange(6.0).reshape(6, 1)


def weight(ctx=None, **kwargs):
    parameter = gluon.Parameter("w", shape=(1,), init="ones", **kwargs)
    parameter.initialize(ctx=ctx)
    return parameter


def backward(parameter):
    parts = utils.split_and_load(ROWS, parameter.list_ctx())
    with autograd.record():
        losses = [(part * parameter.data(part.context) - 1) ** 2 for part in parts]
    autograd.backward(losses)


def train(parameter, trainer, steps):
    for _ in range(steps):
        backward(parameter)
        trainer.step(len(ROWS))
    return [each.asscalar() for each in parameter.list_data()]


def test_a_step_scales_by_the_batch_size_and_the_multipliers():
    w = weight(lr_mult=0.5, wd_mult=2)
    trainer = gluon.Trainer([w, w], "sgd", {"learning_rate": 1, "wd": 0.25})
    trainer.set_learning_rate(0.1)
    assert_allclose(train(w, trainer, 1), 1 - 0.05 * ((2 * ROWS * (ROWS - 1)).mean() + 0.5), 1e-6)


@pytest.mark.parametrize("options", [{}, {"update_on_kvstore": False}, {"kvstore": "local"}])
@pytest.mark.parametrize("ctx", ["cpu(1)", "cpu(1), cpu(2), cpu(3)"])
def test_contexts_and_resuming_do_not_change_the_result(ctx, options, tmp_path):
    settings, alone, w = {"learning_rate": 0.3}, weight(), weight(ctx)
    (wanted,) = train(alone, gluon.Trainer([alone], "adam", settings), 5)
    trainer = gluon.Trainer([w], "adam", settings, **options)
    train(w, trainer, 2)
    trainer.save_states(tmp_path / "states")
    resumed = gluon.Trainer([w], "adam", **options)
    resumed.load_states(tmp_path / "states")
    assert resumed.learning_rate == 0.3
    assert_allclose(train(w, resumed, 3), wanted, atol=1e-5)


def test_gradients_can_be_changed_between_the_halves_of_a_step():
    w = weight("cpu(0), cpu(1)")
    trainer = gluon.Trainer([w], "sgd", {"learning_rate": 1}, update_on_kvstore=False)
    backward(w)
    trainer.allreduce_grads()
    assert [utils.clip_global_norm([each], 0.25) for each in w.list_grad()] == [80, 80]
    trainer.update(1)
    assert_allclose([each.asscalar() for each in w.list_data()], 0.75)


def test_a_stale_gradient_is_refused_or_skipped():
    used, unused = weight(), weight()
    trainer = gluon.Trainer([used, unused], "sgd", {"wd": 1})
    backward(used)
    with pytest.raises(UserWarning, match="ignore_stale_grad"):
        trainer.step(1)
    assert used.data().asscalar() == 1
    trainer.step(1, ignore_stale_grad=True)
    assert used.data().asscalar() < 1 == unused.data().asscalar()


def test_a_sparse_gradient_steps_only_its_rows():
    table = gluon.Parameter("table", shape=(3, 1), init="ones", grad_stype="row_sparse")
    table.initialize()
    with autograd.record():
        rows = nd.Embedding(nd.array([1]), table.data(), input_dim=3, output_dim=1)
    rows.backward()
    gluon.Trainer([table], "sgd", {"learning_rate": 0.25, "wd": 1}).step(1)
    assert table.data().asnumpy().ravel().tolist() == [1, 0.5, 1]


def test_split_data():
    parts = utils.split_data(nd.arange(7).reshape(1, 7), 3, batch_axis=1, even_split=False)
    assert [part.asnumpy().tolist() for part in parts] == [[[0, 1, 2]], [[3, 4]], [[5, 6]]]
    with pytest.raises(ValueError, match="even_split"):
        utils.split_data(nd.arange(7), 3)


def test_clip_global_norm_leaves_small_arrays_and_warns_of_nan():
    arrays = [nd.array([3]), nd.array([4], dtype="float16")]
    assert utils.clip_global_norm(arrays, 10, check_isfinite=False).asscalar() == 5
    assert [each.asscalar() for each in arrays] == [3, 4]
    with pytest.warns(UserWarning, match="nan"):
        utils.clip_global_norm([nd.array([np.nan])], 1)


@pytest.fixture
def server(monkeypatch):
    """Answers with the first `sent[0]`, `sent[1]`, ... bytes of b"weights"."""
    monkeypatch.setenv("no_proxy", "*")
    sent = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "7")
            self.end_headers()
            self.wfile.write(b"weights"[: sent.pop(0)])

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        thread = threading.Thread(target=running.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{running.server_port}/model.bin?version=1", sent
        running.shutdown()
        thread.join()


def test_download_retries_checks_and_keeps_what_is_there(server, tmp_path):
    (url, sent), digest = server, hashlib.sha1(b"weights").hexdigest()
    sent += [3, 7]
    name = utils.download(url, tmp_path)
    assert name == str(tmp_path / "model.bin") and utils.check_sha1(name, digest)
    assert utils.download(url, name, sha1_hash=digest) == name and not sent
    sent.append(7)
    with pytest.raises(mx.MXNetError, match="SHA-1"):
        utils.download(url, name, sha1_hash="0" * 40, retries=0)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"weights"]


def test_a_store_of_the_users_sums_the_gradients():
    class TwoWorkers(mx.kv.TestStore):
        def pushpull(self, key, value, out=None, priority=0):
            super().pushpull(key, [*value, *value], out)

    alone, w = weight(), weight("cpu(0), cpu(1)")
    (wanted,) = train(alone, gluon.Trainer([alone], "sgd", {"learning_rate": 0.02}), 2)
    assert_allclose(train(w, gluon.Trainer([w], "sgd", kvstore=TwoWorkers()), 2), wanted, 1e-6)
    with pytest.raises(ValueError, match="update_on_kvstore"):
        train(w, gluon.Trainer([w], "sgd", kvstore="teststore", update_on_kvstore=True), 1)
