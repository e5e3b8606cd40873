"""Gradients that are a matter of definition: losses, blocks, kinks and moving statistics."""

from dataclasses import replace

import nn_reference as ref
import nn_samples
import numpy as np
import pytest
from samples import Sample, assert_same

import glassnet as mx
from glassnet._support.errors import MXNetError
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.training import TrainingProgram

HEAD = 3.0
_random = np.random.default_rng(0)
X, TARGETS, PLANES = (_random.normal(size=shape) for shape in [(3, 4), (3, 4), (2, 4, 3)])
LABELS, PLANE_LABELS = np.array([2.0, 0, 3]), np.array([[1.0, 0, 3], [2, 2, 0]])
HOT, KEPT = np.eye(4)[[2, 0, 3]], np.array([[1], [0], [1]])
ERROR = ref.softmax(X) - HOT
PLANE_ERROR = ref.softmax(PLANES, 1) - np.eye(4)[np.int64(PLANE_LABELS)].swapaxes(1, 2)
SIDES = 1 - 2 * HOT


def case(op_name, inputs, gradient, **attrs):
    """The gradient of the first input, when that of each output is `HEAD` everywhere."""
    inputs = [np.asarray(each, "float64") for each in inputs]
    return Sample(op_name, inputs, attrs, training=True), gradient


def pulled(average):
    return HEAD + 0.5 * (0.9 / (1 - average) - 0.1 / average)


SAMPLES = [
    case("SoftmaxOutput", [X, LABELS], 2 * ERROR, grad_scale=2),
    case("SoftmaxOutput", [X, LABELS], ERROR / 3, normalization="batch"),
    case("SoftmaxOutput", [X, LABELS], ERROR * ref.softmax(X), out_grad=True),
    case("SoftmaxOutput", [X, LABELS], ERROR + 0.4 * HOT - 0.1, smooth_alpha=0.3),
    case("SoftmaxOutput", [X, LABELS], ERROR * KEPT / 2,
         use_ignore=True, ignore_label=0, normalization="valid"),
    case("SoftmaxOutput", [X, [-1] * 3], 0, use_ignore=True, normalization="valid"),
    case("SoftmaxOutput", [X, [9, 0, -5]], ref.softmax(X) - HOT * (1 - KEPT)),
    case("SoftmaxOutput", [X, TARGETS], ref.softmax(X) - TARGETS, normalization="batch"),
    case("SoftmaxOutput", [PLANES, PLANE_LABELS], PLANE_ERROR / 3, multi_output=True),
    case("SoftmaxOutput", [PLANES.swapaxes(1, 2), PLANE_LABELS], PLANE_ERROR.swapaxes(1, 2) / 6,
         preserve_shape=True, normalization="batch"),
    case("LinearRegressionOutput", [X, TARGETS], (X - TARGETS) / 2, grad_scale=2),
    case("MAERegressionOutput", [X, TARGETS], np.sign(X - TARGETS) / 4),
    case("LogisticRegressionOutput", [X, TARGETS], (ref.sigmoid(X) - TARGETS) / 4),
    case("SVMOutput", [X, LABELS], 2 * SIDES * np.maximum(0.5 + SIDES * X, 0), margin=0.5),
    case("SVMOutput", [X, LABELS], 5 * SIDES * (1 + SIDES * X > 0),
         use_linear=True, regularization_coefficient=5),
    case("MakeLoss", [X], 2 / 3, grad_scale=2, normalization="batch"),
    case("MakeLoss", [X], 1 / (X > 0.2).sum(), valid_thresh=0.2, normalization="valid"),
    case("make_loss", [X], 1),
    case("IdentityAttachKLSparseReg", [HOT, [0.5] * 4], pulled(0.45 + 0.1 * HOT.mean(0)),
         penalty=0.5),
    case("BlockGrad", [X], 0),
    case("_contrib_gradientmultiplier", [X], -2 * HEAD, scalar=-2),
    case("_contrib_round_ste", [X], HEAD),
    case("_contrib_sign_ste", [X], HEAD),
    case("Cast", [X], HEAD, dtype="float16"),
    *(
        (replace(sample, inputs=list(map(np.float64, sample.inputs))), 0)
        for sample in nn_samples.SAMPLES
        if sample.op_name.endswith(("Proposal", "BoxDetection", "BoxTarget", "box_encode"))
    ),
]  # fmt: skip
KINKS = [
    case("relu", [[-1, 0, 1]], [0, 0, HEAD]),
    case("Activation", [[-1, 0, 1]], [0, 0, HEAD], act_type="relu"),
    case("LeakyReLU", [[-1, 0, 1]], [0.75, 0.75, HEAD]),
    case("clip", [[-1, 0, 1, 2]], [0, HEAD, HEAD, 0], a_min=0, a_max=1),
    case("hard_sigmoid", [[-2.5, 0, 2.5]], [0, 0.2 * HEAD, 0]),
    case("softmax_cross_entropy", [[[0, -100]], [1]], [[HEAD, -HEAD]]),
    case("_random_pdf_poisson", [[3], [2]], 0),
    case("_random_pdf_negative_binomial", [[3], [2], [0.5]], 0),
    case("_linalg_det", [[[1, 2], [2, 4]]], HEAD * np.array([[4, -2], [-2, 1]])),
]


