"""Time operators on default inputs, forward and backward."""

from glassnet.tools.opperf._command import add_arguments, main  # noqa: F401
from glassnet.tools.opperf._measuring import run_performance_test

__all__ = ["run_performance_test"]
