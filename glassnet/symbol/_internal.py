"""The operators whose names start with an underscore."""

from glassnet.symbol import _namespace

__getattr__, __dir__ = _namespace.make(globals(), "_internal")
