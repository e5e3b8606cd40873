"""The universal functions, and the others that work on each element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet._operators import casting
from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.operators.numpy.elementwise import BINARY
from glassnet.ndarray import NDArray, _eager
from glassnet.ndarray._computation import Computation
from glassnet.symbol import Symbol

from ._array import ndarray
from ._calling import NUMBERS, Tensor, apply, array, is_symbolic, tensors, written

_UNARY = (
    "absolute negative sign square sqrt cbrt reciprocal exp expm1 log log2 log10 log1p "
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh degrees radians "
    "floor ceil trunc fix rint bitwise_not logical_not isnan isinf isposinf isneginf isfinite"
)
_SYNONYMS = {
    "abs": "absolute", "fabs": "absolute", "invert": "bitwise_not", "rad2deg": "degrees",
    "deg2rad": "radians", "divide": "true_divide", "remainder": "mod",
}  # fmt: skip
_DEFAULTS = {"where": True, "subok": True, "dtype": None, "casting": "same_kind", "order": "K"}
_LARGEST_EXACT = 2**53
"""A number reaches an operator as a float64."""


def require_defaults(function: str, options: dict[str, Any]) -> None:
    """NumPy's further options of a universal function are accepted if they change nothing."""
    for key, value in options.items():
        if key not in _DEFAULTS:
            raise TypeError(f"{function} has no argument {key!r}")
        if value is not _DEFAULTS[key] and not (isinstance(value, str) and value == _DEFAULTS[key]):
            if key == "dtype":
                np.dtype(value)
            elif key == "casting" and value not in ("no", "equiv", "safe", "unsafe"):
                raise TypeError(f"{value!r} is no rule for casting")
            raise NotImplementedError(f"{function} does not support {key}={value!r}")


def _unary(name: str) -> Callable[..., Any]:
    operator = f"_npi_{name}"

    def function(x: Any, out: Any = None, **kwargs: Any) -> Any:
        require_defaults(name, kwargs)
        if type(x) is ndarray and out is None and not casting.active:
            return _eager.plain_computation(operator, 1).run((x,), (), x)[0]
        return getattr(np, name)(x) if isinstance(x, NUMBERS) else apply(operator, x, out=out)

    return function


@functools.cache
def scalar_operator(name: str, is_reflected: bool) -> str:
    """The operator for an array and a number, which is the first operand if `is_reflected`."""
    return f"_npi_{BINARY[name].mirror or f'r{name}' if is_reflected else name}_scalar"


@functools.cache
def with_number(name: str, is_reflected: bool, is_int: bool) -> Computation:
    return _eager.computation(scalar_operator(name, is_reflected), 1, is_int=is_int)[0]


def combine(name: str, x1: Any, x2: Any) -> Any:
    """A function of two operands, each of which is an array, a symbol or a number."""
    if type(x1) is ndarray is type(x2) and not casting.active:
        return _eager.plain_computation(f"_npi_{name}", 2).run((x1, x2), (), x1)[0]
    is_reflected = isinstance(x1, NUMBERS)
    data, number = (x2, x1) if is_reflected else (x1, x2)
    if not isinstance(number, NUMBERS):
        return apply(f"_npi_{name}", x1, x2)
    if isinstance(data, NUMBERS):
        return getattr(np, name)(x1, x2)
    is_int = not isinstance(number, (float, np.floating))
    if name == "power" and is_int and number == 2 and not is_reflected:
        return apply("_npi_square", data)
    data = data if type(data) is ndarray else tensors(data)[0]
    if isinstance(number, (bool, np.bool_)):  # as a number, it would make integers of truth values
        truth = apply("_npi_full_like", data, fill_value=int(number), dtype=BOOL)
        return combine(name, truth, data) if is_reflected else combine(name, data, truth)
    if isinstance(data, Symbol):
        operator = scalar_operator(name, is_reflected)
        return apply(operator, data, scalar=int(number) if is_int else number, is_int=is_int)
    if is_int and _LARGEST_EXACT < abs(int(number)) < 2**63:
        exact = array(number, INT64, data.context)
        return combine(name, exact, data) if is_reflected else combine(name, data, exact)
    return with_number(name, is_reflected, is_int).run((data,), (float(number),), data)[0]


def _binary(name: str) -> Callable[..., Any]:
    def function(x1: Any, x2: Any, out: Any = None, **kwargs: Any) -> Any:
        require_defaults(name, kwargs)
        return written(combine(name, x1, x2), out)

    return function


def _named(function: Callable[..., Any], name: str, operands: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}` of {operands}."
    return function


UNIVERSAL = {
    **{name: _named(_unary(name), name, "each element") for name in _UNARY.split()},
    **{name: _named(_binary(name), name, "arrays or numbers, broadcast") for name in BINARY},
}
UNIVERSAL |= {synonym: UNIVERSAL[name] for synonym, name in _SYNONYMS.items()}


def around(x: Any, decimals: int = 0, out: Any = None) -> Any:
    """Round to `decimals` places. Halves go to the even neighbour."""
    if isinstance(x, NUMBERS):
        return np.around(x, decimals)
    return apply("_npi_around", x, decimals=decimals, out=out)


def clip(a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
    """Limit each element to a range, of which one end may be None."""
    if a_min is None and a_max is None:
        raise ValueError("clip needs a_min or a_max")
    low, high = -np.inf if a_min is None else a_min, np.inf if a_max is None else a_max
    if isinstance(low, NUMBERS) and isinstance(high, NUMBERS) and not isinstance(a, NUMBERS):
        return apply("clip", a, a_min=min(low, high), a_max=high, out=out)
    a = a if a_min is None else combine("maximum", a, a_min)
    return written(a if a_max is None else combine("minimum", a, a_max), out)


def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replace NaN and the infinities; these by default with the dtype's last finite numbers."""
    numbers = {"nan": nan, "posinf": posinf, "neginf": neginf}
    if isinstance(x, NUMBERS):
        return np.nan_to_num(x, **numbers)
    out = x if isinstance(x, NDArray) and not copy else None
    return apply("_npi_nan_to_num", x, **numbers, out=out)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` is not zero, else `y`. With neither, it is `nonzero(condition)`."""
    if (x is None) != (y is None):
        raise ValueError("where takes both of x and y, or neither")
    if x is None:
        return tensors(condition)[0].nonzero()
    if isinstance(condition, NUMBERS) and is_symbolic(x, y):
        return x if condition else y
    match isinstance(x, NUMBERS), isinstance(y, NUMBERS):
        case True, True:
            return apply("_npi_where_scalar2", condition, x=float(x), y=float(y))
        case True, False:
            return apply("_npi_where_lscalar", condition, _holding(y, x), scalar=float(x))
        case False, True:
            return apply("_npi_where_rscalar", condition, _holding(x, y), scalar=float(y))
    return apply("_npi_where", condition, *tensors(x, y))


def _holding(data: Any, number: Any) -> Tensor:
    """`data`, in a dtype that does not cut the fraction off `number`."""
    (data,) = tensors(data)
    is_cut = isinstance(data, NDArray) and data._array.dtype.kind in "biu" and number % 1
    return data.astype(np.float32) if is_cut else data


def polyval(p: Any, x: Any) -> Tensor:
    """The polynomial with the coefficients `p`, the highest first, at each element of `x`."""
    return apply("_npi_polyval", p, x)


round = round_ = around
globals().update(UNIVERSAL)
__all__ = [*UNIVERSAL, "around", "clip", "nan_to_num", "polyval", "round", "round_", "where"]
