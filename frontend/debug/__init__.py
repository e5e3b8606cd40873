"""Debugging monitors: where a NaN starts, what tensors hold, and whether compiled code is right.

Each is a `with` block around ordinary calls of `forward` and `backward`::

    with mx.debug.find_nan(module):
        module.forward_backward(batch)
"""

from glassnet.debug._checking import Finding, Verdict, check
from glassnet.debug._non_finite import NonFiniteError, find_nan
from glassnet.debug._recording import Difference, compare, record
from glassnet.debug._watching import statistics
from glassnet.runtime.watching.statistics import Statistics

__all__ = [
    "Difference", "Finding", "NonFiniteError", "Statistics", "Verdict", "check", "compare",
    "find_nan", "record", "statistics",
]  # fmt: skip
