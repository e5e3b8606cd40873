"""The modules and names that are too small for test files of their own."""

import numpy as np
import pytest

import glassnet as mx


def test_bulk_size_is_restored():
    with mx.engine.bulk(5):
        assert mx.engine.set_bulk_size(7) == 5
    assert mx.engine.set_bulk_size(0) == 0


def test_features():
    features = mx.runtime.Features()
    assert list(features.values()) == mx.runtime.feature_list()
    assert features.is_enabled("int64_tensor_size") and not features["MKLDNN"].enabled
    with pytest.raises(RuntimeError, match="did you mean 'MKLDNN'"):
        features.is_enabled("mkdnn")


def test_a_logger_is_set_up_once(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger(str(tmp_path), str(tmp_path / "log"), level=mx.log.INFO)
    logger.info("once")
    logger.handlers.pop().close()
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith("I") and line.endswith("] once")


def test_contrib_has_the_contrib_operators():
    assert mx.contrib.nd.ROIAlign is mx.nd.contrib.ROIAlign
    assert mx.contrib.sym.MultiBoxPrior is mx.sym.contrib.MultiBoxPrior


def test_a_loader_as_an_iterator():
    data, label = mx.nd.ones((2, 3)), mx.nd.array([5, 6], dtype="int32")
    batches = mx.contrib.io.DataLoaderIter([(data, label), (data[:1], label[:1])])
    for _ in range(2):
        found = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
        assert found == [([5, 6], 0), ([5, 0], 1)]
        batches.reset()
    assert batches.getlabel()[0].dtype == np.float32


def test_sparse_namespaces_have_their_own_operators_and_the_ordinary_ones():
    assert mx.sym.sparse.dot is mx.sym.op.dot
    assert "history" in mx.sym.sparse.adagrad_update(lr=1, name="s").list_inputs()[-1]
    weight = mx.nd.sparse.adagrad_update(mx.nd.ones(1), mx.nd.ones(1), mx.nd.zeros(1), lr=0.25)
    assert weight.asscalar() == pytest.approx(0.75)
    assert "_sparse_adagrad_update" in mx.operator.get_all_registered_operators()


def test_zipfian_classes_are_drawn_as_often_as_expected():
    mx.random.seed(0)
    classes = mx.nd.arange(5)
    symbols = mx.sym.Group(mx.sym.contrib.rand_zipfian(mx.sym.var("classes"), 20_000, 5))
    for found in mx.nd.contrib.rand_zipfian(classes, 20_000, 5), symbols.eval(classes=classes):
        drawn, of_true, of_drawn = (each.asnumpy() for each in found)
        np.testing.assert_allclose(of_true, np.diff(np.log(np.arange(1, 7))) / np.log(6) * 20_000)
        np.testing.assert_allclose(np.bincount(drawn), of_true, rtol=0.1)
        np.testing.assert_allclose(of_drawn, of_true[drawn])


def test_a_symbol_says_that_it_has_no_values():
    with pytest.raises(mx.base.NotImplementedForSymbol, match="asnumpy needs an NDArray"):
        mx.sym.var("x").asnumpy()


@pytest.mark.parametrize("rollover, order", [(True, [0, 3, 6, 1, 4, 2, 5]), (False, [0, 3, 6])])
def test_interval_sampler(rollover, order):
    sampler = mx.gluon.contrib.data.IntervalSampler(7, 3, rollover)
    assert (list(sampler), len(sampler)) == (order, len(order))
