"""Modules without parameters whose computation is written in Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.executor import _binding
from glassnet.module.base_module import _DEFAULT_INITIALIZER, _DEFAULT_OPTIONS, BaseModule
from glassnet.ndarray import NDArray

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["PythonLossModule", "PythonModule"]


class PythonModule(BaseModule):
    """A base class that does the bookkeeping.

    A subclass defines `_compute_output_shapes`, `forward`, `backward`, `get_outputs` and
    `get_input_grads`.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), list(output_names)
        self._label_names = None if label_names is None else list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: _binding.Requests = "write",
    ) -> None:
        if self.binded and not force_rebind:
            self._warn_of_binding_again()
            return
        if grad_req != "write":
            raise ArgumentError(f"a PythonModule supports only grad_req='write', not {grad_req!r}")
        _require_names("data", data_shapes, self._data_names)
        if label_shapes is not None:
            _require_names("label", label_shapes, self._label_names or [])
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._output_shapes, self.binded = self._compute_output_shapes(), True

    def _compute_output_shapes(self) -> Any:
        """A name and a shape for each output, from `data_shapes` and `label_shapes`."""
        raise NotImplementedError

    def init_params(
        self,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        return {}, {}

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is no parameter to update."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Compare the outputs with the labels, if the module was bound with labels."""
        if self._label_shapes is None:
            return
        if pre_sliced:
            raise ArgumentError("pre_sliced labels are not supported by PythonModule")
        eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """The end of a chain. Its output is its data, and `grad_func(scores, labels)` its gradient."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        if len(data_names) != 1 or len(label_names) != 1:
            raise ArgumentError("a PythonLossModule takes one array of data and one of labels")
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            labels = getattr(data_batch, "label", None)
            self._labels = labels[0] if labels else None

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None:
            raise ArgumentError("a loss module takes no head gradients")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may define this in place of `grad_func`."""
        if self._grad_func is None:
            raise NotImplementedError("a PythonLossModule needs a grad_func or a _backward_impl")
        if self._scores is None:
            raise MXNetError("backward needs a forward pass first")
        found = self._grad_func(self._scores, self._labels)
        self._scores_grad = found if isinstance(found, NDArray) else ndarray.array(found)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]

    def install_monitor(self, mon: Monitor) -> None:
        """It computes no tensor of its own for `mon` to watch."""


def _require_names(field: str, shapes: Any, names: Sequence[str]) -> None:
    if (given := [each[0] for each in shapes]) != list(names):
        wanted = f"{field}_names has {listing(names)}"
        raise ArgumentError(f"{field}_shapes has {listing(given)}, but {wanted}")
