"""Optimizers that give each element a rate of its own, from the history of its gradients."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from glassnet.ndarray.ndarray import NDArray

from ._base import Index, register
from ._compiled import NO_LIMIT, Compiled, zeros_like
from ._steps import Update


class _WithHistory(Compiled):
    """Its state is a tuple of arrays like the weight, which start at zero."""

    _ARRAYS: ClassVar[int] = 2

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return tuple(zeros_like(weight) for _ in range(self._ARRAYS))


class _WithMoments(_WithHistory):
    """It averages the gradient, fading by `beta1`, and its square, fading by `beta2`."""

    beta1: float
    beta2: float
    epsilon: float

    def _scalars(self, lr: float, wd: float) -> dict[str, Any]:
        return {
            "lr": lr, "wd": wd, "beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon
        }  # fmt: skip


@register
class Adam(_WithMoments):
    """Steps by the gradient's running mean over the root of its running square.

    With `lazy_update`, a row-sparse gradient changes only the rows that it holds.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        t = self._index_update_count[index]
        unbiased = lr * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        return "adam_update", state, self._scalars(unbiased, wd)


@register
class Adamax(_WithHistory):
    """Adam, with the gradient's fading maximum in place of its root mean square."""

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        unbiased = lr / (1 - self.beta1 ** self._index_update_count[index])
        scalars = {"lr": unbiased, "wd": wd, "beta1": self.beta1, "beta2": self.beta2}
        return "_adamax_step", state, scalars


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which rises towards `beta1` at the pace `schedule_decay`.

    As in MXNet, the product of past momenta grows with every parameter's step, not every update.
    """

    _PROGRESS = ("m_schedule",)

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        t = self._index_update_count[index]
        now, following = self._momentum_at(t), self._momentum_at(t + 1)
        self.m_schedule *= now
        scalars = self._scalars(lr, wd)
        scalars["grad_share"] = (1 - now) / (1 - self.m_schedule)
        scalars["mean_share"] = following / (1 - self.m_schedule * following)
        scalars["var_scale"] = 1 / (1 - self.beta2**t)
        return "_nadam_step", state, scalars

    def _momentum_at(self, t: int) -> float:
        return self.beta1 * (1 - math.pow(0.96, t * self.schedule_decay) / 2)


@register
class LAMB(_WithMoments):
    """Adam's direction, scaled in each layer to the weight's norm, held within the bounds."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self.bias_correction, self.aggregate_num = bias_correction, 45

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = self._scalars(lr, wd)
        # After endlessly many steps there is no bias to correct.
        scalars["t"] = self._index_update_count[index] if self.bias_correction else math.inf
        scalars["lower_bound"] = self.lower_bound or NO_LIMIT
        scalars["upper_bound"] = self.upper_bound or NO_LIMIT
        return "_lamb_step", state, scalars


@register
class FTML(_WithMoments):
    """Follow the Moving Leader, which weighs recent gradients above old ones."""

    _ARRAYS = 3

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = self._scalars(lr, wd)
        scalars.update(t=self._index_update_count[index], clip_grad=self.clip_gradient or NO_LIMIT)
        return "ftml_update", state, scalars


@register
class Ftrl(_WithHistory):
    """FTRL-Proximal, whose L1 penalty `lamda1` keeps weights at exactly zero."""

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.beta = lamda1, beta
        self.lr = learning_rate  # as in MXNet, a scheduler keeps its own `base_lr`

    def _is_lazy(self, weight: NDArray, wd: float) -> bool:
        return weight.stype == "row_sparse"

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        return "ftrl_update", state, {"lr": lr, "wd": wd, "lamda1": self.lamda1, "beta": self.beta}


@register
class AdaGrad(Compiled):
    """Divides the gradient by the root of the sum of all its squares so far, plus `eps`."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def _is_lazy(self, weight: NDArray, wd: float) -> bool:
        return not wd  # and so a gradient of zeros changes nothing

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        return "_adagrad_step", (state,), {"lr": lr, "wd": wd, "epsilon": self.float_stable_eps}


@register
class AdaDelta(_WithHistory):
    """Scales the gradient by the size of past steps over that of past gradients. It has no rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        return "_adadelta_step", state, {"wd": wd, "rho": self.rho, "epsilon": self.epsilon}


@register
class RMSProp(Compiled):
    """Divides the gradient by its running root mean square, which fades by `gamma1`.

    If `centered`, it divides by the standard deviation, and has the momentum `gamma2`.
    `clip_weights` limits the size of the weights.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return tuple(zeros_like(weight) for _ in range(3 if self.centered else 1))

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = {
            "lr": lr, "wd": wd, "gamma1": self.gamma1, "gamma2": self.gamma2,
            "epsilon": self.epsilon, "clip_weights": self.clip_weights or NO_LIMIT,
        }  # fmt: skip
        return "rmspropalex_update" if self.centered else "rmsprop_update", state, scalars
