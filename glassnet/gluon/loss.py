"""Loss functions as blocks. Unless it says otherwise, each gives one number for each sample.

The constructor's `weight` scales the whole loss, and a call's `sample_weight` scales its elements,
against which it is broadcast. Axes other than `batch_axis` are averaged.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.block import HybridBlock
from glassnet.gluon.nn._arguments import Tensor, one_of

__all__ = [
    "CTCLoss", "CosineEmbeddingLoss", "HingeLoss", "HuberLoss", "KLDivLoss", "L1Loss", "L2Loss",
    "LogisticLoss", "Loss", "PoissonNLLLoss", "SDMLLoss", "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss", "SoftmaxCELoss", "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss", "TripletLoss",
]  # fmt: skip

_TINY = 1e-12
"""Keeps logarithms and quotients finite at zero."""


def _apply_weighting(
    F: Any, loss: Tensor, weight: Any = None, sample_weight: Tensor = None
) -> Tensor:
    """`loss` times the number `weight` and the tensor `sample_weight`, each where given."""
    if weight is not None and not isinstance(weight, Real):
        kind = type(weight).__name__
        raise ArgumentError(f"weight must be a number, not {kind}; sample_weight takes an array")
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: Any, x: Tensor, y: Tensor) -> Tensor:
    """`x` in the shape of `y`."""
    return F.reshape_like(x, y)


def _logistic(F: Any, logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """`-positive * log(p) - negative * log(1 - p)` for `p = sigmoid(logits)`, without overflow."""
    below, above = (F.Activation(x, act_type="softrelu") for x in (-logits, logits))
    return positive * below + negative * above


def _divergence(F: Any, log_probabilities: Tensor, target: Tensor) -> Tensor:
    return target * (F.log(target + _TINY) - log_probabilities)


class Loss(HybridBlock):
    """The base of losses. A subclass defines `hybrid_forward`."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _weighted_mean(self, F: Any, loss: Tensor, sample_weight: Tensor) -> Tensor:
        weighted = _apply_weighting(F, loss, self._weight, sample_weight)
        return F.mean(weighted, axis=self._batch_axis, exclude=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"


class L2Loss(Loss):
    """Half the squared difference."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        error = _reshape_like(F, label, pred) - pred
        return self._weighted_mean(F, 0.5 * F.square(error), sample_weight)


class L1Loss(Loss):
    """The absolute difference."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        return self._weighted_mean(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(Loss):
    """Quadratic for differences up to `rho`, and with slope one beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        error, rho = F.abs(_reshape_like(F, label, pred) - pred), self._rho
        loss = F.where(error > rho, error - rho / 2, F.square(error) / (2 * rho))
        return self._weighted_mean(F, loss, sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of independent yes-or-no predictions, against labels from 0 to 1.

    Predictions are logits, or with `from_sigmoid` probabilities. A call's `pos_weight` scales the
    cost of missing a positive label.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: Any,
        pred: Tensor,
        label: Tensor,
        sample_weight: Tensor = None,
        pos_weight: Tensor = None,
    ) -> Tensor:
        label = _reshape_like(F, label, pred)
        positive, negative = _apply_weighting(F, label, None, pos_weight), 1.0 - label
        if self._from_sigmoid:
            loss = -(positive * F.log(pred + _TINY) + negative * F.log(1.0 - pred + _TINY))
        else:
            loss = _logistic(F, pred, positive, negative)
        return self._weighted_mean(F, loss, sample_weight)


class LogisticLoss(Loss):
    """The cross-entropy of logits, against "signed" (-1, 1) or "binary" (0, 1) labels."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = one_of("label_format", label_format, ("signed", "binary"))

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        label = _reshape_like(F, label, pred)
        positive = (label + 1.0) / 2.0 if self._label_format == "signed" else label
        return self._weighted_mean(F, _logistic(F, pred, positive, 1.0 - positive), sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of a choice among the classes along `axis`.

    Args:
        sparse_label: whether labels are class indices, or distributions shaped like `pred`.
        from_logits: whether `pred` already holds log-probabilities, and needs no softmax.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(logs, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(logs * _reshape_like(F, label, logs), axis=self._axis, keepdims=True)
        return self._weighted_mean(F, -likelihood, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The Kullback-Leibler divergence from the distribution `label`, summed for each sample.

    With `from_logits`, `pred` holds log-probabilities. Otherwise a softmax along `axis` gives them.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        loss = _apply_weighting(F, _divergence(F, logs, label), self._weight, sample_weight)
        return F.sum(loss, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification: the cost of a label sequence, over all alignments.

    The last class is the blank. Without `label_lengths`, labels are padded with -1.
    """

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        self._layout = one_of("layout", layout, ("NTC", "TNC"))
        self._label_layout = one_of("label_layout", label_layout, ("NT", "TN"))
        super().__init__(weight, label_layout.index("N"), **kwargs)

    def hybrid_forward(
        self,
        F: Any,
        pred: Tensor,
        label: Tensor,
        pred_lengths: Tensor = None,
        label_lengths: Tensor = None,
        sample_weight: Tensor = None,
    ) -> Tensor:
        loss = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)


class _MarginLoss(Loss):
    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: Tensor, label: Tensor) -> Tensor:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))


class HingeLoss(_MarginLoss):
    """How far `pred * label` falls short of `margin`. Labels are -1 or 1."""

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        return self._weighted_mean(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The square of how far `pred * label` falls short of `margin`. Labels are -1 or 1."""

    def hybrid_forward(
        self, F: Any, pred: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        return self._weighted_mean(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """Zero once the squared distance to `negative` exceeds that to `positive` by `margin`."""

    def hybrid_forward(self, F: Any, pred: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        near, far = (F.square(_reshape_like(F, x, pred) - pred) for x in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(excess + self._margin), self._weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, as one mean over the whole batch.

    Args:
        from_logits: whether `pred` is the logarithm of the rate, or the rate.
        compute_full: whether to add `log(target!)`, by Stirling's formula for targets above 1.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self,
        F: Any,
        pred: Tensor,
        target: Tensor,
        sample_weight: Tensor = None,
        epsilon: float = 1e-8,
    ) -> Tensor:
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - target * log_rate
        if self._compute_full:
            count = F.maximum(target, 1.0)  # the masked terms must be finite too
            stirling = count * (F.log(count) - 1.0) + 0.5 * F.log(math.tau * count)
            loss = loss + stirling * (target > 1)
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """For label 1, one minus the cosine of two vectors; for -1, its excess over `margin`.

    The result is a column, with one row for each pair.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: Tensor, input2: Tensor, label: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        input1 = _reshape_like(F, input1, input2)
        lengths = F.maximum(F.norm(input1, axis=-1) * F.norm(input2, axis=-1), _TINY)
        cosine, label = (
            F.reshape(x, shape=(-1, 1)) for x in (F.sum(input1 * input2, axis=-1) / lengths, label)
        )
        loss = (label == 1) * (1.0 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, loss, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row i of `x1` should be nearest to row i of `x2`.

    The other rows serve as negative examples, and share the probability `smoothing_parameter`.
    """

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float | None = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        if batch_axis != 0:
            raise ArgumentError(f"SDMLLoss takes one sample a row, not batch_axis={batch_axis}")
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Tensor, x2: Tensor) -> Tensor:
        differences = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        distances = F.sum(F.square(differences), axis=2)
        own = F.diag(F.ones_like(F.diag(distances)))
        others = F.broadcast_div(1.0 - own, F.maximum(F.sum(1.0 - own, axis=1, keepdims=True), 1.0))
        target = (1 - self.smoothing_parameter) * own + self.smoothing_parameter * others
        loss = F.sum(_divergence(F, F.log_softmax(-distances, axis=1), target), axis=1)
        return _apply_weighting(F, loss, self._weight)
