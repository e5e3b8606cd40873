"""The results of recipes. All plans and threads that prepare the same from a weight share them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from glassnet.codegen.plan import Layout, Recipe
from glassnet.graph.dtypes import UINT8, DType, Tensor
from glassnet.runtime.memory.expendable import Expendable
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array


class Prepared:
    """What a recipe has made. It is made again in the same place when a source has changed."""

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays = arrays
        self.versions: Hashable = None
        """Those of the sources that it was made from."""
        self.serial = object()
        """Is new each time that it is made."""


class Source(NamedTuple):
    """A parameter or, with its `owner`, one of the results of a recipe."""

    array: Array
    owner: Prepared | None = None

    @property
    def version(self) -> Hashable:
        return self.owner.serial if self.owner else self.array.storage.version


_shared = weakref.WeakValueDictionary[Hashable, Prepared]()


def prepare(
    recipe: Recipe,
    sources: Sequence[Source],
    user: object,
    slabs: Slabs,
    follow: Callable[[Prepared], None],
) -> Prepared:
    """The recipe's results, which `follow` fills if they are not current. The caller has the lock.

    What another library can write to is prepared in every run, so there each `user` has its own.
    """
    storages = [each.array.storage for each in sources]
    is_own = recipe.key is None or any(each.is_lent for each in storages)
    places = [(each.array.storage.identity, each.array.offset) for each in sources]
    key = recipe.key, slabs.device, is_own and (id(user), recipe.start), *places
    if (prepared := _shared.get(key)) is None:
        prepared = _shared[key] = Prepared(
            [Array((n,), UINT8, slabs.take(n)) for n in recipe.results.values()]
        )
    if prepared.versions != (versions := tuple([each.version for each in sources])):
        originals = [each.original for each in storages if isinstance(each, Expendable)]
        prepared.versions = None
        for original in originals:
            original.restore()
        follow(prepared)
        prepared.versions, prepared.serial = versions, object()
        for original in originals:
            is_whole = recipe.moves and sources[0].array.nbytes == original.nbytes
            undo = functools.partial(_move_back, recipe.moves, sources[0].array.dtype, prepared)
            original.release(undo if is_whole else None, slabs)
    return prepared


def _move_back(
    moves: Sequence[tuple[Layout, Layout]], dtype: DType, prepared: Prepared, block: Tensor
) -> None:
    def view(memory: Tensor, layout: Layout) -> Tensor:
        strides = [stride * dtype.itemsize for stride in layout.strides]
        return np.ndarray(layout.shape, dtype, memory, layout.offset * dtype.itemsize, strides)

    for original, moved in moves:
        if 0 not in original.shape:
            view(block, original)[...] = view(prepared.arrays[0].read(), moved)
