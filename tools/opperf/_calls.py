"""One call of an operator function: its arrays, and an executor that differentiates it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray, symbol
from glassnet._operators import functions
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.context import Context
from glassnet.executor import Executor
from glassnet.graph.dtypes import FLOAT32, INT8, DType, is_real, widened
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Operator, Role
from glassnet.ndarray import NDArray, _eager
from glassnet.symbol.symbol import _apply

_ARITHMETIC = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "modulo": "mod",
}  # fmt: skip
_ARRAY_PARAMETERS = ("data", "lhs", "rhs", "base", "exp")
_LOWEST, _HIGHEST = 0.1, 0.9
"""Random values lie where nearly every function is defined."""


class Case:
    """`function` with the `inputs` of a benchmark, in which shapes stand for random arrays."""

    def __init__(
        self, function: Callable[..., Any], inputs: Mapping[str, Any], dtype: DType, ctx: Context
    ) -> None:
        if not isinstance(inputs, Mapping):
            raise ArgumentError(f"each item of inputs is a dict of arguments, not {inputs!r:.60}")
        self._function, self._context = function, ctx
        self._operator = operator = _operator_of(function)
        self._generator = np.random.default_rng(0)
        listed: list[Any] = []
        named: dict[str, Any] = {}
        self._attributes: dict[str, Any] = {}
        for key, value in inputs.items():
            if _is_positional(key, operator):
                listed += [value] if _is_array(value) else value
            elif _is_array(value) and _is_input(key, value, function, operator):
                named[key] = value
            else:
                self._attributes[key] = value
        roles: list[Role] = [Role.DATA] * (len(listed) + len(named))
        if operator is not None:
            texts = _eager.split_attributes(operator, self._attributes)[0]
            instance, order = _eager.instantiate(operator, texts, len(listed), tuple(named))
            roles = [dict(instance.inputs)[name] for name in order]
            if not roles and "dtype" in operator.signature.attributes and dtype != FLOAT32:
                self._attributes.setdefault("dtype", dtype)
        given = zip([*listed, *named.values()], roles)
        arrays = [self._array(value, role, dtype) for value, role in given]
        self._listed, self._named = arrays[: len(listed)], dict(zip(named, arrays[len(listed) :]))
        self.has_gradient = not any(Role.UPDATED in role for role in roles) and any(
            is_real(np.dtype(array.dtype)) for array in arrays
        )

    def forward(self) -> object:
        with self._context:
            return self._function(*self._listed, **self._named, **self._attributes)

    def differentiated(self) -> tuple[Executor, list[NDArray]]:
        """An executor of the call with all its gradients, and those of its outputs."""
        graph, arrays = self._graph()
        gradients = {name: ndarray.zeros(a.shape, a.context, a.dtype) for name, a in arrays.items()}
        executor = graph.bind(self._context, arrays, gradients, aux_states=arrays)
        return executor, list(map(ndarray.ones_like, executor.forward(is_train=True)))

    def _graph(self) -> tuple[symbol.Symbol, dict[str, NDArray]]:
        listed = {f"args{index}": array for index, array in enumerate(self._listed)}
        named = {name: symbol.var(name) for name in self._named}
        return self._symbol(list(map(symbol.var, listed)), named), listed | self._named

    def _symbol(self, listed: Sequence[Any], named: Mapping[str, Any]) -> symbol.Symbol:
        name = name_of(self._function)
        if self._operator is not None:
            return _apply(self._operator.name, *listed, **named, **self._attributes)
        if getattr(ndarray, name, None) is self._function:
            binary = f"broadcast_{_ARITHMETIC.get(name, name)}"
            if registry.find(binary) and len(named) == 2:
                order = inspect.signature(self._function).parameters
                return _apply(binary, *(named[each] for each in order))
            if hasattr(symbol, name):
                found: symbol.Symbol = getattr(symbol, name)(*listed, **named, **self._attributes)
                return found
        raise MXNetError(f"{name} is not one operator, so it is only timed with run_backward=False")

    def _array(self, value: Any, role: Role, dtype: DType) -> NDArray:
        """A new array, as some operators overwrite their inputs. Indices keep their own dtype."""
        if Role.INT8 in role:
            dtype = INT8
        elif Role.OWN_TYPE in role:
            dtype = np.dtype(getattr(value, "dtype", FLOAT32))
            dtype = dtype if isinstance(value, NDArray) or not is_real(dtype) else FLOAT32
        elif Role.WIDE in role:
            dtype = widened(dtype)
        if isinstance(value, NDArray):
            copy: NDArray = value.astype(dtype).as_in_context(self._context)
            return copy
        if not isinstance(value, np.ndarray):
            if min(value) < 0:
                raise ArgumentError(f"the shape {tuple(value)} has a negative size")
            made = ndarray.empty(tuple(value), self._context, dtype)  # refuses what is too large
            value = self._generator.uniform(_LOWEST, _HIGHEST, made.shape)
            value = value if is_real(dtype) else value * 10
        return ndarray.array(value, self._context, dtype)


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", function))


def _operator_of(function: Callable[..., Any]) -> Operator | None:
    """The operator that a function of `mx.nd` was generated from."""
    if not hasattr(function, "__signature__") or "glassnet.ndarray" not in function.__module__:
        return None
    namespace = function.__module__.rpartition(".")[2].replace("ndarray", "op")
    return registry.find(functions.spellings(namespace).get(name_of(function), ""))


def _is_array(value: object) -> bool:
    """Whether `value` is an array, or could be the shape of one."""
    if isinstance(value, (tuple, list)):
        return bool(value) and all(isinstance(size, (int, np.integer)) for size in value)
    return isinstance(value, (NDArray, np.ndarray))


def _is_positional(key: str, operator: Operator | None) -> bool:
    """Any number of inputs come as `args0`, `args1`, ..., or as one list."""
    if operator is not None and operator.signature.variadic:
        return key.startswith("args") or key == operator.signature.inputs[0].name
    return key.startswith("args")


def _is_input(key: str, value: Any, function: Callable[..., Any], op: Operator | None) -> bool:
    if not isinstance(value, (tuple, list)):
        return True
    if op is not None:
        return key not in op.signature.attributes and key not in op.ignored
    parameter = inspect.signature(function).parameters.get(key)
    return key in _ARRAY_PARAMETERS or "NDArray" in str(getattr(parameter, "annotation", ""))
