"""Loops and branches whose bodies need not read all inputs. `reads` lists those that a body does.

In one that is `ragged`, sizes may differ from step to step, or between the arms.
"""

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
    *inputs: Value,
    states: int,
    reads: Ints,
    collected: int = 0,
    ragged: bool = False,
    definition: Wiring,
    call: Enclosing,
) -> list[Value]:
    """Repeat the second subgraph for as long as the first gives true for the first state."""
    return flow.while_true(inputs, definition, call)


@while_loop.defined_by
def _while_wiring(
    subgraphs: Sequence[Network], count: int, states: int, reads: Ints, collected: int, ragged: bool
) -> Wiring:
    if not 1 <= states <= count:
        raise MXNetError(f"{count} inputs cannot hold {states} states")
    if collected < 0 or (collected and not ragged):
        raise MXNetError(f"it cannot collect {collected} outputs")
    return Wiring(
        subgraphs, [[0], reads], count, collected + states, has_condition=True,
        states=range(states), collected=collected, steps=None if ragged else MOST_STEPS,
        is_ragged=ragged,
    )  # fmt: skip


@operator("_onnx_if", moves_data=True)
def branch(
    *inputs: Value,
    then_reads: Ints,
    else_reads: Ints,
    ragged: bool,
    definition: Wiring,
    call: Enclosing,
) -> list[Value]:
    """Run the second subgraph if the first gives true for the first input, and else the third."""
    return flow.one_arm(inputs, definition, call)


@branch.defined_by
def _branch_wiring(
    subgraphs: Sequence[Network], count: int, then_reads: Ints, else_reads: Ints, ragged: bool
) -> Wiring:
    outputs = len(subgraphs[-1].heads) if subgraphs else 0
    reads = [[0], then_reads, else_reads]
    return Wiring(subgraphs, reads, count, outputs, has_condition=True, is_ragged=ragged)
