"""What every kind of module can do once it can run and train on one batch."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import glassnet as mx  # imports `mx.metric` on first use, which inference never comes to
from glassnet import ndarray
from glassnet._formats.files import FileName, file_name
from glassnet._models import checkpoints
from glassnet._models.checkpoints import BatchEndParam
from glassnet._support import forking
from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean
from glassnet.executor import _binding
from glassnet.initializer import Uniform
from glassnet.io import DataBatch
from glassnet.module._progress import epoch_progress, expected_batches
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["BaseModule"]

_DEFAULT_INITIALIZER = Uniform(0.01)
_DEFAULT_OPTIONS = (("learning_rate", 0.01),)


class BaseModule:
    """A computation on batches. A subclass binds it, holds its parameters and runs it."""

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Symbol | None = None
        self._turn = forking.lock()
        """Held by a thread from feeding a batch until it has read the outputs that it wants."""

    def __getstate__(self) -> dict[str, Any]:
        """Neither the lock nor the default logger, which is a Python module, can be pickled."""
        own = {**vars(self), "logger": None if self.logger is logging else self.logger}
        return {name: value for name, value in own.items() if name != "_turn"}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state, logger=state["logger"] or logging, _turn=forking.lock())

    @property
    def symbol(self) -> Symbol | None:
        return self._symbol

    @property
    def data_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def output_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def data_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def label_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def output_shapes(self) -> Any:
        raise NotImplementedError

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
        raise NotImplementedError

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        raise NotImplementedError

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        raise NotImplementedError

    def backward(self, out_grads: Any = None) -> None:
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        raise NotImplementedError

    def install_monitor(self, mon: Monitor) -> None:
        raise NotImplementedError

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that carry over from batch to batch, of which there are none by default."""
        return []

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        if states:
            raise ArgumentError("the module has no states")

    def forward_backward(self, data_batch: Any) -> None:
        with self._turn:
            self.forward(data_batch, is_train=True)
            self.backward()

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch. `sparse_row_id_fn` only matters to sparse parameters."""

    def set_params(
        self,
        arg_params: Mapping[str, Any] | None,
        aux_params: Mapping[str, Any] | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, the others keep theirs.

        A misspelt name would then go unnoticed, so one that is not used also needs `allow_extra`.
        """
        if allow_missing and not allow_extra and (symbols := self._symbols()):
            used = {name for symbol in symbols for name in symbol.list_inputs()}
            for name in (*(arg_params or ()), *(aux_params or ())):
                if name not in used:
                    hint = did_you_mean(name, used) or "; allow_extra=True skips such values"
                    raise ArgumentError(f"the symbol has no parameter {name!r}{hint}")
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def _symbols(self) -> list[Symbol]:
        return [] if self._symbol is None else [self._symbol]

    def save_params(self, fname: FileName) -> None:
        checkpoints.save(fname, *self.get_params())

    def load_params(self, fname: FileName) -> None:
        arguments, states = checkpoints.load(fname)
        try:
            self.set_params(arguments, states)
        except MXNetError as error:
            raise MXNetError(f"{file_name(fname)}: {error}") from None

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: Any = None,
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch: its outputs without the padding, its number, and the batch itself."""
        if reset:
            _require_iterator("eval_data", eval_data, "reset")
            eval_data.reset()
        for number, batch in enumerate(itertools.islice(eval_data, num_batch)):
            pad = getattr(batch, "pad", None) or 0
            with self._turn:
                self.prepare(batch, sparse_row_id_fn)
                self.forward(batch, is_train=False)
                outputs = [(x[: len(x) - pad] if pad else x).copy() for x in self.get_outputs()]
            yield outputs, number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for all the batches of an iterator, or the first output for one array.

        Returns a list with an array for each output; a lone array stands for its list unless
        `always_output_list`. Without `merge_batches`, it returns such a list for each batch.
        """
        if isinstance(eval_data, (NDArray, np.ndarray)):
            with self._turn:
                self.forward(DataBatch([eval_data]), is_train=False)
                return self.get_outputs()[0].copy()
        steps = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [outputs for outputs, _, _ in steps]
        if not batches or not merge_batches:
            return batches
        merged = [ndarray.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """The names and values of a metric over an iterator's batches, their padding included."""
        eval_metric = mx.metric.create(eval_metric)
        if reset:
            _require_iterator("eval_data", eval_data, "reset")
            eval_data.reset()
        eval_metric.reset()
        nbatch = 0
        for eval_batch in itertools.islice(eval_data, num_batch):
            with self._turn:
                self.prepare(eval_batch, sparse_row_id_fn)
                self.forward(eval_batch, is_train=False)
                self._measure(eval_metric, eval_batch)
            for callback in _listed(batch_end_callback):
                callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        for callback in _listed(score_end_callback):
            callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
        return list(eval_metric.get_name_value())

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Train from `begin_epoch` up to `num_epoch`, after whatever setting up is still missing.

        Each epoch's metrics go to the log, and on a terminal there is a progress bar too.

        Args:
            eval_data: scored after each epoch, by `validation_metric` or else `eval_metric`.
            epoch_end_callback: given the epoch, the symbol, the arguments and the auxiliary
                states. The other callbacks are given a `BatchEndParam`. Each may be a list.
        """
        if num_epoch is None:
            raise ArgumentError("fit needs num_epoch")
        _require_iterator("train_data", train_data, "provide_data", "provide_label", "reset")
        if eval_data is not None:  # now, and not after an epoch's work
            _require_iterator("eval_data", eval_data, "reset")
        eval_metric = mx.metric.create(eval_metric)
        validation_metric = eval_metric if validation_metric is None else validation_metric
        shapes = train_data.provide_data, train_data.provide_label
        self.bind(*shapes, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        if force_init or not self.params_initialized or arg_params or aux_params:
            self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)

        # Callbacks look into `locals()`, so the loop stays here and keeps MXNet's names.
        nbatch = expected_batches(train_data)
        for epoch in range(begin_epoch, num_epoch):
            self._begin_epoch(epoch, train_data)
            tic, data_iter = time.perf_counter(), iter(train_data)
            eval_metric.reset()
            if (next_data_batch := next(data_iter, None)) is None:
                raise ArgumentError("train_data has no batch; it may need a reset")
            with epoch_progress(epoch, nbatch, eval_metric) as advance:
                nbatch = 0
                while (data_batch := next_data_batch) is not None:
                    self._train_on(data_batch, eval_metric, monitor, sparse_row_id_fn)
                    next_data_batch = next(data_iter, None)
                    if end_of_batch := next_data_batch is None:
                        # A callback may reset the metric.
                        results = eval_metric.get_global_name_value()
                    advance()
                    for callback in _listed(batch_end_callback):
                        callback(BatchEndParam(epoch, nbatch, eval_metric, locals()))
                    nbatch += 1
            self._end_epoch(epoch)
            for name, value in results:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - tic)

            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)  # the contexts' auxiliary states agree again
            for callback in _listed(epoch_end_callback):
                callback(epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                for name, value in self.score(
                    eval_data, validation_metric, batch_end_callback=eval_batch_end_callback,
                    score_end_callback=eval_end_callback, epoch=epoch,
                ):  # fmt: skip
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _begin_epoch(self, epoch: int, train_data: Any) -> None:
        """For a subclass that needs a pass of its own over the data."""

    def _train_on(
        self, batch: Any, metric: Any, monitor: Monitor | None, sparse_row_id_fn: Any
    ) -> None:
        self.prepare(batch, sparse_row_id_fn)
        if monitor is not None:
            monitor.tic()
        with self._turn:
            self.forward_backward(batch)
            self.update()
            self._measure(metric, batch)
        if monitor is not None:
            monitor.toc_print()

    def _end_epoch(self, epoch: int) -> None:
        """Check that the epoch ends here for the other ranks too, if there are any."""

    def _measure(self, metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(metric, batch.label)

    def _warn_of_binding_again(self) -> None:
        self.logger.warning("The module is bound already; force_rebind=True binds it again.")


def _require_iterator(name: str, data: Any, *attributes: str) -> None:
    """Programs write iterators of their own, so any object with what is used of it will do."""
    for attribute in attributes:
        if attribute not in dir(data) and not hasattr(data, attribute):  # runs no property
            raise ArgumentError(
                f"{name} must be a data iterator such as mx.io.NDArrayIter, "
                f"but this {type(data).__name__} has no {attribute}"
            )


def _listed(callbacks: Any) -> Sequence[Any]:
    if callbacks is None:
        return ()
    return callbacks if isinstance(callbacks, (list, tuple)) else (callbacks,)
