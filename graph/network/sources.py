"""What a compilation starts from. A run from stored plans needs these, but nothing else here."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from typing import TYPE_CHECKING, NamedTuple

from glassnet._support.records import Record
from glassnet.graph.dtypes import ArrayType

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network


class Watch(NamedTuple):
    """Which tensors a monitor wants: those whose names match, among outputs or also inputs."""

    matches: Callable[[str], object]
    inputs_too: bool
    summarize: bool = False
    """Whether it wants their statistics in their place."""
    real: bool = False
    """Whether it wants the numbers that quantized tensors stand for."""
    inside_loops: bool = False
    """Whether it looks into loops and branches, which then run step by step."""


class Source(Record, eq=False):
    """A network, and all else that its primitive graph depends on."""

    network: Network
    types: Mapping[str, ArrayType]
    """Of the given variables, in the order of the arrays. Any other may only lead to labels.

    It also has the arrays of `network.counted`, as far as the outputs depend on them.
    """
    parameters: Collection[str] = ()
    """The variables that are expected to keep their shapes and values."""
    training: bool = False
    watch: Watch | None = None
    runtime_scalars: bool = False
    """Whether the nodes' `Scalar` attributes become inputs, as they do in an eager call."""
    extents: Sequence[int] = ()
    """The present values of the run-time attributes that are sizes."""

    def extent_positions(self) -> list[int]:
        """Where the `extents` stand among the run-time scalars."""
        every = self.network.nodes if self.runtime_scalars else ()
        nodes = (node for node in every if not node.is_variable)
        are_extents = (each for node in nodes for each in node.instance.are_extents)
        return [position for position, is_extent in enumerate(are_extents) if is_extent]

    def positions(self, names: Iterable[str]) -> list[int]:
        position_of = {name: position for position, name in enumerate(self.types)}
        return [position_of[name] for name in names if name in position_of]
