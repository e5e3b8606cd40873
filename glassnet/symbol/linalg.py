"""`mx.sym.linalg`: linear algebra."""

from glassnet.symbol import _namespace

__getattr__, __dir__ = _namespace.make(globals(), "linalg")
