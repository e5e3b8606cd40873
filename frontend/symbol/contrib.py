"""`mx.sym.contrib`: the operators that MXNet calls experimental."""

from glassnet.symbol import _namespace

__getattr__, __dir__ = _namespace.make(globals(), "contrib")
