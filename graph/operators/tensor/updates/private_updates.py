"""One step of each optimizer for which MXNet has no single operator. `mx.optimizer` uses them."""

from __future__ import annotations

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Call, Scalar, State
from glassnet.graph.operators.tensor.sampling.random import _normal
from glassnet.graph.operators.tensor.updates.optimizers import (
    _blend,
    _clipped,
    _decay_after_clip,
    _decay_before_clip,
    _lamb_direction,
    _lamb_rate,
    _moments,
    _momentum,
    _nesterov,
    _normalized,
    _plus,
    _times,
    _update,
)


def _rescaled(grad: Value, scale: Value, limit: Value) -> Value:
    return _clipped(_times(scale, grad), limit)


def _squares(data: Value) -> Value:
    return (data * data).sum()


@_update("_nag_mom_step")
def nag_mom(
    weight: Value, grad: Value, mom: State, *,
    lr: Scalar, momentum: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """`nag_mom_update` as MXNet computes it in place: `mom` takes the new weight's decay."""
    grad = _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient)
    stepped, mom = _nesterov(weight, grad, mom, lr, momentum)
    return [stepped, mom - _times(lr * wd, stepped - weight)]


@_update("_adagrad_step")
def adagrad(
    weight: Value, grad: Value, history: State, *,
    lr: Scalar, epsilon: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of AdaGrad. The weight's decay stays out of `history`."""
    grad = _rescaled(grad, rescale_grad, clip_gradient)
    history += grad * grad
    direction = grad / p.sqrt(_plus(history, epsilon)) + _times(wd, weight)
    return [weight - _times(lr, direction), history]


@_update("_group_adagrad_step", same_shape=False)
def group_adagrad(
    weight: Value, grad: Value, history: State, *,
    lr: Scalar, epsilon: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of AdaGrad, with one `history` for each row."""
    grad = _rescaled(grad, rescale_grad, clip_gradient)
    history += (grad * grad).mean(1, keepdims=True)
    return [weight - _times(lr, grad / p.sqrt(_plus(history, epsilon))), history]


@group_adagrad.requires
def _(weight: Shape) -> dict[str, Shape]:
    return {"grad": weight, "history": (weight[0], 1)}


@_update("_adadelta_step")
def adadelta(
    weight: Value, grad: Value, grads: State, steps: State, *,
    rho: Scalar, epsilon: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of AdaDelta. `grads` and `steps` are running means of squares."""
    grad = _rescaled(grad, rescale_grad, clip_gradient)
    grads = _blend(rho, grads, grad * grad)
    step = p.sqrt(_plus(steps, epsilon)) / p.sqrt(_plus(grads, epsilon)) * grad
    return [weight - (step + _times(wd, weight)), grads, _blend(rho, steps, step * step)]


@_update("_adamax_step")
def adamax(
    weight: Value, grad: Value, mean: State, peak: State, *, lr: Scalar, beta1: Scalar,
    beta2: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of Adamax. A weight whose gradient has always been zero stays where it is."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_gradient)
    mean, peak = _blend(beta1, mean, grad), p.maximum(_times(beta2, peak), abs(grad))
    return [weight - _times(lr, p.where(p.equal(peak, 0), 0, mean / peak)), mean, peak]


@_update("_nadam_step")
def nadam(
    weight: Value, grad: Value, mean: State, var: State, *,
    lr: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar,
    grad_share: Scalar, mean_share: Scalar, var_scale: Scalar,
    wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of Nadam. The caller works out the shares and the scale from the step's number."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_gradient)
    mean, var = _moments(grad, mean, var, beta1, beta2)
    ahead = _times(grad_share, grad) + _times(mean_share, mean)
    return [weight - _times(lr, _normalized(ahead, _times(var_scale, var), epsilon)), mean, var]


@_update("_lamb_step")
def lamb(
    weight: Value, grad: Value, mean: State, var: State, *,
    lr: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar, t: Scalar,
    lower_bound: Scalar, upper_bound: Scalar,
    wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """Both phases of LAMB's step number `t`."""
    moments = _moments(_rescaled(grad, rescale_grad, clip_gradient), mean, var, beta1, beta2)
    direction, *moments = _lamb_direction(weight, moments, beta1, beta2, epsilon, t, True, wd)
    norms = p.sqrt(_squares(weight)), p.sqrt(_squares(direction))
    return [weight - _times(_lamb_rate(*norms, lr, lower_bound, upper_bound), direction), *moments]


@_update("_sgld_step")
def sgld(
    weight: Value, grad: Value, *,
    lr: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar, call: Call,
) -> Value:  # fmt: skip
    """A step of Langevin dynamics."""
    drift = _times(lr / 2, _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient))
    return _normal(call, Type(weight.shape, weight.dtype), weight - drift, p.sqrt(lr))


def _compensated(weight: Value, grad: Value, previous: Value, wd: Value, lamda: Value) -> Value:
    return grad + _times(wd, weight) + _times(lamda, grad * grad * (weight - previous))


@_update("_dcasgd_step")
def dcasgd(
    weight: Value, grad: Value, previous: State, *,
    lr: Scalar, lamda: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """A step of SGD with a gradient that was taken at the weight `previous`."""
    grad = _compensated(weight, _rescaled(grad, rescale_grad, clip_gradient), previous, wd, lamda)
    return [weight - _times(lr, grad), weight]


@_update("_dcasgd_mom_step")
def dcasgd_mom(
    weight: Value, grad: Value, mom: State, previous: State, *, lr: Scalar, momentum: Scalar,
    lamda: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """`_dcasgd_step` with momentum."""
    grad = _compensated(weight, _rescaled(grad, rescale_grad, clip_gradient), previous, wd, lamda)
    return [*_momentum(weight, grad, mom, lr, momentum), weight]


def _trust(weight: Value, grad: Value, eta: Value, eps: Value, wd: Value) -> Value:
    own, grads = (p.sqrt(_squares(each)).astype(eta.dtype) for each in (weight, grad))
    return p.where((own > 0) & (grads > 0), eta * own / (grads + wd * own + eps), 1)


@_update("_lars_step")
def lars(
    weight: Value, grad: Value, *,
    lr: Scalar, eta: Scalar, eps: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> Value:  # fmt: skip
    """A step of SGD at a rate that follows the weight's norm over the unclipped gradient's."""
    lr *= _trust(weight, _times(rescale_grad, grad), eta, eps, wd)
    return weight - _times(lr, _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient))


@_update("_lars_mom_step")
def lars_mom(
    weight: Value, grad: Value, mom: State, *, lr: Scalar, momentum: Scalar,
    eta: Scalar, eps: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """`_lars_step` with momentum."""
    lr *= _trust(weight, _times(rescale_grad, grad), eta, eps, wd)
    grad = _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient)
    return _momentum(weight, grad, mom, lr, momentum)


def _large_batch_gain(weight: Value, grad: Value, wd: Value, by_norms: Value) -> Value:
    own, grads = (_squares(each).astype(wd.dtype) for each in (weight, grad))
    ratio = p.sqrt(own / (grads + wd * own + 1e-18))
    return p.where(by_norms > 0, p.minimum(p.maximum(ratio, 0.01), 100), 1)


@_update("_lbsgd_step")
def lbsgd(
    weight: Value, grad: Value, total: State, *, lr: Scalar, count: Scalar, due: Scalar,
    by_norms: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """Add `grad` to `total`. If `due`, step by that sum of `count` gradients, and clear it."""
    total += grad
    mean = _times(1 / count, total)
    lr *= _large_batch_gain(weight, mean, wd, by_norms)
    step = _times(lr, _decay_after_clip(weight, mean, wd, rescale_grad, clip_gradient))
    return [p.where(due > 0, weight - step, weight), p.where(due > 0, 0, total)]


@_update("_lbsgd_mom_step")
def lbsgd_mom(
    weight: Value, grad: Value, total: State, mom: State, *,
    lr: Scalar, momentum: Scalar, count: Scalar, due: Scalar, by_norms: Scalar,
    wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar,
) -> list[Value]:  # fmt: skip
    """`_lbsgd_step` with momentum."""
    total += grad
    mean = _times(1 / count, total)
    lr *= _large_batch_gain(weight, mean, wd, by_norms)
    grad = _decay_after_clip(weight, mean, wd, rescale_grad, clip_gradient)
    stepped, velocity = _momentum(weight, grad, mom, lr, momentum)
    return [p.where(due > 0, *pair) for pair in ((stepped, weight), (0, total), (velocity, mom))]
