"""Every public operator, as a function of NDArrays."""

from . import _functions

__getattr__, __dir__ = _functions.namespace(globals(), "op")
