"""What `mx.nd` and `mx.sym` share: how the registry's operators appear as functions and methods."""

from __future__ import annotations

import functools
import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from glassnet._operators import documentation
from glassnet._support.errors import MXNetError, did_you_mean
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Operator

Function: TypeAlias = Callable[..., Any]
Maker: TypeAlias = Callable[[str, Operator], Function]
"""Makes the function for one spelling of an operator."""

T = TypeVar("T")

_PREFIXED = ("contrib", "image", "linalg", "random", "sparse")

_NUMPY_NAMES = {
    f"glassnet.{front}.{name}": module
    for front in ("ndarray", "symbol")
    for short, module in (("np", "numpy"), ("npx", "numpy_extension"))
    for name in (short, module)
}
"""`F.np` and `F.npx`."""

_COMES_BEFORE = {
    "ctx": ("axis", "dtype"),
    "cudnn_off": ("layout", "pooling_convention"),
    "cudnn_tune": ("cudnn_off", "layout"),
    "im2col_step": ("layout",),
    "workspace": ("no_bias",),
}
"""MXNet's positions for ignored attributes: before the first of these others, or else last."""

_NOT_SUPPORTED_YET = re.compile(r"dgl_\w+|edge_id")
"""Functions of MXNet's whose absence is no misspelling."""

METHODS = (
    "abs", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "argmax",
    "argmax_channel", "argmin", "argsort", "broadcast_axes", "broadcast_like", "broadcast_to",
    "cbrt", "ceil", "clip", "cos", "cosh", "degrees", "depth_to_space", "diag", "exp",
    "expand_dims", "expm1", "fix", "flatten", "flip", "floor", "log", "log10", "log1p", "log2",
    "log_softmax", "max", "mean", "min", "nanprod", "nansum", "norm", "one_hot", "ones_like", "pad",
    "pick", "prod", "radians", "rcbrt", "reciprocal", "relu", "repeat", "reshape", "reshape_like",
    "rint", "round", "rsqrt", "shape_array", "sigmoid", "sign", "sin", "sinh", "size_array",
    "slice", "slice_axis", "slice_like", "softmax", "softmin", "sort", "space_to_depth", "split",
    "split_v2", "sqrt", "square", "squeeze", "sum", "swapaxes", "take", "tan", "tanh", "tile",
    "topk", "transpose", "trunc", "zeros_like",
)  # fmt: skip
"""The functions that are also methods: `x.sum(axis=1)` is `sum(x, axis=1)`."""


@functools.cache
def numpy(name: str = "numpy") -> Any:
    """`mx.np` or a module near it. They extend `mx.nd` and `mx.sym`, which load them on use."""
    return importlib.import_module(f"glassnet.{name}")


@functools.cache
def spellings(namespace: str) -> dict[str, str]:
    """A namespace's functions, each with the spelling of its operator.

    `op` has the public operators, which the package itself also offers. `contrib`, `image`,
    `linalg`, `random` and `sparse` have those with that prefix, as in `_contrib_ROIAlign`.
    `_internal` has every spelling that starts with an underscore.
    """
    names = registry.names()
    if namespace in _PREFIXED:
        prefix = f"_{namespace}_"
        return {name.removeprefix(prefix): name for name in names if name.startswith(prefix)}
    private = {"op": False, "_internal": True}[namespace]
    return {name: name for name in names if name.startswith("_") == private}


