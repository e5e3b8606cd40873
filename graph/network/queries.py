"""Shape and dtype inference as users ask for it: in MXNet's notation, where 0 means unknown."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from glassnet._support.errors import ArgumentError, listing, require_known
from glassnet._support.semantics import semantics
from glassnet.graph.dtypes import FLOAT32, ArrayType, as_dtype
from glassnet.graph.network import editing
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.shape_inference import ShapeInference, with_unknowns
from glassnet.graph.operators.registry import Role

T = TypeVar("T")

Sizes: TypeAlias = tuple[int, ...]
Found: TypeAlias = tuple[list[T], list[T], list[T]]
"""Something for each argument, for each output and for each auxiliary state."""
Nothing: TypeAlias = tuple[None, None, None]


def as_sizes(name: str, shape: Any) -> Sizes:
    """The shape that the user gives for `name`, as Python integers."""
    try:
        return tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"the shape of {name} must be a tuple of integers: {shape!r}") from None


def require_understood(network: Network) -> None:
    """Raise the error of the first node that cannot run."""
    for node in network.nested_nodes:
        if not node.is_variable:
            _ = node.instance


def by_name(network: Network, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What is given for the arguments in their order, or for variables by name, without Nones."""
    if len(args) > len(network.arguments):
        raise ArgumentError(f"{len(args)} values are given for {len(network.arguments)} arguments")
    if args and kwargs:
        raise ArgumentError("give the arguments' values either by position or by name, not both")
    require_known(kwargs, network.variables)
    pairs = kwargs.items() or zip(network.arguments, args)
    return {name: value for name, value in pairs if value is not None}


def infer(network: Network, given: Mapping[str, Any], numpy_shapes: bool = False) -> ShapeInference:
    shapes = {name: as_sizes(name, shape) for name, shape in given.items()}
    if not numpy_shapes:
        return ShapeInference(network, {name: with_unknowns(s) for name, s in shapes.items() if s})
    # Among NumPy's shapes, 0 is an empty axis and `()` is a scalar's.
    known = {n: tuple(x and with_unknowns([x])[0] for x in shape) for n, shape in shapes.items()}
    return ShapeInference(network, known)


def known_shapes(network: Network, given: Mapping[str, Any]) -> dict[str, Sizes]:
    """The shape of every variable that `given` determines."""
    inference = infer(network, given, semantics.shape)
    entries = {name: Entry(node) for name, node in network.variables.items()}
    return {name: _sizes(inference, e) for name, e in entries.items() if inference.is_complete(e)}


def inputs_among(network: Network, names: Sequence[str]) -> list[str]:
    """Those of the variables `names` that users think of as inputs; all of them if none is."""
    derived = {*network.auxiliary_states}.union(
        network.variables_only_behind(Role.WEIGHT), network.variables_only_behind(Role.LABEL)
    )
    return [name for name in names if name not in derived] or list(names)


def partial_shapes(network: Network, given: Mapping[str, Any]) -> Found[Sizes]:
    inference = infer(network, given, semantics.shape)
    return _tabulate(network, lambda entry: _sizes(inference, entry))


def shapes(network: Network, given: Mapping[str, Any]) -> Found[Sizes] | Nothing:
    require_understood(network)
    inference = infer(network, given, semantics.shape)
    if _warn_of_unknown(network, "shape", inference.is_complete):
        return None, None, None
    return _tabulate(network, lambda entry: _sizes(inference, entry))


def dtypes(network: Network, given: Mapping[str, Any], partial: bool) -> Found[Any] | Nothing:
    if not partial:
        require_understood(network)
    facts = infer_dtypes(network, {name: as_dtype(d) for name, d in given.items()}, complete=False)
    if not partial and _warn_of_unknown(network, "dtype", lambda e: facts.get(e) is not None):
        return None, None, None
    return _tabulate(network, lambda entry: getattr(facts.get(entry), "type", None))


def _sizes(inference: ShapeInference, entry: Entry) -> Sizes:
    found: Any = inference.current_sizes(entry)
    if semantics.shape:
        return found and tuple(-1 if size is None else size for size in found)
    return tuple(size or 0 for size in found or ())


def _tabulate(network: Network, fact: Callable[[Entry], T]) -> Found[T]:
    def of_variables(names: Sequence[str]) -> list[T]:
        return [fact(Entry(network.variables[name])) for name in names]

    outputs = list(map(fact, network.heads))
    return of_variables(network.arguments), outputs, of_variables(network.auxiliary_states)


def _warn_of_unknown(network: Network, what: str, is_known: Callable[[Entry], bool]) -> bool:
    variables = [name for name, node in network.variables.items() if not is_known(Entry(node))]
    outputs = [editing.entry_name(head) for head in network.heads if not is_known(head)]
    if unknown := inputs_among(network, variables) if variables else outputs:
        warnings.warn(f"nothing determines the {what} of {listing(unknown)}", stacklevel=4)
    return bool(unknown)


def output_types(network: Network, given: Mapping[str, ArrayType]) -> list[ArrayType]:
    """With 0 for the sizes that only a run can tell. Nothing, if any other size is unknown."""
    shapes = ShapeInference(network, {name: shape for name, (shape, _) in given.items()})
    if not (network.has_sizes_from_data or all(map(shapes.is_complete, network.heads))):
        return []
    dtypes = infer_dtypes(network, {name: dtype for name, (_, dtype) in given.items()}, True)
    found = [(shapes.current_sizes(head), dtypes.get(head)) for head in network.heads]
    return [
        (
            (0,) if shape is None else tuple(size or 0 for size in shape),
            FLOAT32 if dtype is None else dtype,
        )
        for shape, dtype in found
    ]
