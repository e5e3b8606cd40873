import itertools
import logging
from types import SimpleNamespace

import pytest

import glassnet as mx


@pytest.fixture
def lines(caplog, monkeypatch):
    """Runs a callback over batches whose loss is their number, a second passing at each look."""
    monkeypatch.setattr(mx.callback, "time", SimpleNamespace(time=itertools.count().__next__))
    caplog.set_level(logging.INFO)

    def run(callback, batches):
        metric = mx.metric.Loss()
        for batch in batches:
            metric.update(None, mx.nd.array([batch]))
            callback(mx.model.BatchEndParam(3, batch, metric, None))
        return caplog.messages

    return run


def test_speedometer(lines):
    assert lines(mx.callback.Speedometer(8, 2), [0, 1, 2, 3, 4, 0]) == [
        "Epoch[3] Batch [0-2]\tSpeed: 16.00 samples/sec\tloss=1.000000",
        "Epoch[3] Batch [2-4]\tSpeed: 16.00 samples/sec\tloss=3.500000",
    ]


def test_log_train_metric(lines):
    logged = lines(mx.callback.log_train_metric(2, auto_reset=True), range(3))
    assert logged == [
        "Iter[3] Batch[0] Train-loss=0.000000",
        "Iter[3] Batch[2] Train-loss=1.500000",
    ]


def test_progress_bar(lines):
    assert lines(mx.callback.ProgressBar(3, 6), [1, 3]) == ["[==----] 34%\r", "[======] 100%\r"]


def test_validation(lines):
    logged = lines(mx.callback.LogValidationMetricsCallback(), [2])
    assert logged == ["Epoch[3] Validation-loss=2.000000"]


def test_checkpoints_come_every_period(tmp_path):
    saves = []
    module = SimpleNamespace(save_checkpoint=lambda *args: saves.append(args))
    for epoch in range(5):
        mx.callback.do_checkpoint(tmp_path / "m", 2)(epoch, mx.sym.var("x"), {}, {})
        mx.callback.module_checkpoint(module, "m", 3, True)(epoch)
    names = sorted(each.name for each in tmp_path.iterdir())
    assert names == ["m-0002.params", "m-0004.params", "m-symbol.json"]
    assert saves == [("m", 3, True)]
