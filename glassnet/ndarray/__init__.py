"""Arrays, and every operator as a function that computes at once: `mx.nd`."""

# `__all__` includes the operators, so it is only made when something asks for it.
# ruff: noqa: F401, F403

import sys as _sys

from glassnet._operators import functions as _operators

from . import _functions, _internal, contrib, image, linalg, op, random, sparse, utils
from ._cached import *
from ._composite import *
from ._creation import *
from ._parameter_files import *
from ._sharing import *
from .ndarray import NDArray as NDArray

__getattr__, __dir__ = _functions.namespace(globals(), "op")
_operators.add_methods(NDArray, lambda name: getattr(_sys.modules[__name__], name))
