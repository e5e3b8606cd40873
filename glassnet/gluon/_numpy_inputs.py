"""NumPy arrays that are given to a block in the place of NDArrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet import ndarray
from glassnet._support.semantics import as_asked
from glassnet.graph.dtypes import FLOAT32, Tensor, as_dtype, convert, is_real
from glassnet.ndarray import NDArray
from glassnet.ndarray._creation import adopted

from . import _structure

if TYPE_CHECKING:
    from ._block import Block


def are_among(nested: Any) -> bool:
    if isinstance(nested, (list, tuple)):
        return any(map(are_among, nested))
    return isinstance(nested, np.ndarray)


def converted(block: Block, args: Sequence[Any]) -> list[Any]:
    """`args`, with NumPy arrays in the dtype and on the context that the block computes in.

    Integers that this dtype would round, such as large indices, keep their own.
    """
    parameters: list[Any] = list(block.collect_params().values())
    arrays = [each for each in _structure.leaves(args) if isinstance(each, NDArray)]
    dtypes = [as_dtype(each.dtype) for group in (parameters, arrays) for each in group]
    dtype = next((each for each in dtypes if is_real(each)), FLOAT32)
    contexts = [each.context for each in arrays] or [
        each.list_ctx()[0] for each in parameters if each._data or each._deferred_init
    ]
    context = contexts[0] if contexts else None

    def as_array(values: Tensor) -> Any:
        if is_real(values.dtype) or (
            values.dtype.kind in "biu" and np.array_equal(convert(values, dtype), values)
        ):
            return ndarray.array(values, context, dtype)
        return adopted(values, context)

    def walk(nested: Any) -> Any:
        if isinstance(nested, np.ndarray):
            return as_asked(as_array(nested))
        return list(map(walk, nested)) if are_among(nested) else nested

    return list(map(walk, args))
