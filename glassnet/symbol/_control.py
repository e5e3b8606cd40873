"""Loops and branches in a graph. The functions that describe them are called once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from glassnet._operators import nesting
from glassnet._support.errors import ArgumentError, BlockError
from glassnet.graph.network.nodes import Entry
from glassnet.symbol import _nodes, _subgraphs
from glassnet.symbol.symbol import Symbol


def foreach(
    body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Loop `body(items, states) -> (outputs, new states)` over the first axis of `data`.

    Returns the stacked outputs and the final states. All of these are symbols or nested lists.
    """
    sequences, initial = _entries(data, "data"), _entries(init_states, "init_states")
    if not sequences:
        raise ArgumentError("foreach needs data to loop over")
    given = _subgraphs.stand_ins([*sequences, *initial])
    items, states = given[: len(sequences)], given[len(sequences) :]
    with _subgraphs.recording(name) as owner:
        result = body(_like(items, data), _like(states, init_states))
    outputs, collected, following = _step(result, len(states), "the body of foreach")
    subgraph = _subgraphs.cut([*collected, *following], owner, given)
    places = _places(subgraph, given, [*sequences, *initial])
    others = {place: entry for place, entry in enumerate(subgraph.reads) if entry not in given}
    results = _nodes.enclose(
        "_foreach",
        [*sequences, *initial, *others.values()],
        [subgraph.network],
        in_data_locs=places[: len(items)],
        in_state_locs=places[len(items) :],
        remain_locs=list(others),
        num_out_data=len(collected),
        num_outputs=len(subgraph.network.heads),
    )
    return _like(results, outputs), _like(results[len(collected) :], init_states)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Repeat `func(*loop_vars) -> (outputs, new loop_vars)` while `cond(*loop_vars)` is not zero.

    Returns the stacked outputs and the final variables. The outputs have `max_iterations` rows, and
    those of the steps that did not run are zero.
    """
    limit, initial = nesting.iteration_limit(max_iterations), _entries(loop_vars, "loop_vars")
    if not initial:
        raise ArgumentError("while_loop needs at least one loop variable")
    given = _subgraphs.stand_ins(initial)
    arguments = nesting.as_arguments(_like(given, loop_vars))
    with _subgraphs.recording(f"{name}_cond") as owner:
        condition = cond(*arguments)
    test = _subgraphs.cut(_condition(condition, "the result of cond"), owner, given)
    with _subgraphs.recording(f"{name}_func") as owner:
        result = func(*arguments)
    outputs, collected, following = _step(result, len(given), "the func of while_loop")
    step = _subgraphs.cut([*collected, *following], owner, given)
    reads, (for_test, for_step) = _subgraphs.shared_inputs([test, step])
    first = dict(zip(given, initial))
    results = _nodes.enclose(
        "_while_loop",
        [first.get(entry, entry) for entry in reads],
        [test.network, step.network],
        cond_input_locs=for_test,
        func_input_locs=for_step,
        func_var_locs=_places(step, given, initial),
        max_iterations=limit,
        num_out_data=len(collected),
        num_outputs=len(step.network.heads),
    )
    return _like(results, outputs), _like(results[len(collected) :], loop_vars)


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """What `then_func()` builds if the one element of `pred` is not zero, else `else_func()`'s."""
    with _subgraphs.recording(f"{name}_pred") as owner:
        subgraphs = [_subgraphs.cut(_condition(pred, "pred"), owner)]
    built = []
    for arm, function in (("then", then_func), ("else", else_func)):
        with _subgraphs.recording(f"{name}_{arm}") as owner:
            built.append(function())
        subgraphs.append(_subgraphs.cut(_entries(built[-1], f"the result of {arm}_func"), owner))
    count, other = (len(arm.network.heads) for arm in subgraphs[1:])
    if count != other or not count:
        raise ArgumentError(f"then_func gives {count} outputs and else_func {other}")
    inputs, (for_pred, for_then, for_else) = _subgraphs.shared_inputs(subgraphs)
    results = _nodes.enclose(
        "_cond",
        inputs,
        [subgraph.network for subgraph in subgraphs],
        cond_input_locs=for_pred,
        then_input_locs=for_then,
        else_input_locs=for_else,
        num_outputs=count,
    )
    return _like(results, built[0])


def _entries(nested: Any, what: str) -> list[Entry]:
    return [head for symbol in nesting.flatten(nested, Symbol, what) for head in symbol._heads]


def _like(entries: Iterable[Entry], model: Any) -> Any:
    """The first of `entries` as symbols that are nested, and grouped, like those in `model`."""
    supply = iter(entries)
    groups = nesting.flatten(model, Symbol, "the model")
    return nesting.regroup((Symbol([next(supply) for _ in group]) for group in groups), model)


def _condition(condition: Any, what: str) -> list[Entry]:
    entries = _entries(condition, what)
    if len(entries) != 1:
        raise ArgumentError(f"{what} must be one symbol with one output, not {len(entries)}")
    return entries


def _step(result: Any, states: int, what: str) -> tuple[Any, list[Entry], list[Entry]]:
    """What a loop's body returned: its outputs as they are and as entries, and the new states."""
    outputs, following = nesting.outputs_and_states(result, what)
    collected, carried = _entries(outputs, "the outputs"), _entries(following, "the new states")
    nesting.require_states(states, len(carried), what)
    if not collected and not carried:
        raise ArgumentError(f"{what} returned neither outputs nor states")
    return outputs, collected, carried


def _places(
    subgraph: _subgraphs.Subgraph, given: Sequence[Entry], originals: Sequence[Entry]
) -> list[int]:
    """Where the stand-ins are among a body's variables. A file cannot express an unused one."""
    for stand_in, original in zip(given, originals):
        if stand_in not in subgraph.reads:
            raise BlockError(f"the loop's body must use {original.node.name}, but does not")
    return list(map(subgraph.reads.index, given))
