"""`mx.mod`: a symbol with its parameters, run on batches."""

from glassnet.module.base_module import BaseModule
from glassnet.module.module import Module

__all__ = ["BaseModule", "Module"]
