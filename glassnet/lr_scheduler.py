"""`mx.lr_scheduler`: learning rates that depend on the number of updates."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence

from glassnet._support.errors import ArgumentError

__all__ = [
    "CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"
]  # fmt: skip


class LRScheduler:
    """The base of all schedulers. A subclass defines `__call__(num_update)`.

    For the first `warmup_steps` updates the rate stays at `warmup_begin_lr`
    (`warmup_mode="constant"`), or rises from there to `base_lr` (`"linear"`).
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_steps < 0:
            raise ArgumentError(f"warmup_steps cannot be negative, but is {warmup_steps}")
        if warmup_begin_lr > base_lr:
            raise ArgumentError(f"warmup_begin_lr ({warmup_begin_lr}) exceeds base_lr ({base_lr})")
        if warmup_mode not in ("linear", "constant"):
            raise ArgumentError(f"warmup_mode must be linear or constant, not {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_begin_lr = warmup_steps, warmup_begin_lr
        self.warmup_mode = warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate during the warm-up."""
        if num_update >= self.warmup_steps:
            raise ArgumentError(f"the warm-up is over by update {num_update}")
        share = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + (self.warmup_final_lr - self.warmup_begin_lr) * share

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Stepwise(LRScheduler):
    """Lowers `base_lr` itself now and then, most recently after the update `count`."""

    count = 0
    _first_lr: float | None = None

    def _lower(self, rate: float, count: int, num_update: int) -> None:
        if self._first_lr is None:
            self._first_lr = self.base_lr
        self.base_lr, self.count = rate, count
        logging.info("Update[%d]: Change learning rate to %0.5e", num_update, rate)

    def _rewind(self) -> None:
        """Undo all that, so that the next call may be for an earlier update."""
        if self._first_lr is not None:
            self.base_lr, self.count, self._first_lr = self._first_lr, 0, None


class FactorScheduler(_Stepwise):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        _require_decay([step], factor)
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while (due := self.count + self.step) < num_update:
            rate = max(self.base_lr * self.factor, self.stop_factor_lr)
            if not abs(rate - self.base_lr) > 0:  # it will fall no further, however many are due
                due += max((num_update - due - 1) // self.step, 0) * self.step
            self._lower(rate, due, num_update)
        return self.base_lr


class MultiFactorScheduler(_Stepwise):
    """Multiplies the rate by `factor` after each of the updates that `step` lists."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if not isinstance(step, Sequence) or not step or list(step) != sorted(set(step)):
            raise ArgumentError(f"step must be a list of increasing numbers, not {step!r}")
        _require_decay(step, factor)
        self.step, self.factor, self.cur_step_ind = list(step), factor, 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        for due in self.step[self.cur_step_ind :]:
            if due < num_update:
                self._lower(self.base_lr * self.factor, due, num_update)
                self.cur_step_ind += 1
        return self.base_lr

    def _rewind(self) -> None:
        if self._first_lr is not None:
            self.cur_step_ind = 0
        super()._rewind()


def _require_decay(steps: Sequence[int], factor: float) -> None:
    if min(steps) < 1:
        raise ArgumentError(f"a step must be at least 1, not {min(steps)}")
    if factor > 1:
        raise ArgumentError(f"factor must not exceed 1, but is {factor}")


class _Gradual(LRScheduler):
    """Falls along a curve from the constructor's `base_lr` to `final_lr`, at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= self.warmup_steps:
            raise ArgumentError(
                f"max_update ({max_update}) must exceed warmup_steps ({self.warmup_steps})"
            )
        self.base_lr_orig, self.final_lr = self.base_lr, final_lr
        self.max_update, self.max_steps = max_update, max_update - self.warmup_steps

    def _remaining(self, elapsed: float) -> float:
        """How much of the fall is still to come when a share of the time has passed."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        elapsed = (min(num_update, self.max_update) - self.warmup_steps) / self.max_steps
        fall = self.base_lr_orig - self.final_lr
        self.base_lr = self.final_lr + fall * self._remaining(elapsed)
        return self.base_lr


class PolyScheduler(_Gradual):
    """Falls to `final_lr` like `(1 - t) ** pwr`, where `t` reaches 1 at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _remaining(self, elapsed: float) -> float:
        return math.pow(1 - elapsed, self.power)


class CosineScheduler(_Gradual):
    """Falls along half a cosine wave, to reach `final_lr` at `max_update`."""

    def _remaining(self, elapsed: float) -> float:
        return (1 + math.cos(math.pi * elapsed)) / 2
