"""The graph of a hybrid block, and how it is run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from glassnet import symbol
from glassnet._support.errors import BlockError, listing
from glassnet.executor._programs import every_name
from glassnet.graph.dtypes import as_dtype, code_of
from glassnet.graph.network import editing, queries
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network, Side, Tap
from glassnet.graph.network.sources import Watch
from glassnet.ndarray import NDArray
from glassnet.ndarray._computation import Computation
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.programs.program import Listener
from glassnet.symbol import Symbol

from . import _structure
from .parameter import ParameterDict


class Hook(NamedTuple):
    """What `register_op_hook` was given."""

    callback: Callable[[str, str, NDArray], object]
    inputs_too: bool


class Trace:
    """What a block computes from variables that stand for its arguments.

    Attributes:
        parameters: those that the graph reads.
    """

    def __init__(self, inputs: Sequence[Symbol], result: Any, known: ParameterDict) -> None:
        outputs = _structure.leaves(result)
        if not outputs or not all(isinstance(each, Symbol) for each in outputs):
            raise BlockError("hybrid_forward must return what it computes with the functions of F")
        self.inputs, self.output = list(inputs), symbol.Group(outputs)
        self._form = _structure.form_of(result)
        self._converted = {
            index: "as_np_ndarray" if each._is_numpy else "as_nd_ndarray"
            for index, each in enumerate(outputs)
            if inputs and each._is_numpy != inputs[0]._is_numpy
        }
        """The outputs that do not simply have the class of the first input."""
        variables = self.output.list_inputs()
        positions = {each.name: position for position, each in enumerate(inputs)}
        self._read = {name: positions[name] for name in variables if name in positions}
        self._others = [name for name in variables if name not in positions]
        self.parameters = [known[name] for name in self._others if name in known]

    def is_stale(self) -> bool:
        """Whether it was made from values of the parameters that have changed since."""
        return False

    def current(self) -> Symbol:
        """A copy of the graph that declares the dtypes which the parameters have by now."""
        dtypes = {each.name: code_of(as_dtype(each.dtype)) for each in self.parameters}
        copy = self.output.__copy__()
        for node in copy._network().nodes:
            if node.is_variable and node.name in dtypes:
                node.attrs["__dtype__"] = str(dtypes[node.name])
        return copy

    def composed(self, symbols: Sequence[Symbol]) -> Any:
        """The block's result for symbols in the place of its inputs."""
        given = {name: [symbols[position]._entry()] for name, position in self._read.items()}
        heads = editing.rebuild(
            self.current()._heads,
            lambda node, _: given.get(node.name) if node.is_variable else None,
        )
        return self._result(list(type(symbols[0])(heads)))

    def _undeclared(self) -> Network:
        """A copy of the graph that leaves its variables' dtypes to the arrays."""
        network = Network(editing.rebuild(self.output._heads))
        for node in network.nodes:
            if node.is_variable:
                node.attrs.pop("__dtype__", None)
        return network

    def infer_shapes(self, arrays: Sequence[NDArray]) -> None:
        given = {each.name: each.shape for each in self.parameters if each.shape}
        given.update((name, arrays[position].shape) for name, position in self._read.items())
        shapes = queries.known_shapes(self.output._network(), given)
        for each in self.parameters:
            if each.name in shapes:
                each.shape = shapes[each.name]

    def infer_dtypes(self, arrays: Sequence[NDArray]) -> None:
        network = self._undeclared()
        given = {name: arrays[position]._array.dtype for name, position in self._read.items()}
        dtypes = infer_dtypes(network, given, complete=False)
        for each in self.parameters:
            if (dtype := dtypes.get(Entry(network.variables[each.name]))) is not None:
                each.cast(dtype.type)

    @cached_property
    def _computation(self) -> Computation:
        names = [each.name for each in self.parameters]
        if unknown := sorted(set(self._others) - set(names)):
            raise BlockError(f"neither an input nor a parameter of the block: {listing(unknown)}")
        network = self._undeclared()
        queries.require_understood(network)
        return Computation(network, [*self._read, *names], is_taped=True, parameters=names)

    @cached_property
    def _handed_on(self) -> list[tuple[int, int]]:
        """The outputs that are inputs, with their positions among those. They share memory."""
        heads, names = self._computation.network.heads, self._computation.inputs
        return [(i, names.index(n.name)) for i, (n, _) in enumerate(heads) if n.is_variable]

    def run(
        self,
        arrays: Sequence[NDArray],
        values: Sequence[NDArray],
        hook: Hook | None,
        listener: Listener | None = None,
    ) -> Any:
        """The block's result for the leaves of its arguments and the values of `parameters`."""
        inputs = [*(arrays[position] for position in self._read.values()), *values]
        like = arrays[0]

        def report(tap: Tap, array: Array) -> None:
            if hook and tap.side in (Side.INPUT, Side.OUTPUT):
                hook.callback(tap.name, tap.node.op, NDArray._wrap(array, like.context))

        watching = (Watch(every_name, hook.inputs_too), report) if hook else (None, None)
        outputs = self._computation.run(inputs, (), like, *(listener() if listener else watching))
        for index, position in self._handed_on:
            if (given := inputs[position]).stype == "default":
                outputs[index] = given._reshaped(given.shape)
        return self._result(outputs)

    def _result(self, outputs: list[Any]) -> Any:
        for index, method in self._converted.items():
            outputs[index] = getattr(outputs[index], method)()
        return _structure.filled(self._form, outputs)
