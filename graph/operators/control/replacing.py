"""The node that lets a caller put other values in the place of a tensor's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import Tensor
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import operator

current: ContextVar[Mapping[str, Callable[[Tensor], Tensor]]] = ContextVar("replacements")
"""Those of the run that this thread is in. Plans only know their keys, so they can be kept."""


@operator("_debug_replace", same_shape=True, moves_data=True)
def replace(data: Value, *, key: str) -> Value:
    """What the run's function for `key` makes of `data`."""
    return p.host_call(functools.partial(_replaced, key), [data], [data.type])[0]


def _replaced(key: str, values: Tensor) -> list[Tensor]:
    if key not in current.get({}):
        raise MXNetError(f"this run has no replacement for {key!r}")
    return [current.get()[key](values)]
