"""`mx.sym.linalg`: linear algebra."""

from glassnet.symbol import _constructors

__getattr__, __dir__ = _constructors.namespace(globals(), "linalg")
