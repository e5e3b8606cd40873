import json
import math

import numpy as np
import pytest

import glassnet as mx

LABELS = np.array([0, 1, 1, 1, 0, 1])
ONES = np.array([0.2, 0.9, 0.4, 0.7, 0.6, 0.8])
SCORES = np.stack([1 - ONES, ONES], 1)
ENTROPY = -np.log([0.8, 0.9, 0.4, 0.7, 0.4, 0.8]).mean()
ERRORS = LABELS - ONES

CASES = [
    ("acc", {}, SCORES, 4 / 6),
    ("acc", {}, ONES.round(), 4 / 6),
    ("top_k_acc", {"top_k": 2}, np.insert(SCORES, 2, 0.5, 1), 4 / 6),
    ("ce", {}, SCORES, ENTROPY),
    ("nll_loss", {}, SCORES, ENTROPY),
    ("perplexity", {"ignore_label": None}, SCORES, math.exp(ENTROPY)),
    ("perplexity", {"ignore_label": 1}, SCORES, (0.8 * 0.4) ** -0.5),
    ("f1", {}, SCORES, (2 / 3 + 0.8) / 2),
    ("f1", {"average": "micro"}, SCORES, 0.75),
    ("mcc", {}, SCORES, 0.25),
    ("mcc", {"average": "micro"}, SCORES, 0.25),
    ("pcc", {}, SCORES, 0.25),
    ("mae", {}, ONES[:, None], abs(ERRORS).mean()),
    ("mse", {}, ONES, (ERRORS**2).mean()),
    ("rmse", {}, ONES, np.sqrt((ERRORS**2).reshape(2, 3).mean(1)).mean()),
    ("pearsonr", {"average": "micro"}, ONES, np.corrcoef(LABELS, ONES)[0, 1]),
    ("loss", {}, ONES, 0.6),
]


def feed(metric, preds, part):
    metric.update([mx.nd.array(LABELS[part])], [mx.nd.array(preds[part])])
    return metric


@pytest.mark.parametrize(("name", "options", "preds", "expected"), CASES)
def test_local_and_global_values(name, options, preds, expected):
    metric = mx.metric.create(name, **options)
    twin = mx.metric.create(json.dumps(metric.get_config()))
    assert math.isnan(metric.get()[1])
    feed(metric, preds, slice(3)).reset_local()
    feed(metric, preds, slice(3, 6))
    assert metric.get_global()[1] == pytest.approx(expected, rel=1e-6)
    np.testing.assert_equal(metric.get(), feed(twin, preds, slice(3, 6)).get())
    metric.reset()
    assert math.isnan(metric.get_global()[1])


def test_a_composite_reports_each_of_its_metrics():
    def count(label, pred):
        return label.sum(), len(pred)

    metric = feed(mx.metric.create(["acc", [mx.metric.np(count), lambda *_: 7]]), SCORES, ...)
    expected = {"accuracy": 4 / 6, "count": 4 / 6, "custom(<lambda>)": 7}
    assert dict(metric.get_name_value()) == pytest.approx(expected)
    assert metric.get_metric(0).num_inst == 6
    assert mx.metric.create(mx.metric.create(["ce"]).get_config()).get()[0] == ["cross-entropy"]


def test_names_choose_the_arrays():
    metric = mx.metric.Accuracy(output_names=["b"], label_names=["y"])
    labels, scores = mx.nd.array(LABELS), mx.nd.array(SCORES)
    metric.update_dict({"x": 1 - labels, "y": labels}, {"a": -scores, "b": scores})
    assert metric.get() == ("accuracy", 4 / 6)
    with pytest.raises(ValueError, match="wants 'b', but is given a"):
        metric.update_dict({"y": labels}, {"a": scores})


def test_a_subclass_without_global_counts_reports_its_local_ones():
    class Size(mx.metric.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric += labels[0].size
            self.num_inst += 1

    assert feed(Size("size"), SCORES, ...).get_global_name_value() == [("size", 6)]


def test_mistakes_are_named():
    labels, scores = mx.nd.array([0, 1, 2]), mx.nd.ones((3, 2))
    for name, given, message in [
        ("acc", [labels] * 2, r"labels \(2\) do not match the predictions \(1\)"),
        ("acc", [labels[:2]], "2 labels for 3 predictions"),
        ("f1", [labels], "two classes"),
        ("ce", [labels], "2 classes, but no 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            mx.metric.create(name).update(given, [scores])
    with pytest.raises(mx.MXNetError, match="did you mean 'accuracy'"):
        mx.metric.create("acuracy")


def test_the_registry_serves_any_class():
    class Base:
        def __init__(self, size=0):
            self.size = size

    class Child(Base):
        pass

    mx.registry.get_register_func(Base, "thing")(Child)
    mx.registry.get_alias_func(Base, "thing")("kid")(Child)
    create = mx.registry.get_create_func(Base, "thing")
    assert mx.registry.get_registry(Base) == {"child": Child, "kid": Child}
    made = [create("KID", 2), create(thing="child", size=2), create('["kid", {"size": 2}]')]
    assert {(type(each), each.size) for each in made} == {(Child, 2)}


def test_pearson_merges_variances():
    metric, start = mx.metric.PearsonCorrelation(average="micro"), ONES[:2]
    merged = metric.update_variance(ONES[2:], 2, start.mean(), 2 * start.var())
    assert merged == pytest.approx((6, ONES.mean(), 6 * ONES.var()))
