"""`mx.sym.op`: the public operators, without the other functions of `mx.sym`."""

from glassnet.symbol import _constructors

__getattr__, __dir__ = _constructors.namespace(globals(), "op")
