"""`mx.sym.contrib`: control flow, and the operators that MXNet calls experimental."""

from glassnet.symbol import _namespace
from glassnet.symbol._control import cond as cond
from glassnet.symbol._control import foreach as foreach
from glassnet.symbol._control import while_loop as while_loop

__getattr__, __dir__ = _namespace.make(globals(), "contrib")
