import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import gluon
from glassnet.gluon.contrib import estimator as est

X = np.random.default_rng(0).random((12, 3), "float32")
Y = (X[:, 0] > 0.5).astype("float32")
BATCHES = gluon.data.DataLoader(gluon.data.ArrayDataset(X, Y), 4)


def make(context="cpu", **options):
    net = gluon.nn.Dense(2)
    net.initialize(mx.init.Constant(0.1), context)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    return est.Estimator(net, loss, trainer=trainer, context=context, **options)


@pytest.mark.parametrize("context", ["cpu", "cpu(0), cpu(1)"])
def test_fit_is_the_plain_loop(context, capsys):
    fitted, plain = make(context), make()
    fitted.fit(BATCHES, BATCHES, epochs=2)
    for x, y in [*BATCHES, *BATCHES]:
        with mx.autograd.record():
            loss = plain.loss(plain.net(x), y)
        loss.backward()
        plain.trainer.step(4)
    assert_allclose(fitted.net.weight.data("cpu"), plain.net.weight.data(), 1e-5)
    scores = plain.net(mx.nd.array(X))
    expected = {
        "validation accuracy": np.mean(scores.asnumpy().argmax(1) == Y),
        "validation softmaxcrossentropyloss": plain.loss(scores, mx.nd.array(Y)).mean().asscalar(),
    }
    assert dict(each.get() for each in fitted.val_metrics) == pytest.approx(expected, 1e-5)
    assert "training accuracy: " in capsys.readouterr().out


def test_handlers_hear_in_order_and_replace_defaults():
    heard = []

    class Listener(est.EpochBegin, est.BatchEnd, est.TrainEnd):
        def epoch_begin(self, estimator):
            heard.append("epoch")

        def batch_end(self, estimator, **details):
            heard.append(sorted(details))

        def train_end(self, estimator):
            heard.append("end")

    class NoStep(est.GradientUpdateHandler):
        def batch_end(self, estimator, **details):
            heard.append("step")

    estimator = make()
    estimator.fit(BATCHES, batches=4, event_handlers=[Listener(), NoStep()])
    batch = ["step", ["batch", "label", "loss", "pred"]]
    assert heard == ["epoch", *batch * 3, "epoch", *batch, "end"]
    assert_allclose(estimator.net.weight.data(), np.full((2, 3), 0.1))


@pytest.mark.parametrize(
    ("name", "values", "options", "last"),
    [
        ("loss", [5, 4, 4, 3, 3, 3], {}, 2),
        ("loss", [5, 4, 4, 3, 3, 3, 3], {"patience": 2}, 5),
        ("loss", [1, 2, 3, 3], {"mode": "max"}, 3),
        ("accuracy", [1, 2, 2.05, 3], {"min_delta": 0.1}, 2),
        ("f1", [1, 2, 3], {"baseline": 2.5, "patience": 2}, 1),
    ],
)
def test_early_stopping(name, values, options, last):
    metric, values = mx.metric.Loss(name), iter(values)
    metric.get = lambda: (name, next(values))
    handler = est.EarlyStoppingHandler(metric, **options)
    make().fit(BATCHES, epochs=9, event_handlers=handler)
    assert (handler.stopped_epoch, handler.current_epoch) == (last, last + 1)


def test_checkpoints_are_pruned_and_resumed(tmp_path):
    whole, first, second = make(), make(), make()
    whole.fit(BATCHES, epochs=4)
    options = {"monitor": first.train_metrics[1], "save_best": True, "max_checkpoints": 2}
    first.fit(BATCHES, epochs=3, event_handlers=est.CheckpointHandler(tmp_path, **options))
    stems = {"model-best", "model-epoch1batch6", "model-epoch2batch9", "model-symbol"}
    assert {path.stem for path in tmp_path.iterdir()} == stems
    resuming = est.CheckpointHandler(tmp_path, resume_from_checkpoint=True)
    second.fit(BATCHES, epochs=4, event_handlers=resuming)
    assert_array_equal(second.net.weight.data(), whole.net.weight.data())
    assert (tmp_path / "model-epoch3batch12.states").exists()
    with pytest.raises(ValueError, match="nothing is left to do"):
        second.fit(BATCHES, epochs=4, event_handlers=resuming)


def test_periods_of_batches(tmp_path, capsys):
    estimator, calls = make(), []
    handlers = [
        est.CheckpointHandler(tmp_path, epoch_period=None, batch_period=2),
        est.ValidationHandler(BATCHES, lambda **_: calls.append(1), None, batch_period=3),
        est.LoggingHandler(2),
    ]
    estimator.fit(BATCHES, batches=5, event_handlers=handlers)
    assert {each.stem for each in tmp_path.glob("*.params")} == {
        "model-epoch0batch1",
        "model-epoch1batch3",
    }
    assert len(calls) == 1 and "[Epoch 0][Batch 2][Samples 12]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either epochs=None or batches=None"),
        ({"epochs": 1, "batches": 1}, "either"),
        ({"epochs": 1, "event_handlers": [print]}, "a handler inherits"),
        ({"epochs": 1, "val_data": X}, "must be a DataLoader"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make().fit(BATCHES, **arguments)


def test_a_metric_that_nothing_updates_cannot_be_logged():
    stranger = mx.metric.Accuracy(name="mine")
    logger = est.LoggingHandler(metrics=[stranger])
    with pytest.raises(ValueError, match="nothing updates the metric 'mine'"):
        make().fit(BATCHES, epochs=1, event_handlers=[logger])
    make().fit(BATCHES, epochs=1, event_handlers=[logger, est.MetricHandler([stranger])])
    assert stranger.num_inst == len(X)
