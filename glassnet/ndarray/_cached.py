"""A symbol as a function of arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from glassnet._support.errors import ArgumentError, listing
from glassnet.graph.network import queries

from ._computation import Computation
from .ndarray import NDArray

__all__ = ["CachedOp"]


class CachedOp:
    """Runs `sym` on an array for each of `sym.list_inputs()`, in autograd's present mode.

    `flags` tune MXNet's scheduler, and change no result.
    """

    def __init__(self, sym: Any, flags: Iterable[tuple[str, Any]] = ()) -> None:
        network = sym.__copy__()._network()
        queries.require_understood(network)
        self._computation = Computation(network, sym.list_inputs(), is_taped=True)

    def __call__(self, *args: NDArray, out: Any = None) -> Any:
        """The output, or a list if there are several."""
        names = self._computation.inputs
        if not args or len(args) != len(names):
            raise ArgumentError(f"{len(args)} arrays are given for the inputs {listing(names)}")
        results = self._computation.run(args, (), args[0])
        if out is None:
            return results[0] if len(results) == 1 else results
        for result, target in zip(results, [out] if isinstance(out, NDArray) else out, strict=True):
            result.copyto(target)
        return out
