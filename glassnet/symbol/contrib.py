"""`mx.sym.contrib`: control flow, and the operators that MXNet calls experimental."""

import sys as _sys

from glassnet._operators import zipfian
from glassnet.symbol import _constructors
from glassnet.symbol._control import cond as cond
from glassnet.symbol._control import foreach as foreach
from glassnet.symbol._control import while_loop as while_loop
from glassnet.symbol.symbol import Symbol

__getattr__, __dir__ = _constructors.namespace(globals(), "contrib")


def rand_zipfian(
    true_classes: Symbol, num_sampled: int, range_max: int
) -> tuple[Symbol, Symbol, Symbol]:
    """Log-uniform classes, and how often each true and each drawn one is expected among them."""
    return zipfian.candidates(_sys.modules[__package__], true_classes, num_sampled, range_max)
