"""Modules in a chain, each fed with the outputs of the one before."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean, listing
from glassnet.context import _Spec
from glassnet.executor import _binding
from glassnet.io import DataBatch, DataDesc
from glassnet.module.base_module import _DEFAULT_INITIALIZER, _DEFAULT_OPTIONS, BaseModule
from glassnet.ndarray import NDArray

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["SequentialModule"]


class _Link(NamedTuple):
    module: BaseModule
    take_labels: bool = False
    auto_wiring: bool = False


class SequentialModule(BaseModule):
    """Chains modules of any kind. One `Module` of the whole graph is faster, where possible."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._links: list[_Link] = []

    def add(self, module: BaseModule, **kwargs: bool) -> SequentialModule:
        """Append a module, after which the chain must be bound again. Returns the chain.

        Args:
            take_labels: give the batch's labels to this module, and measure its outputs.
            auto_wiring: pair the outputs before it with its data by position, not by name.
        """
        known = self.META_TAKE_LABELS, self.META_AUTO_WIRING
        for key in kwargs:
            if key not in known:
                raise ArgumentError(f"add has no option {key!r}{did_you_mean(key, known)}")
        self._links.append(_Link(module, **kwargs))
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def _modules(self) -> list[BaseModule]:
        return [link.module for link in self._links]

    @property
    def data_names(self) -> list[str]:
        return self._links[0].module.data_names if self._links else []

    @property
    def output_names(self) -> list[str]:
        return self._links[-1].module.output_names if self._links else []

    @property
    def data_shapes(self) -> Any:
        return self._bound_links()[0].module.data_shapes

    @property
    def label_shapes(self) -> Any:
        takers = (link.module for link in self._bound_links() if link.take_labels)
        return next((module.label_shapes for module in takers), None)

    @property
    def output_shapes(self) -> Any:
        return self._bound_links()[-1].module.output_shapes

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: _binding.Requests = "write",
        context: _Spec = None,
    ) -> None:
        """Bind each module to the shapes of the outputs before it, and to `context` if given."""
        if self.binded and not force_rebind:
            self._require_on(context)
            self._warn_of_binding_again()
            return
        if shared_module is not None:
            raise ArgumentError("shared_module is not supported by SequentialModule")
        if not self._links:
            raise ArgumentError("the chain is empty; call add first")
        if context is not None:
            self.set_context(context)
        for index, (module, take_labels, auto_wiring) in enumerate(self._links):
            module.bind(
                _rewired(data_shapes, module.data_names) if auto_wiring else data_shapes,
                label_shapes if take_labels else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad or (for_training and index > 0),
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def set_context(self, context: _Spec) -> None:
        """Move each module to other contexts. One that is written in Python has none."""
        for module in self._movable():
            module.set_context(context)

    def _require_on(self, context: _Spec) -> None:
        for module in self._movable():
            module._require_on(context)

    def _movable(self) -> list[Any]:
        return [module for module in self._modules if hasattr(module, "set_context")]

    def init_params(
        self,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        seen: set[str] = set()
        for module, _, _ in self._bound_links():
            module.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
            )
            names = [name for each in module.get_params() for name in each]
            if twice := [name for name in names if name in seen]:
                raise ArgumentError(f"several modules have a parameter called {listing(twice)}")
            seen.update(names)
        self.params_initialized = True

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        arguments: dict[str, NDArray] = {}
        states: dict[str, NDArray] = {}
        for link in self._bound_links():
            own_arguments, own_states = link.module.get_params()
            arguments |= own_arguments
            states |= own_states
        return arguments, states

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        for link in self._bound_links():
            link.module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        first, *others = (link.module for link in self._bound_links())
        kept = {
            field: getattr(data_batch, field, None)
            for field in ("label", "pad", "index", "bucket_key", "provide_label")
        }
        with self._turn:
            first.forward(data_batch, is_train)
            for before, module in zip([first, *others], others):
                data = before.get_outputs()
                shapes = [DataDesc(name, x.shape) for name, x in zip(module.data_names, data)]
                module.forward(DataBatch(data, provide_data=shapes, **kept), is_train)

    def backward(self, out_grads: Any = None) -> None:
        first, *others = self._bound_links()
        for link in reversed(others):
            link.module.backward(out_grads)
            out_grads = link.module.get_input_grads()
        first.module.backward(out_grads)

    def update(self) -> None:
        for link in self._bound_links():
            link.module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._bound_links()[-1].module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._bound_links()[0].module.get_input_grads(merge_multi_context)

    def _end_epoch(self, epoch: int) -> None:
        for link in self._links:
            link.module._end_epoch(epoch)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for link in self._bound_links():
            if link.take_labels:
                link.module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        for link in self._bound_links():
            link.module.install_monitor(mon)

    def _bound_links(self) -> list[_Link]:
        if not self.binded:
            raise MXNetError("the module is not bound yet; call bind first")
        return self._links


def _rewired(shapes: Any, names: list[str]) -> list[tuple[str, Any]]:
    if len(shapes) != len(names):
        raise ArgumentError(f"auto_wiring has {len(shapes)} arrays for the data {listing(names)}")
    return [(name, each[1]) for name, each in zip(names, shapes)]
