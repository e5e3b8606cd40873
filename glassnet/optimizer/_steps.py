"""Runs the steps of many parameters as one plan, which takes all their numbers as it runs."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from glassnet.graph.dtypes import Tensor
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.ndarray._eager import operator_named
from glassnet.ndarray.ndarray import NDArray
from glassnet.ndarray.sparse._parts import lifted, put_rows, rows_of
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.programs.program import Program

Update: TypeAlias = tuple[str, Sequence[NDArray], dict[str, Any]]
"""An update operator's name, the states that it takes after weight and gradient, and its scalars.

It is a plain tuple because one is made for every parameter in every update.
"""

_CACHED_PROGRAMS = 256


class Batch:
    """Collects steps. `shared` are scalars for every step that does not give them itself."""

    def __init__(self, **shared: float) -> None:
        self._shared = shared
        self._kinds: list[tuple[str, bool]] = []
        self._inputs: list[Array] = []
        self._outputs: list[Array] = []
        self._scalars: list[float] = []
        self._parts: list[tuple[NDArray, Tensor, NDArray]] = []
        """An array, some of its rows' numbers, and the copy of those rows that is stepped."""

    def add(self, step: Update, weight: NDArray, grad: NDArray, wide: NDArray | None) -> None:
        """With `wide`, the float32 copy of `weight`, step that and round the result."""
        name, states, given = step
        defaults, in_order = _scalars_of(name)
        self._scalars += in_order({**defaults, **self._shared, **given})
        self._kinds.append((name, wide is not None))
        stepped = weight._to_write() if wide is None else wide._to_write()
        self._inputs += stepped, grad._array
        for state in states:
            self._inputs.append(state._to_write())
        self._outputs += (stepped,) if wide is None else (stepped, weight._to_write())

    def add_rows(self, step: Update, weight: NDArray, grad: Any, wide: NDArray | None) -> None:
        """`add`, for only the rows that a row-sparse `grad` holds."""
        (name, states, given), stored = step, grad._parts.ordered()

        def part(array: NDArray) -> NDArray:
            array._to_write()  # which has a sparse array keep its rows in place from now on
            self._parts.append((array, stored.keys, rows_of(array, stored.keys)))
            return self._parts[-1][-1]

        step = name, list(map(part, states)), given
        values = lifted(stored.values, grad.context)
        self.add(step, part(weight), values, None if wide is None else part(wide))

    def run(self) -> None:
        if self._kinds:
            _program(tuple(self._kinds)).run(self._inputs, self._outputs, self._scalars)
        for array, rows, part in self._parts:
            put_rows(array, rows, part)


class _Scalars(NamedTuple):
    defaults: dict[str, float]
    in_order: Callable[[dict[str, Any]], tuple[float, ...]]


@functools.cache
def _scalars_of(name: str) -> _Scalars:
    attributes = operator_named(name).signature.attributes
    defaults = {key: each.default for key, each in attributes.items() if each.at_run_time}
    given = {key: value for key, value in defaults.items() if value is not inspect.Parameter.empty}
    return _Scalars(given, operator.itemgetter(*defaults))


@functools.lru_cache(maxsize=_CACHED_PROGRAMS)
def _program(kinds: tuple[tuple[str, bool], ...]) -> Program:
    variables: list[Entry] = []
    heads: list[Entry] = []
    for position, (name, is_mixed) in enumerate(kinds):
        label, signature = f"parameter {position}", operator_named(name).signature
        inputs = [Entry(Node(VARIABLE, f"{label}'s {slot.name}")) for slot in signature.inputs]
        variables += inputs
        if is_mixed:
            inputs[1] = _cast(inputs[1], "float32")
        # The node needs some number for each scalar; the real ones arrive with each run.
        attrs = {key: "1" for key, each in signature.attributes.items() if each.at_run_time}
        stepped = Entry(Node(name, label, attrs, tuple(inputs)))
        heads += [stepped, _cast(stepped, "float16")] if is_mixed else [stepped]
    return Program(Network(heads), [each.name for each in variables], runtime_scalars=True)


def _cast(entry: Entry, dtype: str) -> Entry:
    return Entry(Node("Cast", f"{entry.node.name} as {dtype}", {"dtype": dtype}, (entry,)))
