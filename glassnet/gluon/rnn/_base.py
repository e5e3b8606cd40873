"""What all recurrent cells have: states, a step counter, and unrolling over a sequence."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from glassnet import ndarray as nd
from glassnet._support.semantics import as_asked
from glassnet.gluon import _naming, _numpy_inputs, _structure
from glassnet.gluon.block import Block, HybridBlock
from glassnet.gluon.nn import LeakyReLU
from glassnet.gluon.nn._arguments import Tensor
from glassnet.gluon.parameter import ParameterDict
from glassnet.graph.network.nodes import Node
from glassnet.name import Prefix
from glassnet.ndarray import NDArray
from glassnet.rnn._gates import Activation, namespace

from ._sequences import Series

StateInfo: TypeAlias = list[dict[str, Any]]
CellResult: TypeAlias = tuple[Tensor, list[Tensor]]
"""An output, and the states that follow."""


def make_states(
    infos: StateInfo, names: Iterable[str], func: Callable[..., Tensor], options: dict[str, Any]
) -> list[Tensor]:
    """A state for each of `infos`. Annotations such as `__layout__` are not for arrays."""
    states = []
    for info, name in zip(infos, names):
        arguments = {key: value for key, value in (info or {}).items() if not key.startswith("__")}
        states.append(as_asked(func(name=name, **{**arguments, **options})))
    return states


def zeros_for(sample: Tensor, block: Block) -> dict[str, Any]:
    """The arguments of `begin_state` for zeros that `block` can combine with `sample`."""
    if isinstance(sample, NDArray):
        return {"func": nd.zeros, "ctx": sample.context, "dtype": sample.dtype}
    dtypes = (parameter.dtype for parameter in block.collect_params().values())
    return {"func": namespace(sample).zeros, "dtype": next(dtypes, "float32")}


class RecurrentCell(Block):
    """One step of a recurrent network: `output, states = cell(input, states)`."""

    _unrolled: tuple[object, int] = None, 0
    """The graph into which it was last unrolled, and how often."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._init_counter = self._counter = -1

    def reset(self) -> None:
        """Prepare for a new sequence."""
        self._init_counter = self._counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape and layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Tensor] = nd.zeros, **kwargs: Any
    ) -> list[Tensor]:
        """The states before the first step. `func` makes each from a name, a shape and `kwargs`."""
        infos = self.state_info(batch_size)
        numbers = itertools.count(self._init_counter + 1)
        self._init_counter += len(infos)
        return make_states(infos, (f"{self.prefix}begin_state_{n}" for n in numbers), func, kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._counter += 1
        return super().__call__(*args, **kwargs)

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Sequence[Tensor] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Tensor = None,
    ) -> CellResult:
        """Take `length` steps, and return their outputs and the last states.

        Args:
            inputs: a tensor whose axes are `layout`, or a list with a tensor for each step.
            begin_state: zeros by default.
            merge_outputs: whether the outputs are one tensor or a list. None takes the cheaper.
            valid_length: each sample's own length. Later outputs are zero, and the states are
                those at that length.

        In one graph, the nodes of a second unrolling have `_1` after their names, and so on.
        """
        if _numpy_inputs.are_among(given := (inputs, begin_state, valid_length)):
            inputs, begin_state, valid_length = _numpy_inputs.converted(self, given)
        self.reset()
        series, given = Series(length, inputs, layout), (inputs, begin_state, valid_length)
        if begin_state is None:
            begin_state = self.begin_state(
                batch_size=series.batch_size, **zeros_for(series.sample, self)
            )
        outputs, states = self._unroll(series, list(begin_state), merge_outputs, valid_length)
        result = outputs.form(merge_outputs), states
        if series.F is not nd:
            graph, (last, count) = _naming.current_graph(), self._unrolled
            self._unrolled = graph, count + 1 if graph is last else 1
            if graph is last:
                for node in _nodes_between(given, result):
                    node.name += f"_{count}"
        return result

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        F, outputs, history = inputs.F, [], []
        for step in inputs.steps():
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if valid_length is not None:
            states = [
                F.SequenceLast(F.stack(*state, axis=0), valid_length, use_sequence_length=True)
                for state in zip(*history)
            ]
        return inputs.holding(outputs).masked(valid_length), list(states)

    def _step_names(self) -> Prefix:
        """A scope in which each node's name, even an automatic one, has this step's number."""
        return Prefix(f"{self.prefix}t{self._counter}_")

    def _get_activation(
        self, F: Any, inputs: Tensor, activation: Activation, **kwargs: Any
    ) -> Tensor:
        if isinstance(activation, str):
            return F.Activation(inputs, act_type=activation, **kwargs)
        if isinstance(activation, LeakyReLU):  # the block would give every step's node one name
            return F.LeakyReLU(inputs, act_type="leaky", slope=activation._alpha, **kwargs)
        return activation(inputs)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that can be compiled. A subclass defines `hybrid_forward` and `state_info`."""


def _nodes_between(inputs: Any, outputs: Any) -> set[Node]:
    """The operators that compute `outputs` from `inputs`, with those of `begin_state`."""

    def nodes(symbols: Any) -> list[Node]:
        return [each._entry().node for each in _structure.leaves(symbols)]

    given = {node for node in nodes(inputs) if node.inputs or "begin_state_" not in node.name}
    found, pending = set(), nodes(outputs)
    while pending:
        node = pending.pop()
        if not (node.is_variable or node in given or node in found):
            found.add(node)
            pending += (entry.node for entry in node.inputs)
    return found


def unroll_part(
    cell: RecurrentCell,
    inputs: Series,
    states: list[Tensor],
    merge: bool | None,
    valid_length: Tensor,
) -> tuple[Series, list[Tensor]]:
    """Unroll a cell inside another, by the public method that a user's cell may override."""
    outputs, last = cell.unroll(
        inputs.length, inputs.value, states, inputs.layout, merge, valid_length
    )
    return inputs.holding(outputs), list(last)
