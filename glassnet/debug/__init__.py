"""Debugging monitors: where a NaN starts, what tensors hold, and whether compiled code is right.

Each is a `with` block around ordinary calls of `forward` and `backward`::

    with mx.debug.find_nan(module):
        module.forward_backward(batch)
"""

from glassnet._inspection.comparing.comparison import Comparison, Layer, compare_models
from glassnet._inspection.monitors.checking import Finding, Verdict, check
from glassnet._inspection.monitors.non_finite import NonFiniteError, find_nan
from glassnet._inspection.monitors.recording import Difference, compare, record
from glassnet._inspection.monitors.targets import statistics
from glassnet.runtime.plans.reports import Statistics

__all__ = [
    "Comparison", "Difference", "Finding", "Layer", "NonFiniteError", "Statistics", "Verdict",
    "check", "compare", "compare_models", "find_nan", "record", "statistics",
]  # fmt: skip
