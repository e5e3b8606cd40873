"""`mx.sym.op`: the public operators, without the other functions of `mx.sym`."""

from glassnet.symbol import _namespace

__getattr__, __dir__ = _namespace.make(globals(), "op")
