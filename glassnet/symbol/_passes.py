"""Passes by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean, listing
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.ndarray import NDArray

Parameters: TypeAlias = "Mapping[str, NDArray]"
Model: TypeAlias = "tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]"
Pass: TypeAlias = Callable[..., Model]

P = TypeVar("P", bound=Pass)

_CONTEXT = ("ctx", "shape_dict", "type_dict", "stype_dict")
"""What `optimize_for` knows of a model's use. A pass gets those that it has a parameter for."""

MXNET_BACKENDS = (
    "NONE", "default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE", "TensorRT",
)  # fmt: skip

_passes: dict[str, Pass] = {}
_built_in: set[str] = set()


def register(name: str) -> Callable[[P], P]:
    """A decorator that makes a pass known by `name`, in place of any earlier one of your own."""
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a pass needs a name, as in @register('my_pass'), not {name!r}")
    if name in _built_in:
        raise ArgumentError(f"{name!r} is the name of one of glassnet's own passes")

    def add(function: P) -> P:
        if not callable(function):
            raise ArgumentError(f"the pass {name!r} must be a function, not {function!r}")
        _passes[name] = function
        Symbol._edits += 1  # graphs that were prepared for binding may have used the earlier one
        return function

    return add


def built_in(function: P) -> P:
    _passes[function.__name__] = function
    _built_in.add(function.__name__)
    return function


def apply(
    name: str,
    symbol: Symbol,
    args: Parameters | None = None,
    aux: Parameters | None = None,
    **options: Any,
) -> Model:
    """Run the pass or back end that is registered as `name`."""
    require_registered(name)
    return run(name, _passes[name], (symbol.__copy__(), dict(args or {}), dict(aux or {})), options)


def require_registered(name: str) -> None:
    if name not in _passes:
        hint = did_you_mean(str(name), _passes) or f"; there are {listing(sorted(_passes), 30)}"
        raise ArgumentError(f"no pass or back end is called {name!r}{hint}")


def run(name: str, function: Pass, model: Model, options: Mapping[str, Any]) -> Model:
    """Call a pass, and check what it takes and what it gives."""
    signature = inspect.signature(function)
    wanted = {k: v for k, v in options.items() if k not in _CONTEXT or k in signature.parameters}
    try:
        signature.bind(*model, **wanted)
    except TypeError as error:
        raise ArgumentError(f"{name}(symbol, args, aux, ...): {error}") from None
    result: object = function(*model, **wanted)
    match result:
        case (Symbol() as symbol, Mapping() as args, Mapping() as aux):
            return symbol, dict(args), dict(aux)
    raise MXNetError(f"{name} must return (symbol, args, aux), not {result!r:.80}")


def pruned(before: Symbol, after: Symbol, args: Parameters, aux: Parameters) -> Model:
    """`after`, without the parameters that only `before` had a use for."""
    gone = set(before.list_inputs()).difference(after.list_inputs())
    args, aux = ({k: v for k, v in each.items() if k not in gone} for each in (args, aux))
    return after, args, aux


def _unchanged(symbol: Symbol, args: Parameters, aux: Parameters, **options: Any) -> Model:
    """MXNet's back ends fuse operators, which glassnet does to every graph that is bound."""
    return symbol, dict(args), dict(aux)


_built_in.update(MXNET_BACKENDS)
_passes.update(dict.fromkeys(_built_in, _unchanged))
