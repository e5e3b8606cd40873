"""A family of symbols that share their parameters, of which each batch chooses one."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from glassnet import name, ndarray
from glassnet._formats.files import FileName, file_name, saved_together
from glassnet._models import checkpoints
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.context import _parse_all, _Spec
from glassnet.executor import _binding
from glassnet.graph.network.queries import Sizes
from glassnet.io import DataDesc
from glassnet.module.base_module import _DEFAULT_INITIALIZER, _DEFAULT_OPTIONS, BaseModule
from glassnet.module.module import _CPU, Module
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.monitor import Monitor

__all__ = ["BucketingModule"]

_Generator: TypeAlias = Callable[[Any], tuple[Symbol, Sequence[str] | None, Sequence[str] | None]]


class BucketingModule(BaseModule):
    """Runs, for each batch, the symbol of its `bucket_key`.

    All buckets use the same arrays for parameters, gradients, states and the optimizer's states.
    Only the one that ran last keeps its outputs, and what its backward pass needs.

    Args:
        sym_gen: gives a key's symbol, the names of its data and the names of its labels.
        default_bucket_key: the bucket that is bound first. It must use every parameter.

    The other arguments are `Module`'s.
    """

    def __init__(
        self,
        sym_gen: _Generator,
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: _Spec = _CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise ArgumentError("a BucketingModule needs a default_bucket_key")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._grad_req: _binding.Requests = "write"
        self._monitor: Monitor | None = None
        symbol, data_names, label_names = self._call_sym_gen(default_bucket_key)
        self._default = Module(
            symbol, data_names, label_names, logger, context, work_load_list, fixed_param_names,
            state_names, group2ctxs, compression_params,
        )  # fmt: skip
        self._fixed_param_names = self._default._fixed_param_names
        self._buckets: dict[Hashable, Module] = {}
        self._curr_module, self._curr_bucket_key = self._default, default_bucket_key
        self._ran_last = self._default

    @staticmethod
    def load(
        prefix: FileName,
        epoch: int,
        sym_gen: _Generator | None = None,
        default_bucket_key: Hashable = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """The module of a checkpoint, ready to be bound. `sym_gen` makes its symbols again."""
        parameters = checkpoints.load_params(prefix, epoch)
        return BucketingModule.load_dict(None, sym_gen, default_bucket_key, *parameters, **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Hashable, Symbol] | None = None,
        sym_gen: _Generator | None = None,
        default_bucket_key: Hashable = None,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """A module with these parameters. The symbols in `sym_dict` replace `sym_gen`'s."""
        if sym_gen is None or arg_params is None:
            raise ArgumentError("loading a BucketingModule needs sym_gen and the parameters")
        generate = functools.partial(_generate, sym_gen, sym_dict or {})
        module = BucketingModule(generate, default_bucket_key, **kwargs)
        values = {n: value.copy() for n, value in {**arg_params, **(aux_params or {})}.items()}
        module._default._preload("the loaded parameters", values)
        module.params_initialized = True
        return module

    def __getstate__(self) -> dict[str, Any]:
        """The other buckets share the default one's arrays, so they are bound anew."""
        shapes = {key: (each.data_shapes, each.label_shapes) for key, each in self._buckets.items()}
        states = self.get_states() if self.binded else None
        default = dict.fromkeys(("_curr_module", "_ran_last"), self._default)
        return super().__getstate__() | default | {"_buckets": (shapes, states), "_monitor": None}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        shapes, states = state["_buckets"]
        own = {state["_default_bucket_key"]: state["_default"]} if shapes else {}
        super().__setstate__({**state, "_buckets": own})
        if self.binded:
            current = self._curr_bucket_key
            for key in (*shapes, current):
                self.switch_bucket(key, *shapes[key])
            self.set_states(states)

    def save_checkpoint(self, prefix: FileName, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write `<prefix>-<epoch>.params`, and `<prefix>-<key>-symbol.json` for each bucket.

        Keys that are integers are listed in `<prefix>.buckets`, where MXNet looks for them.
        """
        with saved_together():
            checkpoints.save_checkpoint(prefix, epoch, None, *self._default._to_save())
            for key, bucket in self._buckets.items():
                path = checkpoints.symbol_path(f"{file_name(prefix)}-{key}")
                bucket._symbol.save(path, remove_amp_cast)
            if keys := [key for key in self._buckets if hasattr(key, "__index__")]:
                ndarray.save(f"{file_name(prefix)}.buckets", ndarray.array(keys, dtype="int32"))

    @property
    def symbol(self) -> Symbol:
        return self._curr_module._symbol

    @property
    def data_names(self) -> list[str]:
        return self._curr_module.data_names

    @property
    def output_names(self) -> list[str]:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, Sizes]]:
        return self._curr_module.output_shapes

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
        """Bind the default bucket. The others are bound when a batch first asks for them."""
        if self.binded and not force_rebind:
            self._require_on(context)
            self._warn_of_binding_again()
            return
        if isinstance(shared_module, BucketingModule):
            shared_module = shared_module._default
        default, key = self._default, self._default_bucket_key
        default.bind(
            data_shapes, label_shapes, for_training, inputs_need_grad, True, shared_module,
            grad_req, context,
        )  # fmt: skip
        self._buckets, self._curr_module, self._curr_bucket_key = {key: default}, default, key
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.binded, self._grad_req = True, grad_req
        self.params_initialized = default.params_initialized
        self.optimizer_initialized = default.optimizer_initialized

    def _require_on(self, context: _Spec) -> None:
        self._default._require_on(context)

    def set_context(self, context: _Spec) -> None:
        """Move all buckets to other contexts, keeping the parameters, states and monitors."""
        self._default.set_context(context)
        for bucket in self._buckets.values():
            if bucket is not self._default:
                bucket._move(_parse_all(context), self._default)

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None
    ) -> None:
        """Make this bucket the current one. The shapes only serve to bind it the first time."""
        if bucket_key not in self._buckets:
            self._buckets[bucket_key] = self._new_bucket(bucket_key, data_shapes, label_shapes)
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def init_params(
        self,
        initializer: Any = _DEFAULT_INITIALIZER,
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(
            initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
        )
        self.params_initialized = True

    def _symbols(self) -> list[Symbol]:
        return [each._symbol for each in (self._default, *self._buckets.values())]

    def get_params(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        return self._default.get_params()

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = _DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for bucket in self._buckets.values():
            bucket.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch in its bucket. A batch without a key belongs to the default one."""
        first = data_batch[0] if isinstance(data_batch, list) else data_batch
        key = getattr(first, "bucket_key", None)
        with self._turn:
            self.switch_bucket(
                self._default_bucket_key if key is None else key,
                getattr(first, "provide_data", None),
                getattr(first, "provide_label", None),
            )
            current, earlier = self._curr_module, self._ran_last
            if earlier is not current and earlier._exec_group and current._exec_group:
                current._exec_group.take_over(earlier._exec_group)
            self._ran_last = current
            current.forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        """Update the parameters that the current bucket uses, on this rank or on another."""
        self._curr_module._update_as_part_of(self._default)

    def _end_epoch(self, epoch: int) -> None:
        self._default._end_epoch(epoch)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        """Have `mon` watch every bucket, including those that are made later."""
        for bucket in self._buckets.values() or [self._default]:
            bucket.install_monitor(mon)
        self._monitor = mon

    def _call_sym_gen(self, key: Hashable) -> Any:
        # Nodes without names must get the same ones in every bucket, or their weights would differ.
        with name.NameManager():
            made = self._sym_gen(key)
        if not isinstance(made, (tuple, list)) or len(made) != 3:
            raise ArgumentError("sym_gen must return a symbol, data names and label names")
        return made

    def _new_bucket(self, key: Hashable, data_shapes: Any, label_shapes: Any) -> Module:
        default = self._default
        default._ready_group()
        if not data_shapes:
            raise ArgumentError(f"the first batch of the bucket {key!r} needs provide_data")
        symbol, data_names, label_names = self._call_sym_gen(key)
        fixed = [n for n in default._fixed_param_names if n in symbol._network().variables]
        bucket = Module(
            symbol, data_names, label_names, self.logger, default._context, default._work_load_list,
            fixed, default._state_names, default._group2ctxs, default._compression_params,
        )  # fmt: skip
        try:
            bucket.bind(
                data_shapes, label_shapes, self.for_training, self.inputs_need_grad,
                shared_module=default, grad_req=self._grad_req,
            )  # fmt: skip
        except MXNetError as error:
            raise type(error)(f"binding the bucket {key!r}: {error}") from None
        if self._monitor is not None:
            bucket.install_monitor(self._monitor)
        return bucket


def _generate(sym_gen: _Generator, symbols: Mapping[Hashable, Symbol], key: Hashable) -> Any:
    symbol, *names = sym_gen(key)
    return symbols.get(key, symbol), *names
