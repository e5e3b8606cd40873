"""Loss layers. Most pass on a prediction, and use their label only for the gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.softmax import normalized_exp
from glassnet.graph.operators.registry import Call, Label, Role, operator

Normalization = Literal["batch", "null", "valid"]

# The least probability that cross entropy takes the logarithm of.
_PROBABILITY_FLOOR = 1e-8


def _supervised(
    prediction: Value,
    data: Value,
    label: Value | None,
    error: Callable[[Value, Value], Value],
) -> Value:
    """`prediction`, which gives `data` the gradient `error(prediction, label)`."""

    def rule(
        gradient: Value, result: Value, data: Value, label: Value | None = None
    ) -> list[Value]:
        if label is None:
            raise MXNetError("the gradient needs a label, but no array is given for it")
        return [error(result, label.astype(result.dtype))]

    inputs = [data] if label is None else [data, label]
    return p.with_gradient(prediction, inputs, rule, is_loss=True)


def _as_rows(scores: Value, label: Value, rows: Dim, classes: Dim) -> tuple[Value, Value]:
    """A matrix of `scores`, and a column with each row's label. MXNet ignores surplus labels."""
    column = p.narrow(label.reshape(label.size), 0, 0, rows).reshape(rows, 1)
    return scores.reshape(rows, classes), column


def _is_labelled(scores: Value, label: Value) -> Value:
    """True where the position along axis 1 of `scores` is the one that `label` names."""
    return p.equal(p.along(p.iota(scores.shape[1]), 1, scores.ndim), label.astype(INT64))


def _count(conditions: Value, like: Value) -> Value:
    """How many `conditions` hold, but at least one, to divide `like` by."""
    return p.maximum(conditions.astype(like.dtype).sum(), 1)


@operator("SoftmaxOutput", "Softmax")
def softmax_output(
    data: Value,
    label: Label,
    *,
    grad_scale: float = 1.0,
    ignore_label: float = -1.0,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0.0,
) -> Value:
    """A softmax whose gradient is that of the cross entropy with `label`.

    The classes are axis 1 with `multi_output`, the last axis with `preserve_shape`, and otherwise
    all axes but the first. A label with the shape of `data` holds probabilities, and then only
    `grad_scale` and `out_grad` apply. `smooth_alpha` does not apply with `multi_output`.
    As in MXNet 1.9, `out_grad` multiplies the gradient by the output, not by a head gradient.
    """

    def from_indices(result: Value, label: Value) -> Value:
        batch, *rest = result.shape
        if multi_output:
            scores, wanted = result, label.reshape(batch, 1, *rest[1:])
        elif preserve_shape:
            *rows, classes = result.shape
            scores, wanted = _as_rows(result, label, dims.product(rows), classes)
        else:
            scores, wanted = _as_rows(result, label, batch, dims.product(rest))
        target = _is_labelled(scores, wanted).astype(scores.dtype)
        if smooth_alpha and not multi_output:
            others = p.scalar(scores.shape[1] - 1, scores.dtype)
            target = p.where(target, 1 - smooth_alpha, smooth_alpha / others)
        error = scores - target
        if use_ignore:
            error = p.where(p.equal(wanted.astype(INT64), int(ignore_label)), 0, error)
        if normalization == "valid":
            error /= _count(p.not_equal(label.astype(INT64), int(ignore_label)), error)
        elif normalization == "batch":
            error /= label.size
        elif multi_output:
            error /= dims.product(rest[1:])
        return error.reshape(*result.shape)

    def cross_entropy(result: Value, label: Value) -> Value:
        soft = label.ndim == result.ndim and all(map(sizes.equal, label.shape, result.shape))
        error = (result - label if soft else from_indices(result, label)) * grad_scale
        return error * result if out_grad else error

    classes = 1 if multi_output else -1 if preserve_shape else range(1, data.ndim)
    return _supervised(normalized_exp(data, classes), data, label, cross_entropy)


@softmax_output.suggests
def _(data: Shape, multi_output: bool) -> dict[str, Shape]:
    return {"label": (*data[:1], dims.product(data[2:])) if multi_output else data[:-1] or (1,)}


@softmax_output.requires
def _(data: Shape, label: Shape, multi_output: bool) -> dict[str, Shape]:
    """A label has a probability for each class, or an index in place of the class axis."""
    if not multi_output:
        return {"label": data if len(label) == len(data) > 1 else data[:-1] or label}
    require_rank("data", data, 2, or_more=True)
    if len(label) == len(data):
        return {"label": (data[0], 1 if sizes.equal(label[1], 1) else data[1], *data[2:])}
    flat = len(label) == 2
    return {"label": (data[0], dims.product(data[2:])) if flat else (data[0], *data[2:])}


def _regression(
    prediction: Value,
    data: Value,
    label: Value | None,
    grad_scale: float,
    slope: Callable[[Value], Value] = lambda miss: miss,
) -> Value:
    """The gradient is `slope(prediction - label)`, shared among an instance's outputs."""

    def error(result: Value, label: Value) -> Value:
        share = grad_scale / p.scalar(dims.product(result.shape[1:]), result.dtype)
        return slope(result - label.reshape(*result.shape)).astype(result.dtype) * share

    return _supervised(prediction, data, label, error)


