"""Gives arrays and symbols NumPy's operators and methods, and arrays its dispatch protocols."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet._operators import casting
from glassnet.graph.dtypes import is_real
from glassnet.ndarray import NDArray, _eager, _tape
from glassnet.numpy_dispatch_protocol import _NUMPY_ARRAY_FUNCTION_LIST, _NUMPY_ARRAY_UFUNC_LIST
from glassnet.symbol import Symbol

from . import _creation, _elementwise, _host, _products, _reductions, _selection, _shaping, linalg
from ._array import ndarray, require_row_major
from ._calling import NUMBERS, apply, written
from ._elementwise import combine
from ._symbolic import _Symbol

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(module, name)
    for module in (_creation, _elementwise, _products, _reductions, _selection, _shaping)
    for name in module.__all__
}

_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "mod": "mod",
    "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}  # fmt: skip
_OTHER_OPERATORS = {
    "neg": "negative", "pos": "copy", "abs": "absolute", "invert": "invert", "round": "around",
    "floor": "floor", "ceil": "ceil", "trunc": "trunc", "matmul": "matmul",
}  # fmt: skip
_AS_FUNCTIONS = [
    "all", "any", "argmax", "argmin", "argsort", "broadcast_to", "cumsum", "diagonal", "dot",
    "expand_dims", "flip", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round",
    "squeeze", "std", "sum", "swapaxes", "take", "tile", "trace", "var",
]  # fmt: skip
_OPERANDS = (NDArray, Symbol, np.ndarray, list, tuple, *NUMBERS)


def _forward(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        return combine(name, self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        return combine(name, other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _in_place(name: str) -> Callable[[ndarray, Any], Any]:
    def method(self: ndarray, other: Any) -> Any:
        if _tape.mode.recording:  # backward may need what is about to be overwritten
            return written(combine(name, self.copy(), other), self)
        own = self._to_write()
        if is_real(own.dtype) and not casting.active:  # which is then the result's too
            if isinstance(other, NUMBERS):
                program = _elementwise.with_number(name, False, False).forward(False, None)
                program.run((own,), (own,), (float(other),))
                return self
            if type(other) is ndarray and other._array.dtype == own.dtype:
                _eager.plain_program(f"_npi_{name}", 2).run((own, other._array), (own,))
                return self
        return written(combine(name, self, other), self)

    return method


class _Shared:
    """The methods that differ from the functions of their names."""

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """A copy in another shape, given as sizes or as a tuple."""
        return _shaping.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        """A copy with the axes in the order given, as numbers or as a tuple; or reversed."""
        return _shaping.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return _shaping.transpose(self)

    def flatten(self, order: str = "C") -> Any:
        """A copy of the elements as a vector."""
        return _shaping.ravel(self, order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """Limit each element to a range, of which one end may be None."""
        return _elementwise.clip(self, min, max, out)

    def __rmatmul__(self, other: Any) -> Any:
        return _products.matmul(other, self)


class _OfSymbols:
    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The same numbers in another dtype."""
        return apply("Cast", self, dtype=dtype)

    def copy(self, order: str = "C") -> Any:
        """The same numbers, as a node of their own."""
        require_row_major(order)
        return _creation.copy(self)

    def sort(self, axis: int | None = -1, kind: Any = None, order: Any = None) -> Any:
        """A symbol cannot change, so this gives the sorted one."""
        return _selection.sort(self, axis, kind, order)


class _OfArrays:
    def sort(self, axis: int = -1, kind: Any = None, order: Any = None) -> None:
        """Sort along `axis`, in place."""
        written(_selection.sort(self, axis, kind, order), self)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """A call of one of NumPy's functions goes to that of `mx.np`, if that can take it."""
        prefix = "linalg." * func.__module__.startswith("numpy.linalg")
        ours = _dispatched().get(prefix + func.__name__)
        if ours is None or not _accepts(ours, len(args), tuple(kwargs)):
            return _host.call(func, *args, **kwargs)
        return ours(*args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at" and isinstance(inputs[0], NDArray):  # it would change a copy
            raise TypeError(f"{ufunc.__name__}.at cannot change an mx.np.ndarray")
        ours = _dispatched().get(ufunc.__name__) if method == "__call__" else None
        if ours is None or any(isinstance(each, np.ndarray) for each in kwargs.get("out", ())):
            return _host.call(getattr(ufunc, method), *inputs, **kwargs)
        return ours(*inputs, **kwargs)


@functools.cache
def _dispatched() -> dict[str, Callable[..., Any]]:
    every = FUNCTIONS | {f"linalg.{name}": getattr(linalg, name) for name in linalg.__all__}
    names = [*_NUMPY_ARRAY_FUNCTION_LIST, *_NUMPY_ARRAY_UFUNC_LIST, "divide"]
    return {name: every[name] for name in names}


@functools.lru_cache(maxsize=1024)
def _accepts(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _own(namespace: type) -> dict[str, Any]:
    members = vars(namespace).items()
    return {name: x for name, x in members if inspect.isfunction(x) or isinstance(x, property)}


_BOTH = {
    **{f"__{key}__": _forward(name) for key, name in (_ARITHMETIC | _COMPARISONS).items()},
    **{f"__r{key}__": _reflected(name) for key, name in _ARITHMETIC.items()},
    **{f"__{key}__": FUNCTIONS[name] for key, name in _OTHER_OPERATORS.items()},
    **{name: FUNCTIONS[name] for name in _AS_FUNCTIONS},
    **_own(_Shared),
}
_IN_PLACE = {f"__i{key}__": _in_place(name) for key, name in _ARITHMETIC.items()}

for _class, _members in ((ndarray, _own(_OfArrays) | _IN_PLACE), (_Symbol, _own(_OfSymbols))):
    for _name, _member in (_BOTH | _members).items():
        setattr(_class, _name, _member)
