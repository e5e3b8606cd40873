"""`mx.sym.image`: operators on images."""

from glassnet.symbol import _constructors

__getattr__, __dir__ = _constructors.namespace(globals(), "image")
