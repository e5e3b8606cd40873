"""One step of each optimizer, and the measurements that steer mixed-precision training.

An update returns the new weight and then its new states. An `mp_` variant keeps a float32 copy of a
float16 weight, `weight32`, and steps that instead.
"""

from __future__ import annotations

import functools
import math
from typing import Annotated

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, is_real
from glassnet.graph.ir import Value
from glassnet.graph.limits import numbered
from glassnet.graph.operators.registry import Index, Role, Scalar, State, operator
from glassnet.graph.operators.tensor.unary import real, sign

Wide = Annotated[Value, Role.WIDE]
WideState = Annotated[State, Role.WIDE]

_update = functools.partial(operator, same_shape=True, numbered_inputs=True)
_LAZY = ["lazy_update"]  # it concerns sparse gradients only


def _times(factor: Value, data: Value) -> Value:
    """Factors are combined in float64 among themselves, and only then meet an array."""
    if not is_real(data.dtype):
        raise MXNetError(f"an optimizer needs floating-point arrays, not {data.dtype}")
    return factor.astype(data.dtype) * data


def _plus(data: Value, term: Value) -> Value:
    return data + term.astype(data.dtype)


def _blend(decay: Value, average: Value, sample: Value) -> Value:
    return _times(decay, average) + _times(1 - decay, sample)


def _clipped(data: Value, limit: Value) -> Value:
    """A negative limit is no limit."""
    bound = p.where(limit >= 0, limit, math.inf).astype(data.dtype)
    return p.clip(data, -bound, bound)


def _decay_after_clip(weight: Value, grad: Value, wd: Value, scale: Value, limit: Value) -> Value:
    return _clipped(_times(scale, grad), limit) + _times(wd, weight)


def _decay_before_clip(weight: Value, grad: Value, wd: Value, scale: Value, limit: Value) -> Value:
    return _clipped(_times(scale, grad) + _times(wd, weight), limit)


@_update("sgd_update", ignored=_LAZY)
def sgd(
    weight: Value, grad: Value, *,
    lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> Value:  # fmt: skip
    """Step against the gradient, with weight decay `wd`."""
    return weight - _times(lr, _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient))


@_update("mp_sgd_update", ignored=_LAZY)
def mp_sgd(
    weight: Value, grad: Value, weight32: WideState, *,
    lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`sgd_update` in mixed precision."""
    weight32 -= _times(lr, _decay_after_clip(weight32, grad, wd, rescale_grad, clip_gradient))
    return [weight32, weight32]


def _momentum(weight: Value, grad: Value, mom: Value, lr: Value, momentum: Value) -> list[Value]:
    mom = _times(momentum, mom) - _times(lr, grad)
    return [weight + mom, mom]


@_update("sgd_mom_update", ignored=_LAZY)
def sgd_mom(
    weight: Value, grad: Value, mom: State, *, lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step against the gradient, added to the earlier steps `mom`, which fade by `momentum`."""
    grad = _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient)
    return _momentum(weight, grad, mom, lr, momentum)


@_update("mp_sgd_mom_update", ignored=_LAZY)
def mp_sgd_mom(
    weight: Value, grad: Value, mom: WideState, weight32: WideState, *,
    lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`sgd_mom_update` in mixed precision."""
    grad = _decay_after_clip(weight32, grad, wd, rescale_grad, clip_gradient)
    weight32, mom = _momentum(weight32, grad, mom, lr, momentum)
    return [weight32, mom, weight32]


def _nesterov(weight: Value, grad: Value, mom: Value, lr: Value, momentum: Value) -> list[Value]:
    _, mom = _momentum(weight, grad, mom, lr, momentum)
    ahead, _ = _momentum(weight, grad, mom, lr, momentum)
    return [ahead, mom]


@_update("nag_mom_update")
def nag_mom(
    weight: Value, grad: Value, mom: State, *, lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step with Nesterov's momentum, which looks one step ahead."""
    grad = _decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient)
    return _nesterov(weight, grad, mom, lr, momentum)


