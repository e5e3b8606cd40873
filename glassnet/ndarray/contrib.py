"""The operators that MXNet kept outside its stable set."""

import sys as _sys
from typing import Any

from glassnet._operators import zipfian
from glassnet.graph.dtypes import is_real

from . import _functions
from ._control import cond as cond
from ._control import foreach as foreach
from ._control import while_loop as while_loop
from ._updates import *  # noqa: F403
from .ndarray import NDArray

__getattr__, __dir__ = _functions.namespace(globals(), "contrib")


def isnan(data: NDArray) -> Any:
    """1 where `data` is not a number, and 0 elsewhere."""
    return data != data


def isinf(data: NDArray) -> Any:
    """1 where `data` is infinite, and 0 elsewhere."""
    return abs(data) == float("inf") if is_real(data._array.dtype) else data.zeros_like()


def isfinite(data: NDArray) -> Any:
    """1 where `data` is a finite number, and 0 elsewhere."""
    return abs(data) < float("inf") if is_real(data._array.dtype) else data.ones_like()


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Any = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Log-uniform classes, and how often each true and each drawn one is expected among them."""
    ctx = true_classes.context if ctx is None else ctx
    classes = true_classes.as_in_context(ctx)
    return zipfian.candidates(_sys.modules[__package__], classes, num_sampled, range_max, ctx=ctx)