@pytest.mark.parametrize(
    ("sample", "wanted"), SAMPLES + KINKS, ids=lambda x: getattr(x, "op_name", "")
)
def test_gradient(sample, wanted):
    heads = [np.full_like(output, HEAD) for output in sample.interpret()]
    gradients, _ = sample.backward(heads, [0])
    assert_same(gradients, [np.zeros_like(sample.inputs[0]) + wanted])


def test_only_the_gradient_needs_the_label():
    network, data = Sample("SoftmaxOutput", [X, LABELS]).network(), [Array.from_numpy(X)]
    (result,) = Program(network, ["input0"], training=True).run(data)
    assert_same([result.read()], [ref.softmax(X)])
    with pytest.raises(MXNetError, match=r"op \(SoftmaxOutput\): the gradient needs a label"):
        TrainingProgram(network, ["input0"], {"input0": "write"}, training=True).forward(data)


def test_dropout_uses_one_mask_in_both_directions():
    ones = Array.from_numpy(np.ones((40, 9)))
    network = Sample("Dropout", [ones], {"axes": (1,)}).network()
    program = TrainingProgram(network, ["input0"], {"input0": "write"}, training=True)
    tape, gradient = program.forward([ones]), Array(ones.shape, ones.dtype)
    program.backward(tape, None, [gradient])
    assert set(gradient.read().sum(1)) == {0, 18}
    np.testing.assert_array_equal(gradient.read(), tape.outputs[0].read())


def batch_norm(data, op_name="BatchNorm", **attrs):
    inputs = [data, *(np.full(data.shape[1], value, data.dtype) for value in (2, 1, 5, 7))]
    return Sample(op_name, inputs, {"fix_gamma": False, **attrs}, training=True)


@pytest.mark.parametrize("op_name", ["BatchNorm", "BatchNorm_v1", "_contrib_BatchNormWithReLU"])
@pytest.mark.parametrize("frozen", [False, True])
def test_backward_updates_the_moving_statistics(op_name, frozen):
    _, after = batch_norm(X, op_name, momentum=0.8, use_global_stats=frozen).backward(
        [TARGETS], [0]
    )
    share = 0 if frozen else 0.2
    assert_same(after[3:], [5 + share * (X.mean(0) - 5), 7 + share * (X.var(0) - 7)])


def test_a_large_mean_does_not_cancel_the_variance():
    data, head = (np.float32(_random.normal(mean, 1, (8, 3, 5, 5))) for mean in (3000, 0))
    narrow, (*_, variance) = batch_norm(data, momentum=0).backward([head], [0, 1, 2])
    wide, _ = batch_norm(np.float64(data), momentum=0).backward([np.float64(head)], [0, 1, 2])
    np.testing.assert_allclose(variance, np.float64(data).var((0, 2, 3)), rtol=1e-6)
    for result, wanted in zip(narrow, wide):
        np.testing.assert_allclose(result, wanted, atol=1e-3 * abs(wanted).max())


@pytest.mark.parametrize("flaw", [np.inf, np.nan])
def test_a_determinant_that_is_not_finite_spoils_only_its_own_gradient(flaw):
    matrices = np.tile(2 * np.eye(3, dtype="float32"), (2, 1, 1))
    matrices[0, 0, 0] = flaw
    x = mx.nd.array(matrices)
    x.attach_grad()
    with mx.autograd.record():
        determinants = mx.nd.linalg.det(x)
    determinants.backward()
    assert np.isnan(x.grad[0].asnumpy()).all()
    np.testing.assert_allclose(x.grad[1].asnumpy(), 4 * np.eye(3), atol=1e-6)


def test_a_vector_is_one_row_of_classes_if_its_shape_is_preserved():
    loss = mx.sym.SoftmaxOutput(mx.sym.var("x"), mx.sym.var("label"), preserve_shape=True)
    executor = loss.simple_bind(mx.cpu(), x=(4,), label=(1,))
    executor.forward(is_train=True, label=mx.nd.array([2]))
    executor.backward()
    assert executor.grad_dict["x"].asnumpy().tolist() == [0.25, 0.25, -0.75, 0.25]
