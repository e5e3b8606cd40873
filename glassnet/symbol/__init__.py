"""`mx.sym`: graphs of operators. Every operator is a function here, made when it is first used."""

# `__all__` includes the operators, so it is only made when something asks for it.
# ruff: noqa: F401, F403

import sys as _sys

from glassnet._operators import functions as _functions
from glassnet.symbol import _constructors, _internal, contrib, image, linalg, op, random, sparse
from glassnet.symbol._constructors import *
from glassnet.symbol.symbol import Symbol as Symbol

__getattr__, __dir__ = _constructors.namespace(globals(), "op")
_functions.add_methods(Symbol, lambda name: getattr(_sys.modules[__name__], name))
