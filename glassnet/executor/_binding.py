"""Makes executors for `Symbol.bind` and `Symbol.simple_bind`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from glassnet._support.collection import without_collections
from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean, listing, require_known
from glassnet.context import Context, _parse, _require_available, _Spec
from glassnet.executor import _arrays
from glassnet.executor._arrays import Gradient
from glassnet.executor._executor import Executor
from glassnet.executor._programs import Programs, SharedState, Sparsity, inferred
from glassnet.graph.dtypes import DENSE, FLOAT32, ROW_SPARSE, ArrayType, DType, Tensor, as_dtype
from glassnet.graph.network import queries, storage
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.queries import Sizes
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.runtime.memory import capacity

if TYPE_CHECKING:
    from glassnet.symbol import Symbol

Arrays: TypeAlias = Mapping[str, NDArray | Tensor] | Sequence[NDArray | Tensor | None]
Requests: TypeAlias = str | Mapping[str, str] | Sequence[str]

_REQUESTS = ("null", "write", "add")


class Shared(NamedTuple):
    """The arrays that `simple_bind` takes from elsewhere."""

    executor: Executor | None
    arguments: Collection[str]
    buffers: dict[str, NDArray] | None


@without_collections()
def bind(
    symbol: Symbol,
    ctx: _Spec,
    args: Arrays,
    args_grad: Arrays | None,
    grad_req: Requests,
    aux_states: Arrays | None,
    group2ctx: Mapping[str, _Spec] | None,
) -> Executor:
    network = symbol._runnable()
    context, *others = _contexts(ctx, group2ctx)
    given = {
        **_named_arrays("args", args, network.arguments),
        **_named_arrays("aux_states", aux_states or {}, network.auxiliary_states),
    }
    bound = _arrays.as_arrays(network, given, context)
    optional = network.variables_only_behind(Role.LABEL)
    if missing := [n for n in network.variables if n not in bound and n not in optional]:
        unused = [name for name in args if name not in bound] if isinstance(args, Mapping) else []
        hint = f"; the symbol has no argument {listing(unused)}" if unused else ""
        raise ArgumentError(f"no array is given for {listing(missing)}{hint}")
    for name, array in bound.items():
        if array.context != context and array.context not in others:
            raise ArgumentError(f"{name} is on {array.context}, but the executor on {context}")

    requests, gradients = gradient_requests(network, grad_req), {}
    for name, array in _named_arrays("args_grad", args_grad or {}, network.arguments).items():
        if isinstance(array, np.ndarray):  # it would be copied, and never receive the result
            raise ArgumentError(f"{name} in args_grad must be an NDArray, not a NumPy array")
        if name in bound:
            _arrays.require_array(f"the gradient of {name}", array, bound[name].shape)
            gradients[name] = Gradient(name, requests.get(name, "null"), bound[name], array)
    programs = _programs(symbol, bound, gradients, context)
    return Executor(programs, context, bound, gradients, SharedState())._checked()


@without_collections()
def simple_bind(
    symbol: Symbol,
    ctx: _Spec,
    shapes: Mapping[str, Any],
    type_dict: Mapping[str, Any],
    stype_dict: Mapping[str, str],
    grad_req: Requests,
    group2ctx: Mapping[str, _Spec] | None,
    shared: Shared,
) -> Executor:
    network = symbol._runnable()
    context, *others = _contexts(ctx, group2ctx)
    _check_names(network, shapes)
    _check_names(network, type_dict)
    _check_names(network, stype_dict)
    formats = storage.declared_formats(network) | dict(stype_dict)
    formats = {name: stype for name, stype in formats.items() if stype != DENSE}
    by_rows = storage.row_sparse_gradients(network, formats)
    place_of = places(network, context, dict(zip(group2ctx or (), others)))
    dtypes = {name: as_dtype(dtype) for name, dtype in type_dict.items()}
    given = {
        name: x if x is None else queries.as_sizes(name, x)
        for name, x in shapes.items()
        if name in network.variables
    }
    types = variable_types(network, inferred(queries.known_shapes, network, given), dtypes)
    lent = {*shared.arguments, *network.auxiliary_states}
    if shared.executor is None and shared.buffers is None and context.device_type != "gpu":
        _require_room({name: each for name, each in types.items() if name not in formats})
    requests, bound, gradients = gradient_requests(network, grad_req), {}, {}
    for name, (shape, dtype) in types.items():
        gradient, place = None, place_of[name]
        if shared.executor is not None and name in lent:
            bound[name] = _borrow(shared.executor, name, shape, dtype)
            gradient = shared.executor._gradients.get(name)
        elif name in formats:
            bound[name] = _arrays.zeros(name, shape, dtype, place, formats[name])
        else:
            bound[name] = _from_buffers(shared.buffers, name, shape, dtype, place)
        if name in requests:
            array = gradient.array if gradient else None
            stype = ROW_SPARSE if name in by_rows else DENSE
            if array is None and shared.buffers is not None and stype == DENSE:
                array = _from_buffers(shared.buffers, f"grad of {name}", shape, dtype, place)
            gradients[name] = Gradient(name, requests[name], bound[name], array, stype)
    programs = _programs(symbol, bound, gradients, context)
    return Executor(programs, context, bound, gradients, SharedState())._checked()


def places(network: Network, context: Context, groups: Mapping[str, Context]) -> dict[str, Context]:
    """Each variable's context. Those of one device share its memory, so any of them will do."""
    near = {group: each for group, each in groups.items() if each._device is context._device}
    return {
        name: near.get(node.attrs.get("__ctx_group__", ""), context)
        for name, node in network.variables.items()
    }


