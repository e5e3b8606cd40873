"""The executors of a Module, for programs that manage parameters and updates themselves."""

from __future__ import annotations

import logging
from collections.abc import Mapping, MutableMapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from glassnet._support.errors import require_known
from glassnet.context import _Spec
from glassnet.executor import _binding
from glassnet.module._executor_group import ExecutorGroup
from glassnet.module.module import Module
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["DataParallelExecutorGroup"]


def _of(owner: str, name: str) -> Any:
    """A property that gives a member's attribute or bound method."""
    return property(attrgetter(f"{owner}.{name}"))


class DataParallelExecutorGroup:
    """A symbol bound to each of `contexts`, which divide every batch by their `workload`.

    Parameters start as zeros. With a `shared_group`, they and their gradients are that group's.
    """

    def __init__(
        self,
        symbol: Symbol,
        contexts: _Spec,
        workload: Sequence[float] | None,
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Any = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: _binding.Requests = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
    ) -> None:
        self.symbol, self.arg_names = symbol, symbol.list_arguments()
        require_known(param_names, self.arg_names)
        wanted = set(param_names)
        self.param_names = [name for name in self.arg_names if name in wanted]
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._grad_req = grad_req
        data, labels = ([each[0] for each in side or ()] for side in (data_shapes, label_shapes))
        self._module = module = Module(
            symbol, data, labels, logger, contexts, workload, fixed_param_names, state_names,
            group2ctxs,
        )  # fmt: skip
        module._param_names = [name for name in module._param_names if name in wanted]
        self.shared_data_arrays: list[dict[str, NDArray]] = (
            shared_group.shared_data_arrays if shared_group else [{} for _ in module._context]
        )
        """Each context's arguments that are no parameters, as last bound by a sharing group."""
        self.bind_exec(data_shapes, label_shapes, shared_group)

    @property
    def _group(self) -> ExecutorGroup:
        return self._module._group()

    contexts = _of("_module", "_context")
    execs = _of("_group", "execs")
    batch_size = _of("_group", "batch_size")
    slices = _of("_group", "slices")
    data_shapes = _of("_group", "data_shapes")
    label_shapes = _of("_group", "label_shapes")
    aux_names = _of("_group", "aux_names")
    aux_arrays = _of("_group", "aux_arrays")

    reshape = _of("_module", "reshape")
    forward = _of("_module", "forward")
    backward = _of("_module", "backward")
    update_metric = _of("_module", "update_metric")
    get_input_grads = _of("_module", "get_input_grads")
    get_states = _of("_module", "get_states")
    set_states = _of("_module", "set_states")
    get_output_shapes = _of("_group", "get_output_shapes")

    @property
    def grad_req(self) -> dict[str, str]:
        """What becomes of each argument's gradient."""
        gradients = self.execs[0]._gradients
        return {n: gradients[n].request if n in gradients else "null" for n in self.arg_names}

    @property
    def param_arrays(self) -> list[list[NDArray]]:
        """For each parameter, each context's array."""
        return list(map(self._group.arrays, self.param_names))

    @property
    def grad_arrays(self) -> list[list[NDArray | None]] | None:
        return list(map(self._group.gradients, self.param_names)) if self.for_training else None

    def bind_exec(
        self,
        data_shapes: Any,
        label_shapes: Any,
        shared_group: DataParallelExecutorGroup | None = None,
        reshape: bool = False,
    ) -> None:
        """Make new executors, or with `reshape` give these ones other shapes."""
        module = self._module
        if reshape:
            module.reshape(data_shapes, label_shapes)
            return
        module.bind(
            data_shapes, label_shapes, self.for_training, self.inputs_need_grad, force_rebind=True,
            shared_module=shared_group._module if shared_group else None, grad_req=self._grad_req,
        )  # fmt: skip
        # Asking for the executors clears the parameters that have no value yet.
        for arrays, executor in zip(self.shared_data_arrays, self.execs):
            arrays.update(x for x in executor.arg_dict.items() if x[0] not in module._param_names)
        module.params_initialized = True

    def set_params(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None,
        allow_extra: bool = False,
    ) -> None:
        """Copy values to every context."""
        for executor in self.execs:
            executor.copy_params_from(arg_params, aux_params, allow_extra)

    def get_params(
        self, arg_params: MutableMapping[str, NDArray], aux_params: MutableMapping[str, NDArray]
    ) -> None:
        """Copy the contexts' mean values into the arrays of these dictionaries."""
        for names, arrays in (self.param_names, arg_params), (self.aux_names, aux_params):
            for name in names:
                self._group.averaged(name).copyto(arrays[name])

    def get_outputs(
        self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None
    ) -> list[Any]:
        """The outputs from number `begin` up to `end`: merged, or as a list for each."""
        return self._group.get_outputs(merge_multi_context)[begin:end]

    def install_monitor(self, mon: Monitor) -> None:
        self._module.install_monitor(mon)
