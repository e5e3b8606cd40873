"""Passes by name, and those that glassnet ships."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean, listing
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.rewrites import batch_norm, batch_size, heads

if TYPE_CHECKING:
    from glassnet.ndarray import NDArray
    from glassnet.symbol import Symbol

Parameters: TypeAlias = "Mapping[str, NDArray]"
Model: TypeAlias = "tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]"
Pass: TypeAlias = Callable[..., Model]

P = TypeVar("P", bound=Pass)

_CONTEXT = ("ctx", "shape_dict", "type_dict", "stype_dict")
"""What `optimize_for` knows of a model's use. A pass gets those that it has a parameter for."""

MXNET_BACKENDS = (
    "NONE", "default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE", "TensorRT",
)  # fmt: skip

registered: dict[str, Pass] = {}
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
        registered[name] = function
        return function

    return add


def _ship(function: P) -> P:
    registered[function.__name__] = function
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
    return run(
        name, registered[name], (symbol.__copy__(), dict(args or {}), dict(aux or {})), options
    )


def require_registered(name: str) -> None:
    if name not in registered:
        hint = (
            did_you_mean(str(name), registered) or f"; there are {listing(sorted(registered), 30)}"
        )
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
        case (symbol, Mapping() as args, Mapping() as aux) if isinstance(symbol, type(model[0])):
            return symbol, dict(args), dict(aux)
    raise MXNetError(f"{name} must return (symbol, args, aux), not {result!r:.80}")


@_ship
def fold_batch_norm(symbol: Symbol, args: Parameters, aux: Parameters) -> Model:
    """Merge each BatchNorm into the convolution or dense layer before it. For inference only.

    One stays if something else reads the layer's output, if a value that it needs is not given,
    or if its mean is so large that folding would lose digits.
    """
    from glassnet.ndarray import _creation, array

    given = {name: _creation.adopted(value) for name, value in {**args, **aux}.items()}
    values = {name: each if each.stype == "default" else None for name, each in given.items()}
    entries, folded = batch_norm.fold(symbol._network(), values)
    new = {name: array(x, given[old].context, x.dtype) for name, (x, old) in folded.items()}
    return _pruned(symbol, entries, {**args, **new}, aux)


@_ship
def free_batch_size(
    symbol: Symbol,
    args: Parameters,
    aux: Parameters,
    shape_dict: Mapping[str, Sequence[int]] | None = None,
    batch_axis: int = 0,
) -> Model:
    """Rewrite each `Reshape` that only suits one batch size, so that it suits any.

    `shape_dict` has the inputs' shapes at that batch size, unless the symbol declares them.
    """
    shapes = {name: array.shape for name, array in {**args, **aux}.items()}
    entries = batch_size.free(symbol._network(), shapes, shape_dict or {}, batch_axis)
    return _pruned(symbol, entries, args, aux)


@_ship
def strip_training_heads(
    symbol: Symbol, args: Parameters, aux: Parameters, label_names: Collection[str] | None = None
) -> Model:
    """Replace each loss layer by what it predicts, and drop the outputs that still need a label.

    If none is left, the outputs are the last values that need no label. By default the labels are
    the variables whose names end in "label", and those that only loss layers read as their labels.
    """
    return _pruned(symbol, heads.strip(symbol._network(), label_names), args, aux)


def _pruned(before: Symbol, entries: Sequence[Entry], args: Parameters, aux: Parameters) -> Model:
    """The symbol of `entries`, without the parameters that only `before` had a use for."""
    after = type(before)(entries)
    gone = set(before.list_inputs()).difference(after.list_inputs())
    args, aux = ({k: v for k, v in each.items() if k not in gone} for each in (args, aux))
    return after, args, aux


def _unchanged(symbol: Symbol, args: Parameters, aux: Parameters, **options: Any) -> Model:
    """MXNet's back ends fuse operators, which glassnet does to every graph that is bound."""
    return symbol, dict(args), dict(aux)


def _for_quantization(symbol: Symbol, args: Parameters, aux: Parameters, **options: Any) -> Model:
    """Fuse float layers, so that they are quantized as one, and quantized ones with conversions."""
    from glassnet.graph.network.rewrites import absorbing, fusing

    fused = Network(fusing.fuse(symbol._network()))
    return type(symbol)(absorbing.absorb_conversions(fused)), dict(args), dict(aux)


_built_in.update(MXNET_BACKENDS)
registered.update(
    (name, _for_quantization if name.endswith("_QUANTIZE") else _unchanged)
    for name in MXNET_BACKENDS
)


if TYPE_CHECKING:
    from glassnet.symbol import Symbol


def optimize_for(
    symbol: Symbol, name: str, args: Any, aux: Any, options: Mapping[str, Any]
) -> Symbol:
    """Apply a pass, and put the parameters that it gives into the caller's dicts."""
    given = {"args": args, "aux": aux}
    names = symbol.list_arguments(), symbol.list_auxiliary_states()
    before = list(map(_by_name, given, given.values(), names))
    result, *after = apply(name, symbol, *before, **options)
    changed = {
        what: new
        for what, old, new in zip(given, before, after)
        if _identities(old) != _identities(new)
    }
    for what in changed:
        if not isinstance(given[what], MutableMapping):
            raise ArgumentError(f"{name} changes the parameters, so {what} must be a dict")
    for what, new in changed.items():
        given[what].clear()
        given[what].update(new)
    return result


def for_binding(symbol: Symbol, name: str) -> Network:
    """What runs in place of `symbol` when the environment selects the pass `name`."""
    name = "NONE" if name in MXNET_BACKENDS else name  # what they fuse could not be trained
    try:
        result, args, aux = apply(name, symbol)
    except MXNetError as error:
        raise MXNetError(f"MXNET_SUBGRAPH_BACKEND: {error}") from None
    old, new = symbol._network(), Network(editing.rebuild(result._network().heads))
    differing = {*args, *aux} | (old.variables.keys() ^ new.variables.keys())
    differing |= set(old.auxiliary_states) ^ set(new.auxiliary_states)
    if differing or len(old.heads) != len(new.heads):
        what = listing(sorted(differing)) if differing else "the number of outputs"
        raise MXNetError(
            f"MXNET_SUBGRAPH_BACKEND: {name} changes {what}, which a pass cannot do while a symbol "
            "is bound; apply it before, with optimize_for"
        )
    # Arrays may be bound by position, so the variables keep their order.
    new.variables = {each: new.variables[each] for each in old.variables}
    new.auxiliary_states = old.auxiliary_states
    return new


def _by_name(what: str, arrays: Any, names: Sequence[str]) -> dict[str, Any]:
    if arrays is None or isinstance(arrays, Mapping):
        return dict(arrays or {})
    if not isinstance(arrays, (list, tuple)) or len(arrays) not in (0, len(names)):
        raise ArgumentError(f"{what} must be a dict, or a list with an array for {listing(names)}")
    return {name: array for name, array in zip(names, arrays) if array is not None}


def _identities(arrays: Mapping[str, Any]) -> dict[str, int]:
    return {name: id(array) for name, array in arrays.items()}
