"""`foreach`, `while_loop` and `cond`, as native loops and branches.

Auxiliary states that a body overwrites travel with a loop's own states, after them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.control.wiring import Enclosing, Wiring
from glassnet.graph.operators.registry import operator

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network

Values = list[Value]


def _replaced(inputs: Sequence[Value], positions: Sequence[int], values: Values) -> Values:
    replacements = dict(zip(positions, values, strict=True))
    return [replacements.get(position, value) for position, value in enumerate(inputs)]


def _truth(condition: Value) -> Value:
    sizes.require_equal(condition.size, 1, "the condition has {} elements, but must have {}")
    return condition.reshape().astype(BOOL)


def _require_outputs(num_outputs: int, num_out_data: int, states: int) -> None:
    if num_out_data < 0 or num_outputs != num_out_data + states:
        raise MXNetError(
            f"num_outputs is {num_outputs}, but it has {num_out_data} outputs and {states} states"
        )


@operator("_foreach", moves_data=True)
def foreach(
    *inputs: Value,
    num_outputs: int,
    num_out_data: int,
    in_data_locs: Ints,
    in_state_locs: Ints,
    remain_locs: Ints,
    definition: Wiring,
    call: Enclosing,
) -> Values:
    """Run a subgraph for each item of some sequences. `contrib.foreach` makes such a node."""
    return over_sequences(inputs, definition, call)


def over_sequences(inputs: Sequence[Value], definition: Wiring, call: Enclosing) -> Values:
    carried = [*definition.states, *definition.changing(call)]

    def step(states: Values, items: Values) -> tuple[Values, Values]:
        *items, key = items
        current = _replaced(inputs, [*carried, *definition.sequences], [*states, *items])
        results = definition.run(call, 0, current, key)
        return results[definition.collected :], results[: definition.collected]

    sequences = [*inputs[: len(definition.sequences)], call.random_bits(inputs[0].shape[:1])]
    final, collected = p.scan(step, [inputs[position] for position in carried], sequences)
    return definition.finish(call, inputs, [*collected, *final])


@foreach.defined_by
def _foreach_wiring(
    subgraphs: Sequence[Network],
    count: int,
    num_outputs: int,
    num_out_data: int,
    in_data_locs: Ints,
    in_state_locs: Ints,
    remain_locs: Ints,
) -> Wiring:
    places = [*in_data_locs, *in_state_locs, *remain_locs]
    if not in_data_locs or sorted(places) != list(range(count)):
        raise MXNetError(f"the attributes must place each of its {count} inputs, the data first")
    _require_outputs(num_outputs, num_out_data, len(in_state_locs))
    data = len(in_data_locs)
    return Wiring(
        subgraphs, [sorted(range(count), key=places.__getitem__)], count, num_outputs,
        has_condition=False, sequences=range(data), states=range(data, data + len(in_state_locs)),
        collected=num_out_data,
    )  # fmt: skip


@operator("_while_loop", moves_data=True)
def while_loop(
    *inputs: Value,
    num_outputs: int,
    num_out_data: int,
    max_iterations: int,
    cond_input_locs: Ints,
    func_input_locs: Ints,
    func_var_locs: Ints,
    definition: Wiring,
    call: Enclosing,
) -> Values:
    """Run a subgraph for as long as another gives true. `contrib.while_loop` makes such a node.

    The outputs have `max_iterations` rows. Those of the steps that did not run are zero.
    """
    return while_true(inputs, definition, call)


def while_true(inputs: Sequence[Value], definition: Wiring, call: Enclosing) -> Values:
    assert definition.steps is not None
    carried = [*definition.states, *definition.changing(call)]
    own, seed = len(definition.states), call.random_bits(())

    def step(number: Value, states: Values) -> tuple[Value, Values, Values]:
        key = p.apply("random_bits", seed, number)

        def work(given: Values) -> tuple[Values, Values]:
            results = definition.run(call, 1, _replaced(inputs, carried, given), key)
            return results[definition.collected :], results[: definition.collected]

        condition, *changed = definition.run(call, 0, _replaced(inputs, carried, states), key)
        holds = _truth(condition)
        return holds, *p.if_true(holds, work, [*states[:own], *changed])

    final, collected = p.repeat(step, [inputs[position] for position in carried], definition.steps)
    return definition.finish(call, inputs, [*collected, *final])


@while_loop.defined_by
def _while_loop_wiring(
    subgraphs: Sequence[Network],
    count: int,
    num_outputs: int,
    num_out_data: int,
    max_iterations: int,
    cond_input_locs: Ints,
    func_input_locs: Ints,
    func_var_locs: Ints,
) -> Wiring:
    if max_iterations < 0:
        raise MXNetError(f"max_iterations cannot be negative, but is {max_iterations}")
    states = [func_input_locs[i] for i in func_var_locs if 0 <= i < len(func_input_locs)]
    if len(set(states)) != len(func_var_locs):
        raise MXNetError("func_var_locs must point at different inputs among func_input_locs")
    _require_outputs(num_outputs, num_out_data, len(states))
    return Wiring(
        subgraphs, [cond_input_locs, func_input_locs], count, num_outputs, has_condition=True,
        states=states, collected=num_out_data, steps=max_iterations,
    )  # fmt: skip


@operator("_cond", moves_data=True)
def cond(
    *inputs: Value,
    num_outputs: int,
    cond_input_locs: Ints,
    then_input_locs: Ints,
    else_input_locs: Ints,
    definition: Wiring,
    call: Enclosing,
) -> Values:
    """Run one of two subgraphs, as a third decides. `contrib.cond` makes such a node."""
    return one_arm(inputs, definition, call)


def one_arm(inputs: Sequence[Value], definition: Wiring, call: Enclosing) -> Values:
    key = call.random_bits(())
    condition, *changed = definition.run(call, 0, inputs, key)
    results = p.branch(
        _truth(condition),
        lambda given: definition.run(call, 1, given, key),
        lambda given: definition.run(call, 2, given, key),
        _replaced(inputs, definition.changing(call), changed),
    )
    return definition.finish(call, inputs, results)


@cond.defined_by
def _cond_wiring(
    subgraphs: Sequence[Network],
    count: int,
    num_outputs: int,
    cond_input_locs: Ints,
    then_input_locs: Ints,
    else_input_locs: Ints,
) -> Wiring:
    reads = [cond_input_locs, then_input_locs, else_input_locs]
    return Wiring(subgraphs, reads, count, num_outputs, has_condition=True)