@operator("LinearRegressionOutput")
def linear_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """Pass on `data`. The gradient is that of the squared error."""
    return _regression(data, data, label, grad_scale)


@operator("MAERegressionOutput")
def mae_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """Pass on `data`. The gradient is that of the absolute error."""
    return _regression(data, data, label, grad_scale, lambda miss: p.where(miss > 0, 1, -1))


@operator("LogisticRegressionOutput")
def logistic_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """A sigmoid whose gradient is that of the binary cross entropy with `label`."""
    return _regression(p.sigmoid(data), data, label, grad_scale)


def _usual_targets(data: Shape) -> dict[str, Shape]:
    return {"label": data[:1] if len(data) == 2 and sizes.equal(data[1], 1) else data}


def _one_target_each(data: Shape, label: Shape) -> dict[str, Shape]:
    sizes.require_same_shape(label[:1], data[:1], "label has the batch size {}, but data has {}")
    targets, predictions = dims.product(label[1:]), dims.product(data[1:])
    sizes.require_equal(targets, predictions, "label has {} values an instance, but data has {}")
    return {}


for _output in (linear_regression_output, mae_regression_output, logistic_regression_output):
    _output.suggests(_usual_targets)
    _output.requires(_one_target_each)


@operator("SVMOutput")
def svm_output(
    data: Value,
    label: Label,
    *,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
) -> Value:
    """Pass on `data`. The gradient is that of the hinge loss, squared unless `use_linear`."""

    def hinge(result: Value, label: Value) -> Value:
        scores, wanted = _as_rows(result, label, result.shape[0], dims.product(result.shape[1:]))
        side = p.where(_is_labelled(scores, wanted), -1, 1).astype(scores.dtype)
        shortfall = p.maximum(margin + side * scores, 0)
        slope = (shortfall > 0).astype(scores.dtype) if use_linear else 2 * shortfall
        return regularization_coefficient * side * slope

    return _supervised(data, data, label, hinge)


@svm_output.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return {"label": data[:-1]}


@operator("MakeLoss", same_shape=True)
def make_scaled_loss(
    data: Value,
    *,
    grad_scale: float = 1.0,
    valid_thresh: float = 0.0,
    normalization: Normalization = "null",
) -> Value:
    """Mark `data` as a loss, whose gradient is `grad_scale` over the `normalization`."""

    def rule(gradient: Value, result: Value, data: Value) -> list[Value]:
        scale = p.scalar(grad_scale, gradient.dtype)
        if normalization == "batch":
            scale /= dims.product(data.shape[:-1])
        elif normalization == "valid":
            scale /= _count(data > valid_thresh, scale)
        return [p.broadcast_to(scale, data.shape)]

    return p.with_gradient(data, [data], rule, is_loss=True)


@operator("make_loss", outputs=("loss",), same_shape=True, moves_data=True, numbered_inputs=True)
def make_loss(data: Value) -> Value:
    """Mark `data` as a loss, whose gradient is one."""
    return p.with_gradient(
        data, [data], lambda gradient, *_: [p.full(gradient.shape, 1, gradient.dtype)], is_loss=True
    )


@operator("IdentityAttachKLSparseReg", initializers={"moving_avg": '["zero", {}]'})
def identity_attach_kl_sparse_reg(
    data: Value,
    moving_avg: Annotated[Value, Role.WEIGHT | Role.AUXILIARY],
    *,
    sparseness_target: float = 0.1,
    penalty: float = 0.001,
    momentum: float = 0.9,
    call: Call,
) -> Value:
    """Pass on `data`. The gradient also pulls each unit's mean towards `sparseness_target`."""

    def rule(gradient: Value, result: Value, data: Value, average: Value) -> list[Value]:
        pull = (1 - sparseness_target) / (1 - average) - sparseness_target / average
        return [gradient + penalty * p.along(pull, 1, data.ndim)]

    mean = data.mean([0, *range(2, data.ndim)])
    average = momentum * moving_avg + (1 - momentum) * mean
    call.after_backward(moving_avg, average)
    return p.with_gradient(data, [data, average], rule)


@identity_attach_kl_sparse_reg.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return {"moving_avg": (data[1],)}


@operator("softmax_cross_entropy")
def softmax_cross_entropy(data: Value, label: Value) -> Value:
    """The cross entropy of each row's softmax with its class index, summed over the batch."""

    def rule(gradient: Value, result: Value, data: Value, scores: Value, at: Value) -> list[Value]:
        return [gradient * (scores - _is_labelled(scores, at).astype(scores.dtype))]

    scores, wanted = normalized_exp(data, 1), p.expand_dims(label, 1)
    chosen = p.take_along_axis(scores, wanted, 1)
    total = -p.log(p.maximum(chosen, _PROBABILITY_FLOOR)).sum().reshape(1)
    return p.with_gradient(total, [data, scores, wanted], rule)


@softmax_cross_entropy.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2)
    return {"label": data[:1]}
