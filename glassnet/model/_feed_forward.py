"""`mx.model.FeedForward`, the interface that came before Module, on top of it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import glassnet as mx  # imports `mx.mod` on first use, which loading a checkpoint does not need
from glassnet._formats.files import FileName
from glassnet._models import checkpoints
from glassnet._support.errors import ArgumentError
from glassnet.context import _parse_all, _Spec
from glassnet.initializer import Uniform
from glassnet.ndarray import NDArray

if TYPE_CHECKING:
    from glassnet.module import BaseModule

_DEFAULT_INITIALIZER = Uniform(0.01)


class FeedForward:
    """A symbol with its parameters, which is trained on and applied to iterators or arrays.

    Args:
        symbol: a Symbol, or a function that gives the Symbol of a bucket's key.
        epoch_size: the batches in an epoch, if not one pass over the data.
        numpy_batch_size: the size of the batches that arrays are cut into.
        allow_extra_params: drop the given parameters that the symbol does not use.
        kwargs: the optimizer's options.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: _Spec = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = _DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        is_symbol = isinstance(symbol, mx.sym.Symbol)
        self.symbol: Any = symbol if is_symbol else None
        self.sym_gen: Any = None if is_symbol else symbol
        self.ctx = _parse_all(mx.cpu() if ctx is None else ctx)
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.initializer, self.kwargs = optimizer, initializer, kwargs
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params
        self.arg_params, self.aux_params = arg_params, aux_params
        self._predictor: BaseModule | None = None
        if is_symbol and allow_extra_params:
            used = set(symbol.list_inputs())
            self.arg_params, self.aux_params = (
                each and {name: value for name, value in each.items() if name in used}
                for each in (arg_params, aux_params)
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_predictor": None}

    @staticmethod
    def create(
        symbol: Any,
        X: Any,
        y: Any = None,
        ctx: _Spec = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = _DEFAULT_INITIALIZER,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        **kwargs: Any,
    ) -> FeedForward:
        """Make a model and `fit` it."""
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        model.fit(
            X, y, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore, logger,
            work_load_list, None, eval_end_callback, eval_batch_end_callback,
        )  # fmt: skip
        return model

    @staticmethod
    def load(prefix: FileName, epoch: int, ctx: _Spec = None, **kwargs: Any) -> FeedForward:
        """The model of a checkpoint. Training goes on from its epoch."""
        symbol, arguments, states = checkpoints.load_checkpoint(prefix, epoch)
        return FeedForward(
            symbol, ctx, arg_params=arguments, aux_params=states, begin_epoch=epoch, **kwargs
        )

    def save(
        self, prefix: FileName, epoch: int | None = None, remove_amp_cast: bool = True
    ) -> None:
        """Write a checkpoint, by default under the number `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise ArgumentError("saving a model needs an epoch and parameters")
        parameters = self.arg_params, self.aux_params or {}
        checkpoints.save_checkpoint(prefix, epoch, self.symbol, *parameters, remove_amp_cast)

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train on an iterator, or on the examples `X` and labels `y`, as `Module.fit` does.

        `eval_data` is an iterator or a pair of arrays. Batches are counted from 1.
        """
        data = self._iterator(X, y, is_train=True)
        if isinstance(eval_data, (tuple, list)):
            eval_data = self._iterator(eval_data[0], eval_data[1], is_train=False)
        module = self._module(
            data, self.ctx, logger=logger or logging, work_load_list=work_load_list
        )
        data.reset()
        if self.epoch_size is not None:
            data = mx.io.ResizeIter(data, self.epoch_size, reset_internal=False)
        listed = mx.mod.base_module._listed

        def end_batch(event: Any) -> None:
            for callback in listed(batch_end_callback):
                callback(event._replace(nbatch=event.nbatch + 1))

        def keep(epoch: int, symbol: Any, arguments: Any, states: Any) -> None:
            self.arg_params, self.aux_params = arguments, states

        module.fit(
            data, eval_data, eval_metric, [keep, *listed(epoch_end_callback)], end_batch, kvstore,
            self.optimizer, self.kwargs, eval_end_callback, eval_batch_end_callback,
            self.initializer, self.arg_params, self.aux_params, allow_missing=True,
            begin_epoch=self.begin_epoch, num_epoch=self.num_epoch, monitor=monitor,
        )  # fmt: skip
        self.arg_params, self.aux_params = module.get_params()

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The outputs as NumPy arrays, and with `return_data` the data and the labels too.

        Each of these is a list, or one array where the list would have only that.
        """
        data = self._iterator(X, None, is_train=False)
        rows = []
        for outputs, _, batch in self._ready_predictor(data).iter_predict(data, num_batch, reset):
            fields = (batch.data, batch.label or ()) if return_data else ()
            unpadded = ([a[: len(a) - (batch.pad or 0)] for a in each] for each in fields)
            rows.append([[array.asnumpy() for array in each] for each in (outputs, *unpadded)])
        if not rows:
            raise ArgumentError("there is no batch to predict")
        joined = ([np.concatenate(parts) for parts in zip(*each)] for each in zip(*rows))
        results = tuple(arrays[0] if len(arrays) == 1 else arrays for arrays in joined)
        return results if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The value of a metric over the batches of an iterator."""
        data, metric = self._iterator(X, None, is_train=False), mx.metric.create(eval_metric)
        self._ready_predictor(data).score(data, metric, num_batch, batch_end_callback, reset=reset)
        return metric.get()[1]

    def _iterator(self, data: Any, labels: Any, is_train: bool) -> Any:
        if not isinstance(data, (np.ndarray, NDArray)):
            return data
        if labels is None and is_train:
            raise ArgumentError("training on an array X needs its labels y")
        labels = np.zeros(len(data)) if labels is None else labels
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels.reshape(-1)
        batch_size = min(len(data), self.numpy_batch_size)
        return mx.io.NDArrayIter(
            data, labels, batch_size, is_train, "roll_over" if is_train else "pad"
        )

    def _module(self, data: Any, contexts: _Spec, **options: Any) -> BaseModule:
        names = [[each[0] for each in f or ()] for f in (data.provide_data, data.provide_label)]

        def generate(key: Any) -> Any:
            symbol = self.sym_gen(key) if self.sym_gen else self.symbol
            return symbol, names[0], [name for name in names[1] if name in symbol.list_arguments()]

        if self.sym_gen is None:
            symbol, data_names, label_names = generate(None)
            return mx.mod.Module(symbol, data_names, label_names, context=contexts, **options)
        module = mx.mod.BucketingModule(
            generate, data.default_bucket_key, context=contexts, **options
        )
        self.symbol = module.symbol
        return module

    def _ready_predictor(self, data: Any) -> BaseModule:
        if self.arg_params is None:
            raise ArgumentError("the model has no parameters yet; call fit or give arg_params")
        if self._predictor is None or self._predictor.symbol is not self.symbol:
            self._predictor = self._module(data, self.ctx[0])
        module = self._predictor
        with module._turn:
            module.bind(data.provide_data, data.provide_label, False, force_rebind=True)
            module.set_params(self.arg_params, self.aux_params or {})
        return module
