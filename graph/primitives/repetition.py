"""The loop that runs until it says stop, built from loops and branches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.ir import Value
from glassnet.graph.primitives.control import branch, scan
from glassnet.graph.primitives.sources import iota, scalar
from glassnet.graph.primitives.views import full, narrow

Values = list[Value]
Iteration = Callable[[Value, Values], tuple[Value, Values, Values]]
"""From its number and the states to whether to go on, the new states, and rows to collect."""

_LONGEST_LEVEL = 256


def repeat(step: Iteration, states: Sequence[Value], limit: int) -> tuple[Values, Values]:
    """The final states, and `limit` rows of each output. Those of steps not taken are zero.

    The gradient of a loop keeps the states of all the steps that it may take. So a long one is a
    nest of short ones, whose gradient repeats the inner ones: memory grows with `log(limit)`.
    """

    def nest(lengths: Sequence[int], carried: Values) -> tuple[Values, Values]:
        if not lengths:
            _, number, *current = carried
            goes_on, following, rows = step(number, current)
            rows = [row.reshape(1, *row.shape) for row in rows]
            return [goes_on & (number + 1 < limit), number + 1, *following], rows

        def turn(given: Values, _: Values) -> tuple[Values, Values]:
            return if_true(given[0], lambda inside: nest(lengths[1:], inside), given)

        final, blocks = scan(turn, carried, [iota(lengths[0])], stops=True)
        return final, [x.reshape(lengths[0] * x.shape[1], *x.shape[2:]) for x in blocks]

    (_, _, *final), rows = nest(_levels(limit), [scalar(True, BOOL), scalar(0, INT64), *states])
    return final, [narrow(each, 0, 0, limit) for each in rows]


def if_true(
    condition: Value, work: Callable[[Values], tuple[Values, Values]], states: Sequence[Value]
) -> tuple[Values, Values]:
    """The new states and the rows that `work` gives, or else the old states and zeros."""
    rows: Values = []

    def then(given: Values) -> Values:
        following, rows[:] = work(given)
        return [*following, *rows]

    def otherwise(given: Values) -> Values:
        return [*given, *(full(row.shape, 0, row.dtype) for row in rows)]

    results = branch(condition, then, otherwise, states)
    return results[: len(states)], results[len(states) :]


def _levels(limit: int) -> list[int]:
    """As few lengths as may be, whose product is just enough."""
    count = math.ceil((max(limit, 2) - 1).bit_length() / math.log2(_LONGEST_LEVEL))
    return [next(n for n in range(_LONGEST_LEVEL + 1) if n**count >= limit)] * count
