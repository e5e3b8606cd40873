"""Stochastic variance reduced gradients (Johnson and Zhang, 2013)."""

from . import svrg_module
from .svrg_module import SVRGModule

__all__ = ["SVRGModule", "svrg_module"]
