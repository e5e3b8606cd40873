"""What every recurrent cell has: parameters, initial states, and unrolling."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from glassnet import ndarray as nd
from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError, listing
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

from . import _gates, _sequences
from ._sequences import Steps

Activation: TypeAlias = "str | Callable[..., Symbol]"
StateInfo: TypeAlias = list[dict[str, Any]]
CellResult: TypeAlias = tuple[Symbol, list[Symbol]]
"""A cell's output, and its next states."""
Unrolled: TypeAlias = tuple[Any, list[Any]]
"""A cell's outputs, as one symbol or a list, and its last states."""
States: TypeAlias = Sequence[Any] | None
Merge: TypeAlias = bool | None
Weights: TypeAlias = Mapping[str, NDArray]


class RNNParams:
    """Variables by name. Cells that are given the same RNNParams share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """The variable `prefix + name`, which `mx.sym.var` makes from `kwargs` if it is new."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """One step of a recurrent network. A subclass defines `__call__` and `state_info`."""

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._params = RNNParams(prefix) if params is None else params
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        """The output for one step's `inputs`, and the states that follow `states`."""
        raise NotImplementedError(f"{type(self).__name__} does not define a step (__call__)")

    def reset(self) -> None:
        """Start numbering steps and states again, to build another graph."""
        self._counter = self._init_counter = -1

    @property
    def params(self) -> RNNParams:
        return self._params

    @property
    def state_info(self) -> StateInfo:
        """Each state's `shape`, with 0 for the batch size, and its `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_info")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """Initial states, each made by `func` from a name, its `state_info` and `kwargs`."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(func(name=name, **{**kwargs, **(info or {})}))
        return states

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: Sequence[Any] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Unrolled:
        """The outputs of `length` steps, and the last states.

        Args:
            inputs: a list with a symbol per step, or one symbol whose axes are `layout`.
            begin_state: by default, zeros.
            merge_outputs: whether the outputs are one symbol or a list. None leaves it to the cell.
        """
        return self._unroll(length, inputs, begin_state, layout, merge_outputs)

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        self.reset()
        steps = _sequences.separated(length, inputs, layout)
        states, outputs = self._first_states(begin_state), []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return _sequences.converted(length, outputs, layout, merge), states

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        """`args` with this cell's arrays split by gate, which is how checkpoints hold them."""
        arrays = dict(args)
        for whole, parts in self._gate_arrays():
            array = take(arrays, whole)
            rows, rest = divmod(len(array), len(parts))
            if rest:
                raise ArgumentError(f"{whole}: {len(array)} rows do not make {len(parts)} gates")
            for index, part in enumerate(parts):
                arrays[part] = array[index * rows : (index + 1) * rows].copy()
        return arrays

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        """The inverse of `unpack_weights`."""
        arrays = dict(args)
        for whole, parts in self._gate_arrays():
            arrays[whole] = nd.concatenate([take(arrays, part) for part in parts])
        return arrays

    def _gate_arrays(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each parameter, with the names of its gates' parts."""
        for source, kind in itertools.product(("i2h", "h2h"), ("weight", "bias")):
            stem = self._prefix + source
            if parts := [f"{stem}{gate}_{kind}" for gate in self._gate_names]:
                yield f"{stem}_{kind}", parts

    def _first_states(self, given: Sequence[Any] | None) -> list[Symbol]:
        if given is None:
            return self.begin_state()
        states = list(_flattened(given))
        if len(states) != (needed := len(self.state_info)):
            kind = type(self).__name__
            raise ArgumentError(f"{kind} has {needed} states, but begin_state has {len(states)}")
        return states

    def _next_step(self) -> str:
        """The prefix for the names of the next step's nodes."""
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _get_activation(self, inputs: Symbol, activation: Activation, **kwargs: Any) -> Symbol:
        return _gates.activate(inputs, activation, **kwargs)


def take(arrays: dict[str, NDArray], name: str) -> NDArray:
    """Remove the array `name` from `arrays`, and return it."""
    if name not in arrays:
        raise ArgumentError(f"the cell needs the array {name!r}, but there are {listing(arrays)}")
    return arrays.pop(name)


def _flattened(states: Sequence[Any]) -> Iterator[Symbol]:
    """A bidirectional cell returns a list of states per direction, and may be given them back."""
    for state in states:
        yield from _flattened(state) if isinstance(state, (list, tuple)) else [state]
