"""The operators whose names start with an underscore, as functions of NDArrays."""

from . import _functions

__getattr__, __dir__ = _functions.namespace(globals(), "_internal")
