"""Times calls of the API as their caller sees them: with Python's work and with compilation.

The functions are only wrapped while the profiler wants them, so at other times it costs nothing.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from glassnet.runtime.watching.timing import now

CATEGORY = "MXNET_C_API"
_FILLS = {0: "_zeros", 1: "_ones"}

_is_inside = ContextVar("inside a timed call", default=False)


def _functions() -> dict[str, list[tuple[Any, str]]]:
    """By the name under which MXNet lists the same work, which programs look for."""
    from glassnet.executor import Executor
    from glassnet.gluon._traces import Trace
    from glassnet.kvstore import KVStore
    from glassnet.ndarray import NDArray, _functions, ndarray
    from glassnet.ndarray._backward import Sweep
    from glassnet.symbol import Symbol

    return {
        "MXImperativeInvokeEx": [(_functions, "_invoke"), (ndarray, "_combine")],
        "MXInvokeCachedOpEx": [(Trace, "run")],
        "MXAutogradBackwardEx": [(Sweep, "accumulate"), (Sweep, "gradients")],
        "MXExecutorBindEX": [(Symbol, "bind")],
        "MXExecutorSimpleBindEx": [(Symbol, "simple_bind")],
        "MXExecutorReshapeEx": [(Executor, "reshape")],
        "MXExecutorForward": [(Executor, "forward")],
        "MXExecutorBackwardEx": [(Executor, "backward")],
        "MXNDArraySyncCopyToCPU": [(NDArray, "asnumpy")],
        "MXKVStorePushEx": [(KVStore, "push")],
        "MXKVStorePullWithSparseEx": [(KVStore, "pull")],
        "MXKVStorePushPullEx": [(KVStore, "pushpull")],
    }


@contextlib.contextmanager
def timing_calls(tell: Callable[[str, int, int], None]) -> Iterator[None]:
    """Give `tell` the name, start and end of each call that is not inside another."""

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if _is_inside.get():
                return function(*args, **kwargs)
            token, start = _is_inside.set(True), now()
            try:
                return function(*args, **kwargs)
            finally:
                _is_inside.reset(token)
                tell(name, start, now())

        return call

    with contextlib.ExitStack() as afterwards:
        for name, places in _functions().items():
            for owner, attribute in places:
                function = vars(owner)[attribute]
                afterwards.callback(setattr, owner, attribute, function)
                setattr(owner, attribute, timed(name, function))
        yield


@contextlib.contextmanager
def timing_fills(tell: Callable[[str, int, int], None]) -> Iterator[None]:
    """Likewise for the arrays of one value, which are operators to MXNet, but run no plan here."""
    from glassnet import ndarray

    plain = ndarray._creation.full

    @functools.wraps(plain)
    def full(shape: Any, val: Any, *args: Any, **kwargs: Any) -> Any:
        start, made = now(), plain(shape, val, *args, **kwargs)
        tell(_FILLS.get(val, "_full") if isinstance(val, int) else "_full", start, now())
        return made

    ndarray.full = ndarray._creation.full = full
    try:
        yield
    finally:
        ndarray.full = ndarray._creation.full = plain
