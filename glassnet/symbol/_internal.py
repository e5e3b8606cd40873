"""The operators whose names start with an underscore."""

from glassnet.symbol import _constructors

__getattr__, __dir__ = _constructors.namespace(globals(), "_internal")