def _require_room(types: Mapping[str, ArrayType]) -> None:
    nbytes = {name: math.prod(shape) * dtype.itemsize for name, (shape, dtype) in types.items()}
    try:
        capacity.require(sum(nbytes.values()), "the arguments")
    except MXNetError as error:
        name = max(nbytes, key=nbytes.__getitem__)
        raise MXNetError(f"{name}, of shape {types[name][0]}, is the largest: {error}") from None


def variable_types(
    network: Network, shapes: Mapping[str, Sizes], given_dtypes: Mapping[str, DType]
) -> dict[str, ArrayType]:
    """The type of each variable in `shapes`, which may only lack labels."""
    optional = network.variables_only_behind(Role.LABEL)
    if unknown := [n for n in network.variables if n not in shapes and n not in optional]:
        names = listing(queries.inputs_among(network, unknown))
        raise ArgumentError(f"nothing determines the shape of {names}")
    dtypes = infer_dtypes(network, given_dtypes, complete=True)
    return {
        name: (shapes[name], FLOAT32 if (dtype := dtypes.get(Entry(node))) is None else dtype)
        for name, node in network.variables.items()
        if name in shapes
    }


def gradient_requests(network: Network, grad_req: Requests) -> dict[str, str]:
    """`write` or `add`, for each argument whose gradient is wanted."""
    if isinstance(grad_req, str):
        grad_req = [grad_req] * len(network.arguments)
    requests = _named("grad_req", grad_req, network.arguments)
    for name, request in requests.items():
        if request not in _REQUESTS:
            raise ArgumentError(f"grad_req of {name} must be one of {_REQUESTS}, not {request!r}")
    return {name: request for name, request in requests.items() if request != "null"}


def _programs(
    symbol: Symbol,
    bound: Mapping[str, NDArray],
    gradients: Mapping[str, Gradient],
    context: Context,
) -> Programs:
    """New programs, or the last ones if the symbol is bound to the same weights again.

    Programs cache what they derive from weights, so executors with different ones do not share.
    """
    network = symbol._runnable()
    weights = network.variables_only_behind(Role.WEIGHT)
    places = {name: name in weights and _place(array) for name, array in bound.items()}
    sparsity = Sparsity.of(bound, gradients)
    key = network, places, context._device, sparsity
    last = symbol._last_bound
    if last is None or last[0] != key:
        frozen = type(symbol)(network.heads)
        programs = Programs(frozen, network, list(bound), weights, context._device, sparsity)
        last = symbol._last_bound = key, programs
    return last[1]


def _place(array: NDArray) -> tuple[int, int]:
    if array.stype != DENSE:
        return id(array), 0
    return id(array._array.storage), array._array.offset


def _contexts(ctx: _Spec, group2ctx: Mapping[str, _Spec] | None) -> list[Context]:
    return [_require_available(_parse(spec)) for spec in (ctx, *(group2ctx or {}).values())]


def _named(what: str, values: Any, names: Sequence[str]) -> dict[str, Any]:
    """Those of `values` that belong to `names`, given by name or in that order."""
    if isinstance(values, (list, tuple)):
        if len(values) != len(names):
            raise ArgumentError(f"{what} has {len(values)} items, but needs {listing(names)}")
        values = dict(zip(names, values))
    if not isinstance(values, Mapping):
        raise ArgumentError(f"{what} must be a dict or a list, not {type(values).__name__}")
    return {name: values[name] for name in names if values.get(name) is not None}


def _named_arrays(what: str, values: Arrays, names: Sequence[str]) -> dict[str, Any]:
    arrays = _named(what, values, names)
    for name, array in arrays.items():
        if not isinstance(array, (NDArray, np.ndarray)):
            raise ArgumentError(f"{name} in {what} must be an NDArray, not {type(array).__name__}")
    return arrays


def _check_names(network: Network, given: Collection[str]) -> None:
    """Refuse a misspelt input. Other names only warn: programs pass labels to graphs they cut."""
    if unknown := [name for name in given if name not in network.variables]:
        inputs = queries.inputs_among(network, list(network.variables))
        absent = [name for name in inputs if name not in given]
        misspelt = [name for name in unknown if did_you_mean(name, absent)]
        require_known(misspelt, network.variables)
        warnings.warn(f"the symbol has no argument {listing(unknown)}", stacklevel=5)


def _borrow(lender: Executor, name: str, shape: Sizes, dtype: DType) -> NDArray:
    array = lender._bound.get(name)
    if array is None or (array.shape, np.dtype(array.dtype)) != (shape, dtype):
        raise MXNetError(f"shared_exec has no {name} of shape {shape} and dtype {dtype}")
    return array


def _from_buffers(
    buffers: dict[str, NDArray] | None, name: str, shape: Sizes, dtype: DType, context: Context
) -> NDArray:
    if buffers is None:
        return _arrays.zeros(name, shape, dtype, context)
    kept = buffers.get(name)
    is_alike = kept is not None and (kept._array.dtype, kept.context) == (dtype, context)
    if kept is None or not is_alike or kept.size < math.prod(shape):
        kept = buffers[name] = _arrays.zeros(name, shape, dtype, context)
    return kept._view(shape)
