"""Gradient descent and its variants, which give all of a parameter's elements one rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.ndarray.ndarray import NDArray

from ._base import Index, Optimizer, register
from ._compiled import Compiled, zeros_like
from ._steps import Update


class _WithMomentum(Compiled):
    """Its state is a velocity, or None if `momentum` is 0."""

    momentum: float

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None

    @staticmethod
    def _either(plain: str, with_momentum: str, state: Any, scalars: dict[str, Any]) -> Update:
        return (plain, (), scalars) if state is None else (with_momentum, (state,), scalars)


def _state_first(wide: Any, state: Any) -> tuple[Any, Any]:
    return state, wide


@register
class SGD(_WithMomentum):
    """Stochastic gradient descent: `v = momentum * v - lr * (grad + wd * w)`, then `w += v`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it holds.
    """

    _in_saved_order = staticmethod(_state_first)

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update, self.aggregate_num = momentum, lazy_update, 4

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = {"lr": lr, "wd": wd, "momentum": self.momentum}
        return self._either("sgd_update", "sgd_mom_update", state, scalars)


@register
class ccSGD(SGD):
    """An old name for SGD."""


@register
class NAG(_WithMomentum):
    """SGD with Nesterov's momentum, which looks one step ahead."""

    _in_saved_order = staticmethod(_state_first)

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = {"lr": lr, "wd": wd, "momentum": self.momentum}
        # MXNet steps a sparse weight by way of a copy, and so not in place.
        name = "_nag_mom_step" if weight.stype == "default" else "nag_mom_update"
        return self._either("sgd_update", name, state, scalars)


@register
class Signum(_WithMomentum):
    """Steps of size `lr` along the momentum's sign. `wd_lh` decays the weight apart from that."""

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        if state is None:  # without a momentum, both kinds of decay act on the weight directly
            return "signsgd_update", (), {"lr": lr, "wd": wd + self.wd_lh}
        scalars = {"lr": lr, "wd": wd, "momentum": self.momentum, "wd_lh": self.wd_lh}
        return "signum_update", (state,), scalars


@register
class LARS(_WithMomentum):
    """SGD in which each layer's rate is scaled by `eta * |w| / (|grad| + wd * |w| + eps)`.

    Parameters whose names end in `gamma`, `beta` or `bias` get plain SGD. `momentum_correction`
    rescales the velocity whenever the learning rate changes.
    """

    _DECAYED = ("_weight",)
    _PROGRESS = ("last_lr", "cur_lr")
    _in_saved_order = staticmethod(_state_first)

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.momentum_correction = momentum, momentum_correction
        self.lazy_update, self.eta, self.eps, self.aggregate_num = lazy_update, eta, eps, 4
        self.last_lr: float | None = None
        self.cur_lr: float | None = None

    def _counted(self, indices: Sequence[Index]) -> Iterable[tuple[Index, float, float]]:
        before, rates = self.num_update, list(super()._counted(indices))
        if self.num_update != before or self.cur_lr is None:
            self.last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        return rates

    def _is_lazy(self, weight: NDArray, wd: float) -> bool:
        if self.lazy_update:
            raise MXNetError("LARS's lazy update is not supported yet; give it lazy_update=False")
        return False

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        momentum = self.momentum
        if self.momentum_correction and self.last_lr and self.cur_lr is not None:
            momentum *= self.cur_lr / self.last_lr
        scalars = {"lr": lr, "wd": wd, "momentum": momentum, "eta": self.eta, "eps": self.eps}
        if str(self.idx2name.get(index, index)).endswith(("gamma", "beta", "bias")):
            return self._either("sgd_update", "sgd_mom_update", state, scalars)
        return self._either("_lars_step", "_lars_mom_step", state, scalars)


_WARMUP_CURVES = {"linear": 1.0, "power2": 2.0, "sqrt": 0.5}


@register
class LBSGD(_WithMomentum):
    """SGD for large batches, which steps once on the mean of every `batch_scale` gradients.

    The rate grows by the factor `batch_scale` over `warmup_epochs`, along the curve
    `warmup_strategy`: `linear`, `power2` or `sqrt`. With `lars` it follows each layer's norms.
    """

    _PROGRESS = ("cumgrads",)

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str | None = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        if batch_scale < 1:
            raise ArgumentError(f"batch_scale must be at least 1, not {batch_scale}")
        super().__init__(multi_precision=multi_precision, **kwargs)
        self.momentum, self.batch_scale, self.num_epochs = momentum, batch_scale, num_epochs
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        self.updates_per_epoch = updates_per_epoch
        self.init_updates = begin_epoch * updates_per_epoch
        self.cumgrads: dict[Index, dict[str, Any]] = {}

    def _counted(self, indices: Sequence[Index]) -> Iterable[tuple[Index, float, float]]:
        """As in MXNet, this optimizer reads the rate before it counts the update."""
        for index in indices:
            lr, wd = self._get_lr(index), self._get_wd(index)
            self._update_count(index)
            yield index, lr, wd

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        held = self.cumgrads.setdefault(index, {"cum_grad": 0, "num_cums": self.init_updates})
        if not isinstance(held["cum_grad"], NDArray):
            held["cum_grad"] = zeros_like(weight)
        held["cum_grad"] = held["cum_grad"].as_in_context(weight.context)  # after a load or a move
        held["num_cums"] += 1
        scalars = {
            "lr": lr * self._warmup(held["num_cums"]),
            "wd": wd,
            "momentum": self.momentum,
            "count": self.batch_scale,
            "due": held["num_cums"] % self.batch_scale == 0,
            "by_norms": self.warmup_strategy == "lars",
        }
        if state is None:
            return "_lbsgd_step", (held["cum_grad"],), scalars
        return "_lbsgd_mom_step", (held["cum_grad"], state), scalars

    def _warmup(self, updates: int) -> float:
        length, strategy = self.warmup_epochs * self.updates_per_epoch, self.warmup_strategy
        if strategy == "lars":
            return 1
        if updates >= length:
            return self.batch_scale
        if strategy not in _WARMUP_CURVES:
            return 1
        return 1 + (self.batch_scale - 1) * math.pow(updates / length, _WARMUP_CURVES[strategy])


@register
class DCASGD(Compiled):
    """SGD that corrects for a stale gradient by `lamda * grad**2 * (w - previous w)`."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None, weight.copy()

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        scalars = {"lr": lr, "wd": wd, "momentum": self.momentum, "lamda": self.lamda}
        if state[0] is None:
            return "_dcasgd_step", state[1:], scalars
        return "_dcasgd_mom_step", state, scalars


@register
class SGLD(Compiled):
    """Langevin dynamics: half a step of SGD, plus Gaussian noise of variance `lr`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        return "_sgld_step", (), {"lr": lr, "wd": wd}


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, and keeps the sum as its state."""

    __test__ = False  # pytest would collect it for its name

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        weight += grad * self.rescale_grad
        weight.copyto(state)
