"""Where mixed precision steps into the calls of `mx.nd` and `mx.sym`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from glassnet._operators.binary import Binary
    from glassnet.graph.network.nodes import Entry, Node
    from glassnet.graph.operators.registry import Operator


class Casting(Protocol):
    """Gives the inputs of each call the dtypes in which its operator is to run."""

    def inputs(self, node: Node) -> tuple[Entry, ...]:
        """Those of a node that is being added to a symbol."""

    def arguments(
        self, operator: Operator, args: Sequence[Any], keywords: dict[str, Any], out: Any
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """Those of a function of `mx.nd`."""

    def operands(self, operation: Binary, lhs: Any, rhs: Any, in_place: bool) -> Sequence[Any]:
        """Those of one of Python's operators on NDArrays."""


active: Casting | None = None
"""What `mx.contrib.amp.init` has set, for the whole process."""
