"""What a predictor must know of a network in order to run it. Making these needs the network.

They are plain data, so that with them and the plans from the cache a start needs no compiler.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from glassnet.graph.dtypes import DType
from glassnet.graph.network.routes import Route


class Choice(NamedTuple):
    """What a call asks for beside its inputs."""

    outputs: str | tuple[str, ...] | None
    replaced: tuple[str, ...] = ()


class Outline(NamedTuple):
    """The part of a model that computes some outputs."""

    digest: str
    """That of its network."""
    inputs: list[str]
    outputs: list[str]
    variables: Sequence[str]
    saved: Sequence[str]
    """The variables whose saved values it uses."""
    weights: frozenset[str]
    """The variables that are expected to keep their values, or that a run updates."""
    known: frozenset[str]
    """All names that the whole model accepts."""
    runs_user_code: bool


class Binding(NamedTuple):
    """How a part runs when it is given certain variables, with certain dtypes."""

    names: Sequence[str]
    dtypes: Mapping[str, DType]
    """What the given values are converted to."""
    parameters: frozenset[str]
    route: Route | None
    segments: Sequence[str]
    """Their digests."""
