"""`mx.sym.image`: operators on images."""

from glassnet.symbol import _namespace

__getattr__, __dir__ = _namespace.make(globals(), "image")