@_update("mp_nag_mom_update")
def mp_nag_mom(
    weight: Value, grad: Value, mom: WideState, weight32: WideState, *,
    lr: Scalar, momentum: Scalar = 0.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`nag_mom_update` in mixed precision. As in MXNet, `mom` takes the new weight's decay."""
    grad = _decay_after_clip(weight32, grad, wd, rescale_grad, clip_gradient)
    stepped, mom = _nesterov(weight32, grad, mom, lr, momentum)
    return [stepped, mom - _times(lr * wd, stepped - weight32), stepped]


@_update("signsgd_update")
def signsgd(
    weight: Value, grad: Value, *,
    lr: Scalar, wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> Value:  # fmt: skip
    """Step against the gradient's sign, on which `rescale_grad` and clipping have no effect."""
    return _times(1 - lr * wd, weight) - _times(lr, sign(grad))


@_update("signum_update")
def signum(
    weight: Value, grad: Value, mom: State, *,
    lr: Scalar, momentum: Scalar = 0.0, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, wd_lh: Scalar = 0.0,
) -> list[Value]:  # fmt: skip
    """Step along the momentum's sign. `wd_lh` decays the weight apart from the gradient."""
    mom = _blend(momentum, mom, -_decay_after_clip(weight, grad, wd, rescale_grad, clip_gradient))
    return [_times(1 - lr * wd_lh, weight) + _times(lr, sign(mom)), mom]


def _moments(grad: Value, mean: Value, var: Value, beta1: Value, beta2: Value) -> list[Value]:
    return [_blend(beta1, mean, grad), _blend(beta2, var, grad * grad)]


def _normalized(mean: Value, var: Value, epsilon: Value) -> Value:
    return mean / _plus(p.sqrt(var), epsilon)


@_update("adam_update", ignored=_LAZY)
def adam(
    weight: Value, grad: Value, mean: State, var: State, *,
    lr: Scalar, beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step of Adam. The caller folds the correction of the averages' bias into `lr`."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_gradient)
    mean, var = _moments(grad, mean, var, beta1, beta2)
    return [weight - _times(lr, _normalized(mean, var, epsilon)), mean, var]


def _adamw(
    old: list[Value], grad: Value, scale: Value,
    lr: Value, beta1: Value, beta2: Value, epsilon: Value, wd: Value, eta: Value, limit: Value,
) -> list[Value]:  # fmt: skip
    weight, mean, var = old
    scale = scale.reshape()
    mean, var = _moments(_clipped(_times(scale, grad), limit), mean, var, beta1, beta2)
    weight -= _times(eta * lr, _normalized(mean, var, epsilon)) + _times(eta * wd, weight)
    usable = (abs(scale) > 0) & (abs(scale) < math.inf)
    return [p.where(usable, new, kept) for new, kept in zip((weight, mean, var), old)]


@_update("_adamw_update", same_shape=False)
def adamw(
    weight: Value, grad: Value, mean: State, var: State, rescale_grad: Index, *,
    lr: Scalar, beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0, eta: Scalar, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """Adam with separate weight decay. It is skipped if `rescale_grad` is 0 or not finite."""
    old = [weight, mean, var]
    return _adamw(old, grad, rescale_grad, lr, beta1, beta2, epsilon, wd, eta, clip_gradient)


@_update("_mp_adamw_update", same_shape=False)
def mp_adamw(
    weight: Value, grad: Value, mean: WideState, var: WideState, weight32: WideState,
    rescale_grad: Index, *,
    lr: Scalar, beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0, eta: Scalar, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`_adamw_update` in mixed precision."""
    old = [weight32, mean, var]
    new = _adamw(old, grad, rescale_grad, lr, beta1, beta2, epsilon, wd, eta, clip_gradient)
    return [*new, new[0]]


@_update("rmsprop_update")
def rmsprop(
    weight: Value, grad: Value, n: State, *,
    lr: Scalar, gamma1: Scalar = 0.95, epsilon: Scalar = 1e-8, wd: Scalar = 0.0,
    rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, clip_weights: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step of RMSProp: the gradient over the root of its average square `n`."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_gradient)
    n = _blend(gamma1, n, grad * grad)
    return [_clipped(weight - _times(lr, grad / p.sqrt(_plus(n, epsilon))), clip_weights), n]


@_update("rmspropalex_update")
def rmsprop_centered(
    weight: Value, grad: Value, n: State, g: State, delta: State, *,
    lr: Scalar, gamma1: Scalar = 0.95, gamma2: Scalar = 0.9, epsilon: Scalar = 1e-8,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0,
    clip_gradient: Scalar = -1.0, clip_weights: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step of Graves's RMSProp, which divides by the gradient's deviation and has momentum."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_gradient)
    g, n = _moments(grad, g, n, gamma1, gamma1)
    weight, delta = _momentum(weight, grad / p.sqrt(_plus(n - g * g, epsilon)), delta, lr, gamma2)
    return [_clipped(weight, clip_weights), n, g, delta]


@_update("_sparse_adagrad_update")
def adagrad(
    weight: Value, grad: Value, history: State, *, lr: Scalar, epsilon: Scalar = 1e-7,
    wd: float = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step of AdaGrad: the gradient over the root of the sum of its squares, `history`."""
    if wd:
        raise MXNetError(f"weight decay is unsupported, as in MXNet, but wd is {wd}")
    grad = _clipped(_times(rescale_grad, grad), clip_gradient)
    history += grad * grad
    return [weight - _times(lr, grad / p.sqrt(_plus(history, epsilon))), history]


@_update("_contrib_group_adagrad_update", same_shape=False)
def group_adagrad(
    weight: Value, grad: Value, history: State, *,
    lr: Scalar, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, epsilon: Scalar = 1e-5,
) -> list[Value]:  # fmt: skip
    """A step of AdaGrad with one number of `history` for each row, which sums its mean squares."""
    grad = _clipped(_times(rescale_grad, grad), clip_gradient)
    squares = (grad * grad).mean(range(1, grad.ndim), keepdims=True)
    total = history.reshape(*squares.shape) + squares
    stepped = weight - _times(lr, grad / p.sqrt(_plus(total, epsilon)))
    return [stepped, total.reshape(*history.shape)]


group_adagrad.suggests(lambda weight: {"history": (*weight[:1], 1)})


@_update("ftrl_update")
def ftrl(
    weight: Value, grad: Value, z: State, n: State, *,
    lr: Scalar, lamda1: Scalar = 0.01, beta: Scalar = 1.0,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """A step of FTRL-Proximal, whose L1 penalty `lamda1` keeps weights at exactly zero."""
    grad = _clipped(_times(rescale_grad, grad), clip_gradient)
    squares = n + grad * grad
    z += grad - _times(1 / lr, (p.sqrt(squares) - p.sqrt(n)) * weight)
    excess = p.maximum(_plus(abs(z), -lamda1), 0)
    curvature = _plus(_times(1 / lr, _plus(p.sqrt(squares), beta)), wd)
    return [-sign(z) * excess / curvature, z, squares]


@_update("ftml_update")
def ftml(
    weight: Value, grad: Value, d: State, v: State, z: State, *,
    lr: Scalar, beta1: Scalar = 0.6, beta2: Scalar = 0.999, epsilon: Scalar = 1e-8, t: Scalar,
    wd: Scalar = 0.0, rescale_grad: Scalar = 1.0, clip_grad: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """Step number `t` of Follow the Moving Leader."""
    grad = _decay_before_clip(weight, grad, wd, rescale_grad, clip_grad)
    z, v = _moments(grad, z, v, beta1, beta2)
    deviation = _plus(p.sqrt(_times(1 / (1 - beta2**t), v)), epsilon)
    curvature = _times((1 - beta1**t) / lr, deviation)
    z -= (curvature - _times(beta1, d)) * weight
    return [-z / curvature, curvature, v, z]


def _lamb_direction(
    weight: Value, moments: list[Value],
    beta1: Value, beta2: Value, epsilon: Value, t: Value, bias_correction: bool, wd: Value,
) -> list[Value]:  # fmt: skip
    mean, var = moments
    if bias_correction:
        mean, var = _times(1 / (1 - beta1**t), mean), _times(1 / (1 - beta2**t), var)
    return [_normalized(mean, var, epsilon) + _times(wd, weight), *moments]


@_update("lamb_update_phase1")
def lamb_phase1(
    weight: Value, grad: Value, mean: State, var: State, *,
    beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-6, t: Scalar,
    bias_correction: bool = True,
    wd: Scalar, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """The direction of LAMB's step number `t`."""
    moments = _moments(_clipped(_times(rescale_grad, grad), clip_gradient), mean, var, beta1, beta2)
    return _lamb_direction(weight, moments, beta1, beta2, epsilon, t, bias_correction, wd)


@_update("mp_lamb_update_phase1", output_types=lambda: [FLOAT32], moves_data=True)
def mp_lamb_phase1(
    weight: Value, grad: Value, mean: WideState, var: WideState, weight32: Wide, *,
    beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-6, t: Scalar,
    bias_correction: bool = True,
    wd: Scalar, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`lamb_update_phase1` in mixed precision. As in MXNet, `grad` is scaled in its own dtype."""
    scaled = _times(rescale_grad, grad.astype(FLOAT32)).astype(grad.dtype)
    moments = _moments(_clipped(scaled.astype(FLOAT32), clip_gradient), mean, var, beta1, beta2)
    return _lamb_direction(weight32, moments, beta1, beta2, epsilon, t, bias_correction, wd)


def _lamb_rate(r1: Value, r2: Value, lr: Value, lower_bound: Value, upper_bound: Value) -> Value:
    r1, r2 = r1.reshape().astype(lr.dtype), r2.reshape().astype(lr.dtype)
    r1 = _clipped(p.maximum(r1, lower_bound), upper_bound)
    return p.where(p.equal(r1, 0) | p.equal(r2, 0), lr, lr * r1 / r2)


@_update("lamb_update_phase2", same_shape=False)
def lamb_phase2(
    weight: Value, g: Value, r1: Value, r2: Value, *,
    lr: Scalar, lower_bound: Scalar = -1.0, upper_bound: Scalar = -1.0,
) -> Value:  # fmt: skip
    """Step against `g`, scaled by the weight's norm `r1`, within bounds, over its own, `r2`."""
    return weight - _times(_lamb_rate(r1, r2, lr, lower_bound, upper_bound), g)


@_update("mp_lamb_update_phase2", same_shape=False)
def mp_lamb_phase2(
    weight: Value, g: Wide, r1: Wide, r2: Wide, weight32: WideState, *,
    lr: Scalar, lower_bound: Scalar = -1.0, upper_bound: Scalar = -1.0,
) -> list[Value]:  # fmt: skip
    """`lamb_update_phase2` in mixed precision."""
    weight32 -= _times(_lamb_rate(r1, r2, lr, lower_bound, upper_bound), g)
    return [weight32, weight32]


@adamw.requires
@group_adagrad.requires
@mp_adamw.requires
@lamb_phase2.requires
@mp_lamb_phase2.requires
def _(weight: Shape) -> dict[str, Shape]:
    like_weight = dict.fromkeys(("grad", "g", "mean", "var", "weight32"), weight)
    return like_weight | dict.fromkeys(("rescale_grad", "r1", "r2"), (1,))


@operator("multi_lars", same_shape=True)
def multi_lars(
    lrs: Value, weights_sum_sq: Value, grads_sum_sq: Value, wds: Value, *,
    eta: Scalar, eps: Scalar, rescale_grad: Scalar = 1.0,
) -> Value:  # fmt: skip
    """Each layer's learning rate under LARS, from its weight's and gradient's sums of squares."""
    weights, grads = p.sqrt(weights_sum_sq), _times(rescale_grad, p.sqrt(grads_sum_sq))
    trust = _times(eta, weights) / _plus(grads + wds * weights, eps)
    return p.where((weights > 0) & (grads_sum_sq > 0), lrs * trust, lrs)


def _array_names(num_arrays: int) -> list[str]:
    return numbered("array_", num_arrays)


@operator("multi_sum_sq", input_names=_array_names, output_types=lambda: [FLOAT32])
def multi_sum_sq(*data: Value, num_arrays: int) -> Value:
    """The sum of the squares of each array."""
    return p.stack([(array * array).sum() for array in map(real, data)], 0)


def _all_finite(arrays: tuple[Value, ...], init_output: bool) -> Value:
    if not init_output:
        raise MXNetError("init_output=False is not supported; multiply the results instead")
    flaws = ((~(abs(real(array)) < math.inf)).astype(FLOAT32).sum() for array in arrays)
    return p.equal(functools.reduce(Value.__add__, flaws), 0).reshape(1)


@operator("all_finite", output_types=lambda: [FLOAT32])
def all_finite(data: Value, *, init_output: bool = True) -> Value:
    """1 if no element is infinite or NaN, else 0."""
    return _all_finite((data,), init_output)


@operator("multi_all_finite", input_names=_array_names, output_types=lambda: [FLOAT32])
def multi_all_finite(*data: Index, num_arrays: int = 1, init_output: bool = True) -> Value:
    """1 if no element of any array is infinite or NaN, else 0."""
    return _all_finite(data, init_output)
