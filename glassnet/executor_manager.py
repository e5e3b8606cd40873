"""The interface to several contexts that came before Module."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from glassnet._support.errors import MXNetError, require_known
from glassnet.context import _parse_all, _Spec
from glassnet.io import DataDesc
from glassnet.module import executor_group
from glassnet.module._executor_group import Division
from glassnet.module.executor_group import _of
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["DataParallelExecutorGroup", "DataParallelExecutorManager"]


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Each context's part of a batch. Detection programs import this name."""
    shape = (batch_size,)
    return Division([DataDesc("batch", shape)], work_load_list).slices({"batch": shape})


class DataParallelExecutorGroup:
    """`sym` bound for training to the shapes that `train_data` provides, cut into `slices`."""

    def __init__(
        self,
        sym: Symbol,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: _Spec,
        slices: Sequence[slice],
        train_data: Any,
        shared_group: DataParallelExecutorGroup | None = None,
    ) -> None:
        require_known(arg_names, sym.list_arguments())
        self._group: executor_group.DataParallelExecutorGroup
        self._group = executor_group.DataParallelExecutorGroup(
            sym, ctx, [part.stop - part.start for part in slices], train_data.provide_data,
            train_data.provide_label, param_names, for_training=True, inputs_need_grad=False,
            shared_group=shared_group._group if shared_group else None,
        )  # fmt: skip
        self._batch: Any = None

    train_execs = _of("_group", "execs")
    slices = _of("_group", "slices")
    param_names = _of("_group", "param_names")
    aux_names = _of("_group", "aux_names")
    param_arrays = _of("_group", "param_arrays")
    grad_arrays = _of("_group", "grad_arrays")
    aux_arrays = _of("_group", "aux_arrays")

    def load_data_batch(self, data_batch: Any) -> None:
        """Choose the batch that `forward` reads."""
        self._batch = data_batch

    def forward(self, is_train: bool = False) -> None:
        if self._batch is None:
            raise MXNetError("there is no batch to run; call load_data_batch first")
        self._group.forward(self._batch, is_train)

    def backward(self) -> None:
        self._group.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(metric, labels, pre_sliced)


class DataParallelExecutorManager:
    """A `DataParallelExecutorGroup`, or with `sym_gen` one for each bucket, sharing parameters."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: _Spec,
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Any = None,
        sym_gen: Callable[[Any], Symbol] | None = None,
    ) -> None:
        ctx = _parse_all(ctx)
        (logger or logging).info("Training on %s", ctx)
        self.symbol, self.ctx, self.sym_gen = symbol, ctx, sym_gen
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, work_load_list or [1] * len(ctx))
        self.execgrp = self.curr_execgrp = self._bind(symbol, train_data, None)
        self._buckets = {getattr(train_data, "default_bucket_key", None): self.execgrp}
        self._monitor: Monitor | None = None

    param_arrays = _of("execgrp", "param_arrays")
    grad_arrays = _of("execgrp", "grad_arrays")
    aux_arrays = _of("execgrp", "aux_arrays")

    forward = _of("curr_execgrp", "forward")
    backward = _of("curr_execgrp", "backward")
    update_metric = _of("curr_execgrp", "update_metric")

    def install_monitor(self, monitor: Monitor) -> None:
        self._monitor = monitor
        for bucket in self._buckets.values():
            bucket._group.install_monitor(monitor)

    def set_params(self, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any]) -> None:
        """Copy values to every context."""
        self.execgrp._group.set_params(arg_params, aux_params)

    def copy_to(
        self, arg_params: MutableMapping[str, NDArray], aux_params: MutableMapping[str, NDArray]
    ) -> None:
        """Copy the contexts' mean values into the arrays of these dictionaries."""
        self.execgrp._group.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        """Choose the batch that `forward` reads, and with it the bucket."""
        if self.sym_gen is not None:
            if (key := data_batch.bucket_key) not in self._buckets:
                self._buckets[key] = self._bind(self.sym_gen(key), data_batch, self.execgrp)
                if self._monitor is not None:
                    self._buckets[key]._group.install_monitor(self._monitor)
            self.curr_execgrp = self._buckets[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def _bind(
        self, symbol: Symbol, data: Any, lender: DataParallelExecutorGroup | None
    ) -> DataParallelExecutorGroup:
        return DataParallelExecutorGroup(
            symbol, symbol.list_arguments(), self.param_names, self.ctx, self.slices, data, lender
        )
