import sys
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet.contrib import autograd, text
from glassnet.contrib.svrg_optimization import SVRGModule


def test_a_vocabulary_numbers_the_commonest_tokens_first():
    counter = text.utils.count_tokens_from_str("c b  B\na a <pad> d", to_lower=True)
    assert counter == Counter(a=2, b=2, c=1, d=1) + Counter(["<pad>"])
    vocabulary = text.vocab.Vocabulary(counter, most_freq_count=3, reserved_tokens=["<pad>"])
    assert vocabulary.idx_to_token == ["<unk>", "<pad>", "a", "b", "c"]
    assert vocabulary.to_indices(["b", "d"]) == [3, 0] and vocabulary.to_tokens(2) == "a"
    assert len(text.vocab.Vocabulary(counter, min_freq=2)) == 3
    with pytest.raises(ValueError, match="no token -1"):
        vocabulary.to_tokens([-1])


def test_word_vectors_are_read_combined_and_updated(tmp_path):
    (tmp_path / "fasttext").mkdir()
    path = tmp_path / "fasttext" / "wiki.simple.vec"
    path.write_text("2 2\r\na 1 2 \r\n\r\nb 3 4 \r\n", "utf-8-sig")
    vectors = text.embedding.create("fasttext", embedding_root=tmp_path, reserved_tokens=["<s>"])
    assert vectors.idx_to_vec.asnumpy().tolist() == [[0, 0], [0, 0], [1, 2], [3, 4]]
    assert vectors.get_vecs_by_tokens("B", lower_case_backup=True).asnumpy().tolist() == [3, 4]
    ones = text.embedding.CustomEmbedding(path, init_unknown_vec=mx.nd.ones)
    both = text.embedding.CompositeEmbedding(text.vocab.Vocabulary(Counter("bz")), [vectors, ones])
    both.update_token_vectors("<unk>", mx.nd.arange(4))
    found = both.get_vecs_by_tokens(["b", "z", "a"]).asnumpy().tolist()
    assert found == [[3, 4, 3, 4], [0, 0, 1, 1], [0, 1, 2, 3]]
    with pytest.raises(mx.MXNetError, match="put the file at"):
        text.embedding.GloVe(embedding_root=tmp_path)


@pytest.mark.parametrize("line", ["b 3", "b", "b 3 x"])
def test_a_bad_line_of_vectors_is_named(tmp_path, line):
    (tmp_path / "vectors").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(mx.MXNetError, match="line 2"):
        text.embedding.CustomEmbedding(tmp_path / "vectors")


def test_wikitext_pairs_each_word_with_the_next(tmp_path):
    (tmp_path / "wiki.valid.tokens").write_text(" a b a \n\n c\n")
    dataset = mx.gluon.contrib.data.WikiText2(tmp_path, "validation", seq_len=2)
    words = [[dataset.vocabulary.to_tokens(x.asnumpy().tolist()) for x in pair] for pair in dataset]
    assert words == [[["a", "b"], ["b", "a"]], [["a", "<eos>"], ["<eos>", "c"]]]


def test_the_old_autograd_differentiates_chosen_arguments():
    x, y = mx.nd.array([2]), mx.nd.array([3])
    gradients, result = autograd.grad_and_loss(lambda x, y: x * x * y)(x, y)
    assert [each.asscalar() for each in (*gradients, result)] == [12, 4, 12]
    assert [each.asscalar() for each in autograd.grad(lambda x, y: x * y, 1)(x, y)] == [2]
    with autograd.train_section(), autograd.test_section():
        assert not (mx.autograd.is_training() or mx.autograd.is_recording())


@pytest.mark.parametrize("contexts", [1, 2])
def test_svrg_follows_its_formula(contexts):
    random = np.random.default_rng(0)
    x, y, weight = random.standard_normal((8, 3)), random.standard_normal(8), np.ones(3)
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    net = mx.sym.LinearRegressionOutput(scores, name="softmax")
    module = SVRGModule(net, context=list(map(mx.cpu, range(contexts))), update_freq=2)
    module.fit(
        mx.io.NDArrayIter(x, y, 4), eval_metric="mse", optimizer_params={"learning_rate": 0.1},
        initializer=mx.init.One(), num_epoch=3,
    )  # fmt: skip

    def gradient(weight, rows):
        return x[rows].T @ (x[rows] @ weight - y[rows]) / len(x[rows])

    for epoch in range(3):
        if epoch % 2 == 0:
            old, mean = weight, gradient(weight, slice(8))
        for rows in slice(4), slice(4, 8):
            weight = weight - 0.1 * (gradient(weight, rows) - gradient(old, rows) + mean)
    assert_allclose(module.get_params()[0]["fc_weight"].asnumpy()[0], weight, 1e-5)


def test_metrics_go_to_tensorboard(monkeypatch):
    monkeypatch.setitem(sys.modules, "mxboard", mxboard := mock.Mock())
    metric = mx.metric.MAE()
    metric.update([mx.nd.array([1])], [mx.nd.array([3])])
    callback = mx.contrib.tensorboard.LogMetricsCallback("logs", "train")
    callback(mx.model.BatchEndParam(4, 0, metric, None))
    mxboard.SummaryWriter("logs").add_scalar.assert_called_once_with("train-mae", 2, global_step=4)
