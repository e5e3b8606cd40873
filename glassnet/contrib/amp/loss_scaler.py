"""The factor by which a loss is raised, so that small gradients survive in 16 bits."""

from __future__ import annotations

import collections
import logging
from collections.abc import Sequence
from typing import Any

from glassnet import autograd, ndarray
from glassnet.context import Context
from glassnet.gluon import Parameter

_FIRST, _LARGEST, _SMALLEST = 2.0**16, 2.0**24, 2.0**-24
_PATIENCE = 2000


class LossScaler:
    """It halves after an overflow, and doubles after many steps without one."""

    def __init__(self) -> None:
        self._loss_scale, self._unskipped = _FIRST, 0

    @property
    def loss_scale(self) -> float:
        return self._loss_scale

    def has_overflow(self, params: Sequence[Parameter]) -> bool:
        """Whether a gradient is not finite, so that the step must be skipped. Adjusts the scale."""
        gradients: dict[Context, list[Any]] = collections.defaultdict(list)
        for gradient in (each for parameter in params for each in parameter._grad or ()):
            gradients[gradient.context].append(
                gradient if gradient.stype == "default" else gradient.data
            )
        with autograd.pause():
            verdicts = [ndarray.multi_all_finite(*x, num_arrays=len(x)) for x in gradients.values()]
        if not all(each.asscalar() for each in verdicts):
            self._loss_scale, self._unskipped = max(self._loss_scale / 2, _SMALLEST), 0
            logging.info("A gradient overflowed; the loss scale falls to %g", self._loss_scale)
            return True
        self._unskipped += 1
        if self._unskipped == _PATIENCE:
            self._loss_scale, self._unskipped = min(self._loss_scale * 2, _LARGEST), 0
        return False
