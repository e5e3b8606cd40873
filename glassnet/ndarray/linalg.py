"""Linear algebra on stacks of matrices."""

from . import _functions

__getattr__, __dir__ = _functions.namespace(globals(), "linalg")
