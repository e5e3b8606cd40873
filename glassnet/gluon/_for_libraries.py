"""Private names of MXNet's Gluon that libraries rely on. Nothing in glassnet uses them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from glassnet.kvstore import KVStore
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

from . import _structure

if TYPE_CHECKING:
    from glassnet.context import Context
    from glassnet.optimizer._updater import Updater

    from ._traces import Trace
    from .parameter import Parameter


class ParameterNames:
    """For GluonNLP's `WeightDropParameter`, which takes another parameter's place."""

    _on: Callable[[list[NDArray], Any], NDArray]
    _arrays: Callable[[], list[NDArray]]

    _ctx_list = _ctx_map = _trainer = None
    """It only copies these. Here the arrays know their contexts."""

    def _check_and_get(self, arrays: list[NDArray] | None, ctx: Any) -> NDArray:
        return self._on(arrays or self._arrays(), ctx)


class TrainerNames:
    """For Sockeye, which saves the states itself. Here a Trainer is ready from the start."""

    _kv_initialized = True
    _params_to_init = ()

    _store: Any
    _contexts: list[Context]
    _params: list[Parameter]
    _updaters: list[Updater]

    @property
    def _kvstore(self) -> Any:
        """As in MXNet, dense parameters on one context have none. A local one has the states."""
        if type(self._store) is not KVStore:
            return self._store
        if len(self._contexts) == 1 and all(each._stype == "default" for each in self._params):
            return None
        store = KVStore(self._store.type)
        store._stored.update(
            (i, each._data[0]) for i, each in enumerate(self._params) if each._data
        )
        store._set_updater(self._updaters[0])
        return store


class HybridBlockNames:
    """For GluonTS, which stores beside an exported graph how its inputs and outputs nest."""

    _latest: Trace | None
    _traces: dict[_structure.Form, Trace]

    @property
    def _in_format(self) -> Any:
        forms = [form for form, trace in self._traces.items() if trace is self._latest]
        return _structure.as_saved((forms or [*self._traces])[-1]) if self._traces else None

    @_in_format.setter
    def _in_format(self, saved: Any) -> None:
        """Inputs may be nested in any way."""

    @property
    def _out_format(self) -> Any:
        return self._latest and _structure.as_saved(self._latest._form)

    @_out_format.setter
    def _out_format(self, saved: Any) -> None:
        self._nest_outputs(lambda outputs: _regroup(outputs, saved))

    def _nest_outputs(self, nest: Callable[[list[Symbol]], Any]) -> None:
        raise AttributeError("only a SymbolBlock's outputs can be nested anew")


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Any]:
    """For GluonTS: the leaves, and their format.

    That is 0 for an array, -1 for None, the number of a symbol's outputs if it has several, or a
    list of formats.
    """
    if args is None:
        return [None], -1
    if isinstance(args, (NDArray, Symbol)):
        count = len(args) if isinstance(args, Symbol) else 1
        return [args], count if count > 1 else 0
    if not isinstance(args, (list, tuple)):
        raise ValueError(f"a block's {inout_str} must be nested arrays, not {type(args).__name__}")
    parts = [_flatten(each, inout_str) for each in args]
    return [leaf for leaves, _ in parts for leaf in leaves], [saved for _, saved in parts]


def _regroup(args: list[Any], fmt: Any) -> Any:
    """For GluonTS: arrays, nested as a format of `_flatten` says. A None need not be among them."""

    def nested(saved: Any, supply: Iterator[Any]) -> Any:
        if isinstance(saved, list):
            return [nested(each, supply) for each in saved]
        if saved > 0:
            return nested([0] * saved, supply)
        return None if saved < 0 else next(supply)

    return nested(fmt, (each for each in args if each is not None))


def _get_repo_url() -> str:
    """For GluonNLP: where Gluon's models and data sets are published."""
    site = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com"
    return os.environ.get("MXNET_GLUON_REPO", site).rstrip("/") + "/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    """For GluonNLP."""
    return f"{_get_repo_url()}{namespace}/{filename}"
