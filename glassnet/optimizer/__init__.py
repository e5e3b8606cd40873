"""`mx.optimizer`: the rules that move weights against their gradients."""

from . import contrib, optimizer
from .optimizer import *  # noqa: F403

__all__ = ["contrib", "optimizer"]
__all__ += optimizer.__all__
