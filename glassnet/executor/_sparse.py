"""What stands between an executor's sparse arrays and its plans, which know only dense ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from glassnet._formats.compressed import DENSE, Compressed
from glassnet.context import Context
from glassnet.graph.network.expansion import Expansion
from glassnet.ndarray import NDArray
from glassnet.ndarray.ndarray import _holding
from glassnet.ndarray.sparse import _networks, _parts
from glassnet.runtime.memory.storage import Array


class Exchange:
    """Takes arguments apart before a run, and puts outputs together after it."""

    def __init__(self, expansion: Expansion, bound: Mapping[str, Any], context: Context) -> None:
        self._expansion, self._bound, self._context = expansion, bound, context
        self._taken: dict[str, Compressed] = {}
        """The arguments as the latest run has found them."""

    def parts(self) -> list[Array]:
        """The last of the programs' inputs, from the arguments as they are now."""
        expansion, device = self._expansion, self._context._device
        self._taken = _networks.taken_apart(expansion, self._bound)
        wanted = expansion.parts.values()
        return [_parts.part_of(self._taken[name], part, device) for name, part in wanted]

    def output(self, position: int, result: Array) -> NDArray:
        """An output in its format, from what the plan gives for it."""
        if name := self._expansion.patterns.get(position):
            parts = self._taken[name].with_values(result.read())
        elif (stype := self._expansion.formats.get(position, DENSE)) != DENSE:
            parts = Compressed.from_dense(stype, result.read())
        else:
            return NDArray._wrap(result, self._context)
        made: NDArray = _holding(parts, self._context)
        return made

    def head_gradient(self, position: int, whole: NDArray) -> Array:
        """What the plan takes for the dense gradient of an output."""
        name = self._expansion.patterns.get(position)
        return (whole if name is None else _parts.aligned(whole, self._taken[name]))._array
