"""A symbol with its parameters, bound to one or more contexts."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from glassnet._formats.files import FileName, saved_together
from glassnet._models import checkpoints
from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean, listing, require_known
from glassnet.context import Context, _parse_all, _require_available, _Spec, cpu
from glassnet.executor import _binding
from glassnet.graph.network.queries import Sizes
from glassnet.graph.operators.registry import Role
from glassnet.io import DataDesc
from glassnet.module import _binder, _values
from glassnet.module._binder import Binder
from glassnet.module._executor_group import ExecutorGroup
from glassnet.module._for_libraries import ModuleNames
from glassnet.module._optimization import Optimization
from glassnet.module._values import Copies
from glassnet.module.base_module import _DEFAULT_INITIALIZER, _DEFAULT_OPTIONS, BaseModule
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["Module"]

_DEFAULT_LABELS = ("softmax_label",)
_CPU = cpu()


def _parameters_property(side: int) -> Any:
    """One of the two dicts of `get_params`, under the name that programs reach it by in MXNet."""

    def get(module: Module) -> dict[str, NDArray] | None:
        return module.get_params()[side] if module.params_initialized else None

    def set(module: Module, values: Mapping[str, NDArray] | None) -> None:
        if module.binded:
            module.init_params(None, values, values, allow_missing=True, force_init=True)
        elif values is not None:
            own = module._loaded[1] if module._loaded else {}
            module._preload("the given parameters", own | {n: x.copy() for n, x in values.items()})

    return property(get, set)


class Module(BaseModule, ModuleNames):
    """Runs a symbol on batches of any shape.

    Every argument that is not data, a label or a state is a parameter. A variable that only a loss
    layer's label depends on is none, and needs no value for inference.

    Args:
        context: a context, its name, or a list of those that divide each batch among them.
        work_load_list: the contexts' relative shares of a batch.
        fixed_param_names: the parameters that get no gradient.
        state_names: inputs that are set with `set_states` and not by batches.
        group2ctxs: the context of each `ctx_group`, which counts if it is on the same device.
        compression_params: how gradients are compressed on their way to the kvstore.
    """

    _symbol: Symbol

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = _DEFAULT_LABELS,
        logger: Any = logging,
        context: _Spec = _CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if not isinstance(symbol, Symbol):
            raise ArgumentError(f"a Module needs a Symbol, not {type(symbol).__name__}")
        self._symbol, self._context = symbol, _parse_all(context)
        self._work_load_list = _binder.workload(work_load_list, self._context)
        self._data_names = _binder.name_list(data_names)
        self._label_names = _binder.name_list(label_names)
        self._fixed_param_names = _binder.name_list(fixed_param_names)
        self._state_names = _binder.name_list(state_names)
        self._group2ctxs, self._compression_params = group2ctxs, compression_params

        network = symbol._network()
        arguments = dict.fromkeys(network.arguments)
        require_known([*self._data_names, *self._state_names], arguments)
        require_known(self._fixed_param_names, network.variables)
        for name in self._label_names:
            if name not in arguments and name not in _DEFAULT_LABELS:
                hint = did_you_mean(name, arguments)
                warnings.warn(f"the symbol has no label {name!r}{hint}", stacklevel=2)
        inputs = network.variables_only_behind(Role.LABEL).union(
            self._data_names, self._label_names, self._state_names
        )
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names = [name for name in network.auxiliary_states if name not in inputs]

        self._bound: tuple[Binder, ExecutorGroup] | None = None
        self._loaded: tuple[str, dict[str, NDArray]] | None = None
        """The file and the parameters that `load` read, until they are bound."""
        self._copies: list[Copies | None] = [None, None]
        """What `get_params` last gave: the arguments, and the auxiliary states."""
        self._monitor: Monitor | None = None
        self._optimization: Optimization | None = None
        self._preload_opt_states: str | None = None

    @staticmethod
    def load(
        prefix: FileName, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Module:
        """The module of a checkpoint, ready to be bound. `kwargs` go to the constructor.

        The optimizer's states are read by `init_optimizer`.
        """
        symbol, arguments, states = checkpoints.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._preload(checkpoints.parameter_path(prefix, epoch), arguments | states)
        if load_optimizer_states:
            module._preload_opt_states = checkpoints.states_path(prefix, epoch)
        return module

    def _preload(self, source: str, values: dict[str, NDArray]) -> None:
        """Keep `values`, which the module then owns, as the parameters for `bind`."""
        self._loaded, self.params_initialized = (source, values), True

    def save_checkpoint(
        self,
        prefix: FileName,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Write `<prefix>-symbol.json`, `<prefix>-<epoch>.params` and, if asked, `.states`."""
        with saved_together():
            if save_optimizer_states:
                self.save_optimizer_states(checkpoints.states_path(prefix, epoch))
            checkpoints.save_checkpoint(
                prefix, epoch, self._symbol, *self._to_save(), remove_amp_cast
            )

    def __getstate__(self) -> dict[str, Any]:
        """What training needs to go on. Outputs, gradients and monitors are left behind."""
        state = super().__getstate__() | {"_bound": None, "_copies": [None, None], "_monitor": None}
        if self._bound is not None:
            binder, group = self._bound
            shapes = group.data_shapes, group.label_shapes or []
            state["_bound"] = dict(binder.requests), shapes, self.get_states()
            if self.params_initialized:
                arguments, states = self._parameters()
                state["_loaded"] = "the pickled parameters", arguments | states
        return state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__({**state, "_bound": None})
        if state["_bound"] is not None:
            requests, (data, labels), states = state["_bound"]
            self._bind(self._binder_for(requests), self._context, data, labels, None)
            self.set_states(states)
            if self._optimization is not None:
                self._optimization.lend_weights(self._group())

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._symbol.list_outputs()

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._group().data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._group().label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, Sizes]]:
        return self._group().get_output_shapes()

    @property
    def _exec_group(self) -> ExecutorGroup | None:
        return self._bound[1] if self._bound else None

    def _group(self) -> ExecutorGroup:
        if self._bound is None:
            raise MXNetError("the module is not bound yet; call bind first")
        return self._bound[1]

    # Binding

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: _binding.Requests = "write",
        context: _Spec = None,
    ) -> None:
        """Allocate the arrays for inputs of these shapes. Batches may have other shapes later.

        Args:
            data_shapes: a `DataDesc` or a `(name, shape)` pair for each array of a batch's data.
            force_rebind: bind a module that is bound already, keeping its parameters.
            shared_module: a module whose parameters, gradients and optimizer this one uses too.
            context: replaces the one given to the constructor.
        """
        if self.binded and not force_rebind:
            self._require_on(context)
            self._warn_of_binding_again()
            return
        if inputs_need_grad and not for_training:
            raise ArgumentError("inputs_need_grad needs for_training=True")
        network = self._symbol._runnable()
        data, labels = self._describe(data_shapes, label_shapes)
        if for_training:
            self._warn_of_misnamed_labels([each.name for each in labels])
        if isinstance(grad_req, Mapping):
            grad_req = {name: grad_req.get(name, "write") for name in network.arguments}
        requests = _binding.gradient_requests(network, grad_req if for_training else "null")
        wanted = {*self._param_names, *self._data_names * inputs_need_grad}
        wanted.difference_update(self._fixed_param_names)
        requests = {name: request for name, request in requests.items() if name in wanted}
        contexts = self._context if context is None else _parse_all(context)
        self._bind(self._binder_for(requests), contexts, data, labels, shared_module)
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        if shared_module is not None and shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _binder_for(self, requests: Mapping[str, str]) -> Binder:
        parameters = self._param_names + self._aux_names
        return Binder(self._symbol._runnable(), parameters, requests, self._state_names)

    def _require_on(self, context: _Spec) -> None:
        if context is not None and _parse_all(context) != self._context:
            raise ArgumentError("the module is bound already; set_context moves it")

    def set_context(self, context: _Spec) -> None:
        """Move to other contexts, keeping the parameters, the states and the monitors."""
        self._move(_parse_all(context), None)

    def _move(self, contexts: list[Context], lender: Module | None) -> None:
        if self._bound is None:
            self._work_load_list, self._context = self._workload_for(contexts), contexts
            return
        (binder, group), states = self._bound, self.get_states()
        self._bind(binder, contexts, group.data_shapes, group.label_shapes or [], lender)
        self.set_states(states)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Change the inputs' shapes, as a batch of these shapes would."""
        group = self._group()
        data, labels = self._describe(data_shapes, label_shapes)
        if labels and [each.name for each in labels] != group.label_names and self._bound:
            self._bind(self._bound[0], self._context, data, labels, None)
        else:
            group.reshape({each.name: each.shape for each in (*data, *labels)})

    def _bind(
        self,
        binder: Binder,
        contexts: list[Context],
        data: Sequence[DataDesc],
        labels: Sequence[DataDesc],
        lender: Module | None,
    ) -> None:
        """Replace the executors, or change nothing if that fails."""
        groups = _binder.placements(self._group2ctxs, len(contexts))
        for each in (*contexts, *(place for mapping in groups for place in mapping.values())):
            _require_available(each)
        workload = self._workload_for(contexts)
        if lender is not None and (not lender.params_initialized or lender._context != contexts):
            raise ArgumentError("shared_module must have its parameters, on the same contexts")
        predecessors = self._bound[1]._executors if self._bound else []
        values = None
        if self.params_initialized:
            arguments, states = self._parameters()
            values = arguments | states
            for copies in filter(None, self._current_copies()):
                values |= copies.edits()
        try:
            group = binder.bind(
                contexts, workload, data, labels, groups=groups, predecessors=predecessors,
                lenders=lender._group().execs if lender else (), values=values,
            )  # fmt: skip
        except ArgumentError as error:
            if self._loaded is None:
                raise
            raise ArgumentError(f"binding {self._loaded[0]}: {error}") from None
        self._bound, self._loaded, self.binded = (binder, group), None, True
        self._context, self._work_load_list = contexts, workload
        self.params_initialized |= lender is not None
        if lender is not None and lender._group().has_parameters_of(group):
            self._copies = lender._copies
        if self._monitor is not None:
            for executor in group.execs[len(predecessors) :]:
                self._monitor.install(executor)

    def _workload_for(self, contexts: Sequence[Context]) -> list[float]:
        still_fits = len(contexts) == len(self._context)
        return _binder.workload(self._work_load_list if still_fits else None, contexts)

    def _describe(
        self, data_shapes: Any, label_shapes: Any
    ) -> tuple[list[DataDesc], list[DataDesc]]:
        data, labels = _binder.descriptions(data_shapes), _binder.descriptions(label_shapes)
        names = [each.name for each in data]
        if sorted(names) != sorted(self._data_names):
            wanted = listing(self._data_names)
            raise ArgumentError(f"data_shapes has {listing(names)}, but data_names has {wanted}")
        others = {*names, *self._param_names, *self._aux_names, *self._state_names}
        if wrong := [each.name for each in labels if each.name in others]:
            raise ArgumentError(f"label_shapes has {listing(wrong)}, which label_names lacks")
        return data, labels

    def _warn_of_misnamed_labels(self, given: Sequence[str]) -> None:
        """Only a warning, as `forward` needs no label."""
        variables = self._symbol._network().variables
        unused = [name for name in given if name not in variables]
        absent = [name for name in self._label_names if name in variables and name not in given]
        if unused and absent:
            message = f"label_shapes has {listing(unused)}, but label_names has {listing(absent)}"
            warnings.warn(message, stacklevel=3)

    # Parameters and states

    def init_params(
        self,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters their values: from a dict where there is one, else by `initializer`.

        Args:
            allow_missing: leave a parameter that its dict lacks to the initializer, if any.
            force_init: do it even if the parameters have values already.
            allow_extra: has no effect here: as in MXNet, values that the symbol does not use
                are ignored, so that a cut graph takes the whole network's parameters.
        """
        if self.params_initialized and not force_init:
            message = "the parameters are set already and stay so; force_init=True sets them again"
            warnings.warn(message, stacklevel=2)
            return
        _values.require_initializer(initializer)
        group = self._group()
        values = _values.given_values(
            group, arg_params, aux_params, initializer is not None, allow_missing
        )
        with self._turn:
            _values.fill(group, values, initializer, self._symbol)
        self.params_initialized = True
        for copies, sources in zip(self._copies, self._sources()):
            if copies and all(values.get(name) is each for name, each in copies.arrays.items()):
                copies.agree_with(sources)

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """Copies of the parameters and of the contexts' mean auxiliary states, on the CPU.

        Until the module's own values change, it gives the same dicts again, and what is written to
        them is saved and bound. `set_params` makes the executors see it.
        """
        current = self._current_copies()
        if None in current:
            found = zip(current, self._parameters(), self._sources())
            current = [copies or Copies(values, sources) for copies, values, sources in found]
        self._copies[:] = current
        arguments, states = (copies.arrays for copies in current if copies)
        return arguments, states

    _arg_params, _aux_params = _parameters_property(0), _parameters_property(1)

    def _to_save(self) -> checkpoints.Parameters:
        """The values of `get_params`, without making copies."""
        pairs = zip(self._current_copies(), self._parameters())
        arguments, states = (copies.arrays if copies else own for copies, own in pairs)
        return arguments, states

    def _current_copies(self) -> list[Copies | None]:
        pairs = zip(self._copies, self._sources())
        return [each if each and each.stand_for(sources) else None for each, sources in pairs]

    def _sources(self) -> tuple[list[NDArray], list[NDArray]]:
        """The arrays behind the arguments, and behind the auxiliary states."""
        if self._loaded is not None:
            arguments, states = self._parameters()
            return list(arguments.values()), list(states.values())
        group = self._ready_group()
        bound = group.execs[0]._bound
        replicas = [array for name in self._aux_names for array in group.arrays(name)]
        return [bound[name] for name in self._param_names], replicas

    def _parameters(self) -> checkpoints.Parameters:
        """The values, copied only to average them, or before binding those that were loaded."""
        if self._loaded is None:
            group = self._ready_group()
            bound = group.execs[0]._bound
            states = {name: group.averaged(name) for name in self._aux_names}
            return {name: bound[name] for name in self._param_names}, states
        arrays = self._loaded[1]
        return (
            {name: arrays[name] for name in self._param_names if name in arrays},
            {name: arrays[name] for name in self._aux_names if name in arrays},
        )

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """An array for each of `state_names`, or unmerged a list with one for each context."""
        group = self._group()
        return list(map(group.merged if merge_multi_context else group.arrays, self._state_names))

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Set the states to arrays, in either form that `get_states` gives, or to one `value`."""
        group, names = self._group(), self._state_names
        if (states is None) == (value is None):
            raise ArgumentError("set_states takes either states or a value")
        if states is not None and len(states) != len(names):
            raise ArgumentError(f"{len(states)} states are given for {listing(names)}")
        for index, name in enumerate(names):
            if states is not None:
                group.distribute(name, states[index])
                continue
            for array in group.arrays(name):
                array[:] = value

    # Running

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch of any shape. `is_train` defaults to what `bind` was told."""
        training = self.for_training if is_train is None else is_train
        with self._turn:
            self._ready_group().forward(data_batch, bool(training))

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """An array for each output, or unmerged a list with one for each context.

        The next `forward` at the same shapes may overwrite them.
        """
        return self._group().get_outputs(merge_multi_context)

    def install_monitor(self, mon: Monitor) -> None:
        """Have `mon` watch every executor, now and after any change of shape or context."""
        if not hasattr(mon, "install"):
            raise ArgumentError(f"a monitor is an mx.mon.Monitor, not a {type(mon).__name__}")
        for executor in self._group().execs:
            mon.install(executor)
        self._monitor = mon

    def _ready_group(self) -> ExecutorGroup:
        if self._bound and self.params_initialized:
            return self._bound[1]
        self._group()
        raise MXNetError("the module has no parameters yet; call init_params or set_params")

    # Training

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients of the latest `forward`. Loss layers need no `out_grads`."""
        group = self._group()
        if not self.for_training:
            raise MXNetError("backward needs a module that is bound with for_training=True")
        group.backward(out_grads)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradient of each array of the data, in the form that `get_outputs` has."""
        group = self._group()
        if not self.inputs_need_grad:
            raise MXNetError("get_input_grads needs a module bound with inputs_need_grad=True")
        return group.get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Measure the latest outputs. With `pre_sliced`, `labels` has a list for each context."""
        self._group().update_metric(eval_metric, labels, pre_sliced, self._label_names)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        """Choose how `update` changes the parameters.

        Args:
            kvstore: a KVStore, the name of a kind, or None. Whichever it is, the contexts'
                gradients are added up, and with `dist_sync` those of all ranks.
            optimizer: an Optimizer, or the name of one to make with `optimizer_params`. Its
                `rescale_grad` then defaults to one over the batch size of all ranks together.
        """
        group = self._ready_group()
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The module has an optimizer already; force_init=True replaces it.")
            return
        optimization = Optimization(
            group, kvstore, optimizer, dict(optimizer_params or ()), self._compression_params
        )
        if self._preload_opt_states is not None:
            optimization.load(self._preload_opt_states)
        self._optimization, self._preload_opt_states = optimization, None
        self.optimizer_initialized = True

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer, and its states for the parameters of the same names."""
        self._optimization, self.optimizer_initialized = shared_module._ready_optimization(), True

    def update(self) -> None:
        """Apply the optimizer to the gradients that `backward` has left."""
        self._update_as_part_of(self)

    def _update_as_part_of(self, whole: Module) -> None:
        self._ready_optimization().update(self._group(), whole._group())

    def _end_epoch(self, epoch: int) -> None:
        if self._optimization is not None:
            self._optimization.end_epoch(epoch)

    def save_optimizer_states(self, fname: FileName) -> None:
        """Save what training needs to go on exactly: states, step counts and the random counter."""
        self._ready_optimization().save(fname)

    def load_optimizer_states(self, fname: FileName) -> None:
        """Read a file of `save_optimizer_states`, be it glassnet's or MXNet's."""
        self._ready_optimization().load(fname)

    def _ready_optimization(self) -> Optimization:
        if self._optimization is None:
            raise MXNetError("the module has no optimizer yet; call init_optimizer first")
        return self._optimization
