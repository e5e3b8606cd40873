"""The order of work in a network whose sizes depend on the data. It is plain data.

Arrays go by names: a variable's own, or ones that no variable can have.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Count(NamedTuple):
    """A size, which a segment is given as the length of the array `name`."""

    name: str
    node: str
    source: str
    is_value: bool
    """Whether it is the one number in its source, rather than how many are not zero."""
    is_strict: bool
    """Whether a negative one is an error, rather than 0."""


class Leg(NamedTuple):
    """A run of one of the segments, which are numbered through all routes of a network."""

    segment: int
    counts: Sequence[Count]
    reads: Sequence[str]
    writes: Sequence[str]
    parameters: frozenset[str]
    is_outermost: bool
    """False inside a loop or a branch."""


class Control(NamedTuple):
    """A loop or a branch that runs step by step. The later fields are those of its `Wiring`."""

    node: str
    segment: int
    """A network of the node alone, which tells the types of what no step has collected."""
    reads: Sequence[str]
    writes: Sequence[str]
    bodies: Sequence[Route]
    body_reads: Sequence[Sequence[int]]
    sequences: Sequence[int]
    states: Sequence[int]
    collected: int
    steps: int | None
    is_ragged: bool


class Route(NamedTuple):
    inputs: Sequence[str]
    stages: Sequence[Leg | Control]
    """The last is the leg that gives the outputs."""
