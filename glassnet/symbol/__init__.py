"""`mx.sym`: graphs of operators. Every operator is a function here, made when it is first used."""

# `__all__` includes the operators, so it is only made when something asks for it.
# ruff: noqa: F401, F403

from glassnet.symbol import _internal, _namespace, contrib, image, linalg, op, random, sparse
from glassnet.symbol._constructors import *
from glassnet.symbol.symbol import Symbol as Symbol

__getattr__, __dir__ = _namespace.make(globals(), "op")
