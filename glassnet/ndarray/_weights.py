"""Arrays that are known to be weights. Eager layers pack them once, and not at every call."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from glassnet.runtime.programs.program import Program

from ._computation import Computation
from .ndarray import NDArray

PRODUCTS = frozenset({"Convolution", "Deconvolution", "FullyConnected"})
"""The operators that pack their input `weight`."""
_FEWEST_ELEMENTS = 2**15
"""A smaller weight is packed in much less time than a plan of its own takes to make."""
_USES = 8


def mark(arrays: Sequence[NDArray]) -> None:
    """Give each array programs of its own, which end with it, and with them its packed copies."""
    for array in arrays:
        if array.size >= _FEWEST_ELEMENTS:
            array._own_program = functools.lru_cache(_USES)(_with_fixed_weight)


def program_for(computation: Computation, inputs: Sequence[NDArray]) -> Program | None:
    """For one of the `PRODUCTS` in inference, if its weight is marked."""
    own = getattr(inputs[computation.inputs.index("weight")], "_own_program", None)
    return own(computation) if own else None


def _with_fixed_weight(call: Computation) -> Program:
    return Program(call.network, call.inputs, parameters=["weight"], runtime_scalars=True)
