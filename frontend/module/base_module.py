"""What every kind of module can do once it can run one batch."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glassnet import _checkpoints, ndarray
from glassnet._errors import NO_GRADIENTS, not_supported_yet
from glassnet._files import FileName, file_name
from glassnet.graph.errors import MXNetError
from glassnet.initializer import Uniform
from glassnet.io import DataBatch
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

__all__ = ["BaseModule"]

_DEFAULT_INITIALIZER = Uniform(0.01)
_NO_TRAINING = "glassnet has no gradients or optimizers"
_NO_METRICS = "glassnet has no mx.metric; compare the result of predict with the labels"


class BaseModule:
    """A computation on batches. A subclass binds it, holds its parameters and runs it."""

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Symbol | None = None

    @property
    def symbol(self) -> Symbol | None:
        return self._symbol

    def init_params(
        self,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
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

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch. `sparse_row_id_fn` only matters to sparse parameters."""

    def set_params(
        self,
        arg_params: Mapping[str, NDArray] | None,
        aux_params: Mapping[str, NDArray] | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, the others keep theirs."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: FileName) -> None:
        _checkpoints.save(fname, *self.get_params())

    def load_params(self, fname: FileName) -> None:
        arguments, states = _checkpoints.load(fname)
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
            eval_data.reset()
        for number, batch in enumerate(itertools.islice(eval_data, num_batch)):
            self.prepare(batch, sparse_row_id_fn)
            self.forward(batch, is_train=False)
            pad = getattr(batch, "pad", None) or 0
            outputs = [out[: len(out) - pad] if pad else out for out in self.get_outputs()]
            yield [output.copy() for output in outputs], number, batch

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
            self.forward(DataBatch([eval_data]), is_train=False)
            return self.get_outputs()[0].copy()
        steps = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [outputs for outputs, _, _ in steps]
        if not batches or not merge_batches:
            return batches
        merged = [ndarray.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    backward = not_supported_yet("backward", NO_GRADIENTS)
    forward_backward = not_supported_yet("forward_backward", NO_GRADIENTS)
    get_input_grads = not_supported_yet("get_input_grads", NO_GRADIENTS)
    fit = not_supported_yet("fit", _NO_TRAINING)
    init_optimizer = not_supported_yet("init_optimizer", _NO_TRAINING)
    update = not_supported_yet("update", _NO_TRAINING)
    score = not_supported_yet("score", _NO_METRICS)
    update_metric = not_supported_yet("update_metric", _NO_METRICS)
