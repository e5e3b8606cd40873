"""Loss layers. Most pass on a prediction, and use their label only for the gradient."""

from __future__ import annotations

from typing import Annotated, Literal

from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.softmax import normalized_exp
from glassnet.graph.operators.registry import Label, Role, operator

Normalization = Literal["batch", "null", "valid"]

# The least probability that cross entropy takes the logarithm of.
_PROBABILITY_FLOOR = 1e-8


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
    all axes but the first.
    """
    return normalized_exp(
        data, 1 if multi_output else -1 if preserve_shape else range(1, data.ndim)
    )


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


@operator("LinearRegressionOutput")
def linear_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """Pass on `data`. The gradient is that of the squared error."""
    return data


@operator("MAERegressionOutput")
def mae_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """Pass on `data`. The gradient is that of the absolute error."""
    return data


@operator("LogisticRegressionOutput")
def logistic_regression_output(data: Value, label: Label, *, grad_scale: float = 1.0) -> Value:
    """A sigmoid whose gradient is that of the binary cross entropy with `label`."""
    return p.sigmoid(data)


def _usual_targets(data: Shape) -> dict[str, Shape]:
    return {"label": data[:1] if len(data) == 2 and sizes.equal(data[1], 1) else data}


def _one_target_each(data: Shape, label: Shape) -> dict[str, Shape]:
    sizes.require_same_shape(label[:1], data[:1], "label has the batch size {}, but data has {}")
    targets, predictions = dims.product(label[1:]), dims.product(data[1:])
    sizes.require_equal(targets, predictions, "label has {} values an instance, but data has {}")
    return {}


for _regression in (linear_regression_output, mae_regression_output, logistic_regression_output):
    _regression.suggests(_usual_targets)
    _regression.requires(_one_target_each)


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
    return data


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
    return data


@operator("make_loss", outputs=("loss",), same_shape=True, moves_data=True, numbered_inputs=True)
def make_loss(data: Value) -> Value:
    """Mark `data` as a loss, whose gradient is one."""
    return data


@operator("IdentityAttachKLSparseReg", initializers={"moving_avg": '["zero", {}]'})
def identity_attach_kl_sparse_reg(
    data: Value,
    moving_avg: Annotated[Value, Role.WEIGHT | Role.AUXILIARY],
    *,
    sparseness_target: float = 0.1,
    penalty: float = 0.001,
    momentum: float = 0.9,
) -> Value:
    """Pass on `data`. The gradient also pulls each unit's mean towards `sparseness_target`."""
    return data


@identity_attach_kl_sparse_reg.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return {"moving_avg": (data[1],)}


@operator("softmax_cross_entropy")
def softmax_cross_entropy(data: Value, label: Value) -> Value:
    """The cross entropy of each row's softmax with its class index, summed over the batch."""
    chosen = p.take_along_axis(normalized_exp(data, 1), p.expand_dims(label, 1), 1)
    return -p.log(p.maximum(chosen, _PROBABILITY_FLOOR)).sum().reshape(1)


@softmax_cross_entropy.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2)
    return {"label": data[:1]}
