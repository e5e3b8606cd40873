"""Executors: a symbol bound to arrays."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from threading import get_ident, local
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import ArgumentError, require_known
from glassnet.context import Context
from glassnet.executor import _arrays
from glassnet.executor._arrays import Gradient
from glassnet.executor._backward import Head, Passes
from glassnet.executor._programs import Observer, Programs, SharedState, every_name
from glassnet.executor._sparse import Exchange
from glassnet.graph.dtypes import DENSE
from glassnet.graph.network import queries
from glassnet.graph.network.nodes import Tap
from glassnet.graph.network.queries import Sizes
from glassnet.graph.network.sources import Watch
from glassnet.graph.operators.control.ledger import Implementations, Ledger, using
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Call, is_observed
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.specialization import NO_WORDS

if TYPE_CHECKING:
    from glassnet.symbol import Symbol

__all__ = ["Executor"]

_wrap = NDArray._wrap
_NOTHING = contextlib.nullcontext()


class Executor:
    """Runs a symbol on the arrays that it is bound to. `Symbol.bind` and `simple_bind` make one.

    Write into the arrays of `arg_dict` to change what it computes; replacing them has no effect.
    """

    _repetition: tuple[Call | None, bool, list[Array] | None] = None, False, None
    """A forward pass that needs no more checks, with its mode and the results that it fills."""

    def __init__(
        self,
        programs: Programs,
        context: Context,
        bound: dict[str, NDArray],
        gradients: dict[str, Gradient],
        shared: SharedState,
        inputs: list[Array] | None = None,
        before: Executor | None = None,
    ) -> None:
        """The last two arguments spare a reshape the work that grows with the parameters.

        `inputs` is what `bound` wraps, in the programs' order; `before` is what is reshaped.
        """
        self._programs, self._ctx, self._shared = programs, context, shared
        self._bound, self._gradients = bound, gradients
        expansion = programs.expansion
        is_sparse = expansion.taken_apart or expansion.formats
        self._exchange = Exchange(expansion, bound, context) if is_sparse else None
        self._inputs = inputs or [
            *(_arrays.whole(bound[name]) for name in programs.inputs if name in bound),
            *(self._exchange.parts() if self._exchange else ()),
        ]
        self._results: list[Array] | None = None
        earlier = before._passes if before else None
        self._passes: Passes | None = (
            Passes(programs, self._inputs, gradients, earlier) if gradients else None
        )
        self._implementations: Implementations = {}
        self._ledger: Ledger | None = None

    @cached_property
    def outputs(self) -> list[NDArray]:
        """The symbol's outputs. Each `forward` overwrites these same arrays.

        One that is a variable is that variable's own array.
        """
        results = self._results or self._allocate_results()
        return [
            self._bound[node.name]
            if node.is_variable
            else self._output(position, results[position])
            for position, (node, _) in enumerate(self._programs.declared.heads)
        ]

    @cached_property
    def output_dict(self) -> dict[str, NDArray]:
        names = self._symbol.list_outputs()
        if twice := next((name for name, count in Counter(names).items() if count > 1), None):
            raise ArgumentError(f"several outputs are called {twice!r}; use outputs instead")
        return dict(zip(names, self.outputs))

    @cached_property
    def arg_arrays(self) -> list[NDArray | None]:
        """The arguments in the symbol's order, with None for a label that was left out."""
        return list(map(self._bound.get, self._programs.declared.arguments))

    @cached_property
    def arg_dict(self) -> dict[str, NDArray]:
        arguments = self._programs.declared.arguments
        return {name: self._bound[name] for name in arguments if name in self._bound}

    @cached_property
    def grad_arrays(self) -> list[NDArray | None]:
        """The arguments' gradients in the symbol's order, with None where none is wanted."""
        return list(self.grad_dict.values())

    @cached_property
    def grad_dict(self) -> dict[str, NDArray | None]:
        arrays = {name: gradient.array for name, gradient in self._gradients.items()}
        return {name: arrays.get(name) for name in self._programs.declared.arguments}

    @cached_property
    def aux_arrays(self) -> list[NDArray]:
        return [self._bound[name] for name in self._programs.declared.auxiliary_states]

    @cached_property
    def aux_dict(self) -> dict[str, NDArray]:
        return dict(zip(self._programs.declared.auxiliary_states, self.aux_arrays))

    @property
    def _symbol(self) -> Symbol:
        return self._programs.symbol

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy `kwargs` into the arguments of those names, run, and return `outputs`.

        Threads take turns. Once any but the binding thread has called this executor or a reshaped
        one, each gets arrays of its own with the values of `outputs`, which only its own next call
        overwrites.
        """
        with self._shared.turn:
            if kwargs:
                self._expect_forward()
                self._assign(kwargs)
            self._run(bool(is_train))
            if self._shared.sole_thread == get_ident():
                return self.outputs
            self._shared.sole_thread = None
            return self._own_outputs()

    def backward(
        self,
        out_grads: NDArray | Sequence[NDArray | None] | Mapping[str, NDArray] | None = None,
        is_train: bool = True,
    ) -> None:
        """Compute the gradients of the latest `forward`, or of a first, into `grad_arrays`.

        After a training forward it also updates the auxiliary states. It may be called again.

        Args:
            out_grads: the gradient of each output, in order or by name. One that is left out is
                all ones, and a loss layer ignores its own.
            is_train: if false, differentiate the network as it runs in inference.
        """
        with self._shared.turn:
            if self._passes is not None and not self._passes.has_forward:
                self._run(bool(is_train))
            self._backward(out_grads, bool(is_train))

    def _backward(self, out_grads: Any, training: bool = True) -> None:
        with self._shared.turn:
            heads = None if out_grads is None else self._head_gradients(out_grads)
            if self._passes is not None:
                with self._in_step(self._ledger):
                    self._passes.backward(training, heads, *self._taps())

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the bound arrays of the same names, in those arrays' dtypes."""
        values = {**arg_params, **(aux_params or {})}
        if allow_extra_params:
            values = {name: value for name, value in values.items() if name in self._bound}
        with self._shared.turn:
            self._assign(values)

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """Have `callback(name, array)` called for every operator's outputs in every run.

        In a backward pass these are its contributions to the gradients of its inputs.

        With `monitor_all` it hears of their inputs too. It stays with the executors that `reshape`
        makes from this one. None removes it.
        """
        if callback is None:
            self._shared.observer = None
        elif callable(callback):
            watch = Watch(every_name, bool(monitor_all))
            self._shared.observer = Observer(lambda tap, array: callback(tap.name, array), watch)
        else:
            raise ArgumentError(f"a monitor callback must be a function, not {callback!r}")

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> Executor:
        """An executor for other shapes of the named arguments, sharing this one's arrays and code.

        Args:
            partial_shaping: let variables that are not named change their shapes too. Labels
                always may.
            allow_up_sizing: allocate the arrays that grow. Those that do not, outputs included,
                share memory with this executor's.
        """
        programs = self._programs
        require_known(kwargs, programs.declared.variables)
        given = {name: queries.as_sizes(name, shape) for name, shape in kwargs.items()}
        shapes = self._implied_shapes(given, programs.bound if partial_shaping else None)
        for name, shape in shapes.items():
            before = self._bound[name].shape
            change = f"{name} would change from shape {before} to {shape}"
            if not (name in given or partial_shaping or name in self._labels()):
                raise ArgumentError(f"{change}; name it too, or pass partial_shaping=True")
            if math.prod(shape) > math.prod(before) and not allow_up_sizing:
                raise ArgumentError(f"{change}; pass allow_up_sizing=True to allocate it anew")
        resized = self._resized(shapes)._checked()
        if self._results and resized._results:
            resized._results = list(map(_within, self._results, resized._results))
        return resized

    def get_optimized_symbol(self) -> Symbol:
        """The bound symbol: optimisation happens below the level of operators."""
        return self._symbol.__copy__()

    def debug_str(self) -> str:
        """Each node with its shape, cost and kernel, and then the plan, and its memory.

        With gradients, these are of a training pass and its backward pass.
        """
        from glassnet._inspection.dumps import stages

        shapes = {name: array.shape for name, array in self._bound.items()}
        dtypes = {name: np.dtype(array.dtype) for name, array in self._bound.items()}
        trains = any(each.request != "null" for each in self._gradients.values())
        network, device = self._programs.declared, self._ctx._device
        return stages.executor_text(network, shapes, dtypes, device, trains)

    def _take_over(self, retired: Executor) -> None:
        """Have an executor that may not run for long give up what its next run can make again."""
        if self._passes and retired._passes:
            self._passes.inherit(retired._passes)
        retired._results, retired._repetition = None, Executor._repetition
        for name in ("outputs", "output_dict"):
            vars(retired).pop(name, None)

    def _expect_forward(self) -> None:
        if self._passes is not None:
            self._passes.expect_forward()

    def _run(self, training: bool) -> None:
        call, mode, results = self._repetition
        is_same = call and mode is training and results is self._results
        if call and is_same and self._shared.observer is None and not is_observed():
            return call.run(NO_WORDS, None)
        if self._exchange is not None:
            parts = self._exchange.parts()
            self._inputs[len(self._inputs) - len(parts) :] = parts
        if not self._programs.network.runs_user_code:
            return self._run_program(training)
        ledger = Ledger(self._ctx, self._implementations)
        self._ledger = ledger if self._passes else None
        with self._in_step(ledger):
            return self._run_program(training)

    def _in_step(self, ledger: Ledger | None) -> contextlib.AbstractContextManager[object]:
        """Around a pass, exchange writes with `Custom` operators."""
        return _NOTHING if ledger is None else using(ledger, self._programs.inputs, self._inputs)

    def _run_program(self, training: bool) -> None:
        watch, report = self._taps()
        # A callback may look at `outputs`, so they must exist before a watched run.
        results = self._results or (watch and self._allocate_results(training, watch))
        programs = self._programs
        if is_counted := programs.network.has_sizes_from_data or programs.expansion.patterns:
            results = None  # their shapes depend on the data
        if self._passes is not None:
            self._results = self._passes.forward(training, results, watch, report)
        else:
            program = self._programs.forward(training, watch)
            self._results = program.run(self._inputs, results, (), report)
            is_plain = not (watch or self._exchange or programs.network.runs_user_code)
            if results and is_plain:
                self._repetition = (
                    program.repetition(self._inputs, results),
                    training,
                    self._results,
                )
        if is_counted or programs.expansion.formats:
            self._renew_outputs(self._results)

    def _renew_outputs(self, results: list[Array]) -> None:
        """Those that are sparse, or whose arrays a run has replaced."""
        for position, (node, _) in enumerate(self._programs.declared.heads):
            if not node.is_variable:
                _replace(self.outputs[position], self._output(position, results[position]))

    def _output(self, position: int, result: Array) -> NDArray:
        exchange = self._exchange
        return exchange.output(position, result) if exchange else _wrap(result, self._ctx)

    @cached_property
    def _per_thread(self) -> local:
        return local()

    def _own_outputs(self) -> list[NDArray]:
        own: list[NDArray] = vars(self._per_thread).setdefault("outputs", [])
        if not own:
            own += [output.detach().copy() for output in self.outputs]
        for mine, output in zip(own, self.outputs):
            if mine.stype != DENSE or mine.shape != output.shape:  # which depends on the data
                _replace(mine, output.detach().copy())
            else:
                mine._array.copy_from(output._array)
        return own

    def _taps(self) -> tuple[Watch | None, Report | None]:
        """What the run that is about to start must report, and to whom."""
        observer = self._shared.observer
        if observer is None or not observer.joins(self):
            return None, None
        if observer.watch.summarize:
            return observer.watch, observer.report
        callback, context = observer.report, self._ctx

        def report(tap: Tap, array: Array) -> None:
            callback(tap, _wrap(array, context))

        return observer.watch, report

    def _head_gradients(self, given: Any) -> list[Head | None]:
        outputs = self.outputs
        if isinstance(given, Mapping):
            require_known(given, self.output_dict, "output")
            given = list(map(given.get, self.output_dict))
        elif not isinstance(given, (list, tuple)):
            given = [given]
        if len(given) > len(outputs):
            raise ArgumentError(f"{len(given)} head gradients are given for {len(outputs)} outputs")
        return [
            None if value is None else partial(self._head_gradient, position, value)
            for position, value in enumerate(given)
        ]

    def _head_gradient(self, position: int, value: Any) -> Array:
        whole = _arrays.like(f"head gradient {position}", value, self.outputs[position])
        return self._exchange.head_gradient(position, whole) if self._exchange else whole._array

    def _allocate_results(self, training: bool = False, watch: Watch | None = None) -> list[Array]:
        # Without gradients there is no doubt about which program will run.
        programs = self._programs
        program = None if self._passes else programs.forward(training, watch)
        self._results = [
            _arrays.zeros(head.node.name, shape, dtype, self._ctx)._array
            for head, (shape, dtype) in zip(
                programs.network.heads, programs.output_types(self._inputs, program)
            )
        ]
        return self._results

    def _checked(self) -> Executor:
        """This executor, once its arrays are known to fit the graph."""
        self._allocate_results()
        return self

    def _assign(self, values: Mapping[str, Any]) -> None:
        """Copy all of `values` into the bound arrays, or none if one does not fit."""
        require_known(values, self._programs.declared.variables)
        targets = {name: self._bound[name] for name in values if name in self._bound}
        for name, target in targets.items():
            _arrays.require_array(name, values[name], target.shape)
        for name, target in targets.items():
            _arrays.assign(target, values[name], Array.take_from)

    def _labels(self) -> Collection[str]:
        return self._programs.declared.variables_only_behind(Role.LABEL)

    def _implied_shapes(
        self, given: Mapping[str, Sizes], following: Collection[str] | None = None
    ) -> dict[str, Sizes]:
        """The shapes that change with the `given` ones, among those and the `following` variables.

        By default these are all but the parameters, so that the cost does not grow with them.
        """
        programs, bound = self._programs, self._bound
        shapes = {name: shape for name, shape in given.items() if name in bound}
        if others := [name for name in following or programs.resizable if name not in given]:
            solved = programs.solver.solve(given)
            shapes.update((name, solved[name]) for name in others if name in solved)
        return {name: shape for name, shape in shapes.items() if shape != bound[name].shape}

    def _resized(self, shapes: Mapping[str, Sizes], overwritten: Collection[str] = ()) -> Executor:
        """The next of the shared. The caller promises to fill the `overwritten` arrays."""
        programs, bound, inputs = self._programs, self._bound.copy(), self._inputs.copy()
        gradients = self._gradients.copy()
        for name, shape in shapes.items():
            old = bound[name]
            fits, dtype = math.prod(shape) <= old.size, np.dtype(old.dtype)
            if old.stype != DENSE:
                bound[name] = _arrays.zeros(name, shape, dtype, old._context, old.stype)
            elif fits and not (name in overwritten and old._array.storage.is_shared):
                bound[name] = old._view(shape)
            else:
                allocate = _arrays.blank if name in overwritten else _arrays.zeros
                bound[name] = allocate(name, shape, dtype, old._context)
            if name in programs.positions:
                inputs[programs.positions[name]] = _arrays.whole(bound[name])
            if (gradient := gradients.get(name)) is not None:
                request, stype = gradient.request, gradient.stype
                shared = gradient.array._view(shape) if fits and stype == DENSE else None
                gradients[name] = Gradient(name, request, bound[name], shared, stype)
        kept = None if self._exchange else inputs
        return Executor(programs, self._ctx, bound, gradients, self._shared, kept, self)


def _within(old: Array, new: Array) -> Array:
    """An array like `new`, in the memory of `old` if it fits there."""
    return old.view(new.shape) if new.dtype == old.dtype and new.nbytes <= old.nbytes else new


def _replace(array: Any, other: Any) -> None:
    """Give `array` the contents of `other`, of any shape and the same format."""
    if array.stype == DENSE:
        array._array = other._array
    else:
        array._cell[:] = other._cell
