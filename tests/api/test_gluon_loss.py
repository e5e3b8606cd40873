import itertools

import numpy as np
import pytest

import glassnet as mx
from glassnet.gluon import loss

random = np.random.default_rng(0)
X, Y, Z = random.standard_normal((3, 4, 3))
SIGNS, CLASSES, WEIGHTS = np.sign(Y), np.array([2, 0, 1, 1]), random.uniform(1, 2, (4, 1))
BITS, SIGMOID, COUNTS = (SIGNS + 1) / 2, 1 / (1 + np.exp(-X)), np.arange(12.0).reshape(4, 3)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def binary(positive_weight=1):
    return -(positive_weight * BITS * np.log(SIGMOID) + (1 - BITS) * np.log(1 - SIGMOID))


def divergence(target, model):
    return (target * np.log(target / model)).sum(1)


COSINES = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
STIRLING = [n * np.log(n) - n + np.log(2 * np.pi * n) / 2 for n in range(2, 12)]
CASES = [
    (loss.L2Loss(3), (X, Y.ravel()), 1.5 * ((X - Y) ** 2).mean(1)),
    (loss.L1Loss(batch_axis=1), (X, Y, WEIGHTS), (abs(X - Y) * WEIGHTS).mean(0)),
    (
        loss.HuberLoss(2),
        (3 * X, 0 * X),
        np.where(abs(X) > 2 / 3, 3 * abs(X) - 1, 2.25 * X**2).mean(1),
    ),
    (loss.SigmoidBCELoss(), (X, BITS, None, WEIGHTS), binary(WEIGHTS).mean(1)),
    (loss.SigmoidBCELoss(True), (SIGMOID, BITS, WEIGHTS), (binary() * WEIGHTS).mean(1)),
    (loss.SigmoidBCELoss(), ([[1e4], [-1e4]], [0, 0]), [1e4, 0]),
    (loss.LogisticLoss(), (X, SIGNS), binary().mean(1)),
    (loss.SoftmaxCELoss(), (X, CLASSES), -np.log(softmax(X))[range(4), CLASSES]),
    (loss.SoftmaxCELoss(-1, False, True), (X, softmax(Y)), -(X * softmax(Y)).sum(1)),
    (loss.KLDivLoss(False), (X, softmax(Y)), divergence(softmax(Y), softmax(X))),
    (loss.HingeLoss(2), (X, SIGNS), np.maximum(2 - X * SIGNS, 0).mean(1)),
    (loss.SquaredHingeLoss(), (X, SIGNS), (np.maximum(1 - X * SIGNS, 0) ** 2).mean(1)),
    (loss.TripletLoss(), (X, Y, Z), np.maximum(((X - Y) ** 2 - (X - Z) ** 2).sum(1) + 1, 0)),
    (
        loss.PoissonNLLLoss(compute_full=True),
        (X, COUNTS),
        [(np.exp(X) - COUNTS * X).mean() + sum(STIRLING) / 12],
    ),
    (
        loss.CosineEmbeddingLoss(margin=-0.5),
        (X, Y, [1, 1, -1, -1]),
        np.r_[1 - COSINES[:2], np.maximum(COSINES[2:] + 0.5, 0)][:, None],
    ),
    (
        loss.SDMLLoss(0.3, weight=2),
        (X, Y),
        2 * divergence(0.1 + 0.6 * np.eye(4), softmax(-((X[:, None] - Y) ** 2).sum(2))),
    ),
]


@pytest.mark.parametrize("block, inputs, expected", CASES, ids=[type(c[0]).__name__ for c in CASES])
def test_values(block, inputs, expected):
    arrays = [None if each is None else mx.nd.array(each) for each in inputs]
    for compiled in (False, True):
        block.hybridize(compiled)
        found = block(*arrays).asnumpy()
        assert found.shape == np.shape(expected)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("lengths", [None, [1]])
def test_ctc_sums_over_alignments(lengths):
    wanted, chances = [0, 1] if lengths is None else [0], softmax(X)
    total = sum(
        chances[range(4), path].prod()
        for path in itertools.product(range(3), repeat=4)
        if [label for label, _ in itertools.groupby(path) if label != 2] == wanted
    )
    label_lengths = lengths and mx.nd.array(lengths)
    found = loss.CTCLoss()(mx.nd.array(X[None]), mx.nd.array([[0, 1]]), None, label_lengths)
    np.testing.assert_allclose(found.asnumpy(), [-np.log(total)], 1e-5)


def test_logistic_gradient_is_right_at_zero():
    logits = mx.nd.zeros((2, 1))
    logits.attach_grad()
    with mx.autograd.record():
        cost = loss.SigmoidBCELoss()(logits, mx.nd.array([0, 1]))
    cost.backward()
    np.testing.assert_allclose(logits.grad.asnumpy(), [[0.5], [-0.5]], 1e-6)
