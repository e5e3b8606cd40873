"""Loops whose bodies need not read all their inputs. `reads` lists those that a body does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from glassnet._support.errors import MXNetError
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.control import flow
from glassnet.graph.operators.control.wiring import Enclosing, Wiring
from glassnet.graph.operators.registry import operator

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network

MOST_STEPS = 2**48
"""Years of the shortest steps."""


@operator("_onnx_scan", moves_data=True)
def scan(
    *inputs: Value,
    sequences: int,
    states: int,
    collected: int,
    reads: Ints,
    definition: Wiring,
    call: Enclosing,
) -> list[Value]:
    """The inputs start with the sequences and the states. The outputs end with the states."""
    return flow.over_sequences(inputs, definition, call)


@scan.defined_by
def _scan_wiring(
    subgraphs: Sequence[Network],
    count: int,
    sequences: int,
    states: int,
    collected: int,
    reads: Ints,
) -> Wiring:
    if min(sequences - 1, states, collected, count - sequences - states) < 0:
        raise MXNetError(f"{count} inputs cannot hold {sequences} sequences and {states} states")
    return Wiring(
        subgraphs, [reads], count, collected + states, has_condition=False,
        sequences=range(sequences), states=range(sequences, sequences + states),
        collected=collected,
    )  # fmt: skip


@operator("_onnx_while", moves_data=True)
def while_loop(
    *inputs: Value, states: int, reads: Ints, definition: Wiring, call: Enclosing
) -> list[Value]:
    """Repeat the second subgraph for as long as the first gives true for the first state."""
    return flow.while_true(inputs, definition, call)


@while_loop.defined_by
def _while_wiring(subgraphs: Sequence[Network], count: int, states: int, reads: Ints) -> Wiring:
    if not 1 <= states <= count:
        raise MXNetError(f"{count} inputs cannot hold {states} states")
    return Wiring(
        subgraphs, [[0], reads], count, states, has_condition=True, states=range(states),
        steps=MOST_STEPS,
    )  # fmt: skip