def lazy_namespace(
    members: dict[str, Any], namespace: str, make: Maker, keywords: Sequence[str] = ("out", "name")
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module that makes operator functions on first use.

    Args:
        members: the module's `globals()`. What it defines itself hides an operator of that name.
        namespace: which operators it has; see `spellings`.
        make: gives the function, which gets its name, signature and documentation here.
        keywords: what the functions take beside the operators' inputs and attributes.
    """
    module = members["__name__"]

    def names() -> list[str]:
        return sorted({*members, *spellings(namespace)})

    def find(name: str) -> Any:
        if name == "__all__":
            own = (key for key, value in members.items() if key[0] != "_" and _is_ours(value))
            return sorted({*own, *spellings(namespace)})
        if (other := _NUMPY_NAMES.get(f"{module}.{name}")) is not None:
            found = numpy(other)
            if module == "glassnet.symbol":
                found = numpy("numpy._symbolic").namespace(found)
            return members.setdefault(name, found)
        # Tools probe modules for special names, which must not load every operator.
        spelling = None if name.startswith("__") else spellings(namespace).get(name)
        operator = spelling and registry.find(spelling)
        if not spelling or not operator:
            if _NOT_SUPPORTED_YET.fullmatch(name):
                raise AttributeError(f"{module}.{name} is not supported yet")
            hint = "" if name.startswith("__") else did_you_mean(name, names())
            raise AttributeError(f"module {module!r} has no operator or attribute {name!r}{hint}")
        function = make(spelling, operator)
        function.__name__ = function.__qualname__ = name
        function.__module__, function.__doc__ = module, documentation.text(operator)
        vars(function)["__signature__"] = signature(operator, keywords)
        return members.setdefault(name, function)

    return find, names


def _is_ours(value: Any) -> bool:
    """Whether a module's member is part of this package, not merely imported by it."""
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return bool(home.partition(".")[0] == "glassnet")


def add_methods(cls: type, function_named: Callable[[str], Function]) -> None:
    """Give `cls` those of `METHODS` that it does not define. Functions are looked up on use."""
    find = functools.cache(function_named)

    def method_for(name: str) -> Function:
        def method(*args: Any, **kwargs: Any) -> Any:
            return find(name)(*args, **kwargs)

        method.__name__, method.__qualname__ = name, f"{cls.__name__}.{name}"
        method.__doc__ = f"The function `{name}`, with this as its first input."
        return method

    for name in METHODS:
        if name not in vars(cls):
            setattr(cls, name, method_for(name))


class Arguments(Generic[T]):
    """A call's arguments, sorted into the operator's inputs and its attributes.

    Attributes:
        listed: the positional inputs of an operator that takes any number.
        named: every other input, by name. One given as None is left out.
        attributes: the rest, neither checked nor converted.
    """

    __slots__ = ("attributes", "listed", "named")

    def __init__(
        self, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any], kind: type[T]
    ) -> None:
        """`kind` is the class of inputs: NDArray or Symbol."""
        self.listed: list[T] = []
        self.named: dict[str, T] = {}
        self.attributes: dict[str, Any] = {}
        slots, order = _parameter_order(operator)
        if operator.signature.variadic:
            for index, value in enumerate(args):
                if not isinstance(value, kind):
                    raise _wrong_kind(operator, str(index), kind, value)
            self.listed, args = list(args), ()
        elif len(args) > len(order):
            raise MXNetError(f"{operator.name} takes {', '.join(order)}; got {len(args)} arguments")
        given = dict(zip(order, args), **kwargs)
        if len(given) < len(args) + len(kwargs):
            twice = next(name for name in order if name in kwargs)
            raise MXNetError(f"{operator.name} got two values for {twice}")
        for name, value in given.items():
            if isinstance(value, kind):
                if name not in slots and not operator.signature.variadic:
                    takes = f"its inputs are {', '.join(slots)}" if slots else "it takes none"
                    raise MXNetError(f"{operator.name} has no input {name!r}; {takes}")
                self.named[name] = value
            elif name not in slots:
                self.attributes[name] = value
            elif value is not None:
                raise _wrong_kind(operator, name, kind, value)


def _wrong_kind(operator: Operator, name: str, kind: type, value: object) -> MXNetError:
    got = type(value).__name__
    return MXNetError(f"{operator.name}: input {name} must be of type {kind.__name__}, not {got}")


@functools.cache
def _parameter_order(operator: Operator) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the inputs, and of all that may be passed by position, in MXNet's order."""
    signature = operator.signature
    if signature.variadic:
        return (), ()
    slots, attributes = [slot.name for slot in signature.inputs], list(signature.attributes)
    for name in (each for each in operator.ignored if each not in signature.attributes):
        places = [
            attributes.index(each) for each in _COMES_BEFORE.get(name, ()) if each in attributes
        ]
        attributes.insert(min(places, default=len(attributes)), name)
    return tuple(slots), (*slots, *attributes)


def signature(operator: Operator, keywords: Sequence[str]) -> inspect.Signature:
    """That of the operator's function, which also takes `keywords`."""
    Parameter, signature = inspect.Parameter, operator.signature
    defaults = {
        name: attribute.default
        for name, attribute in signature.attributes.items()
        if attribute.default is not Parameter.empty
    }
    order = _parameter_order(operator)[1]
    parameters = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=defaults.get(name))
        for name in order
    ]
    if signature.variadic:
        parameters.append(Parameter(signature.inputs[0].name, Parameter.VAR_POSITIONAL))
    for name in dict.fromkeys([*signature.attributes, *operator.ignored, *keywords]):
        if name not in order:
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(name)))
    return inspect.Signature(parameters)
