"""The functions of `mx.sym`: one for each operator, and those that are more than one operator's."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from glassnet._formats import files, symbol_json
from glassnet._operators import binary, functions
from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean
from glassnet.graph.dtypes import as_dtype, code_of
from glassnet.graph.network.shape_inference import declared_shape
from glassnet.graph.operators.registry import Operator
from glassnet.symbol import _nodes
from glassnet.symbol.symbol import Symbol, _apply, _combine, _function

__all__ = [
    "Group", "Variable", "arange", "eye", "full", "histogram", "hypot", "linspace", "load",
    "load_json", "maximum", "minimum", "ones", "pow", "power", "split_v2", "var", "zeros",
]  # fmt: skip

_STORAGE_TYPES = ("default", "row_sparse", "csr")


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A variable. In `shape`, 0 is a size that is not known yet.

    `init` is an initializer or its name. Further keywords are attributes, spelt `__like_this__`.
    """
    if not isinstance(name, str):
        raise TypeError(f"a variable's name is text, not {type(name).__name__}")
    for key in kwargs:
        if not _nodes.is_annotation(key):
            known = ("attr", "shape", "lr_mult", "wd_mult", "dtype", "init", "stype")
            hint = did_you_mean(key, known) or f"; an attribute of your own is spelt __{key}__"
            raise ArgumentError(f"{name}: a variable has no argument {key!r}{hint}")
    if stype not in (None, *_STORAGE_TYPES):
        raise ArgumentError(f"{name}: stype must be one of {_STORAGE_TYPES}, not {stype!r}")
    declared = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else code_of(as_dtype(dtype)),
        "__init__": init if isinstance(init, str | None) else init.dumps(),
        "__storage_type__": None if stype is None else _STORAGE_TYPES.index(stype),
    }
    stated = {key: value for key, value in declared.items() if value is not None}
    entry = _nodes.variable(name, {**(attr or {}), **stated, **kwargs})
    declared_shape(entry.node)  # a wrong one is reported at the line that gave it
    return Symbol([entry])


Variable = var


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol with the outputs of all of `symbols`."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise TypeError("a group is made of a list of at least one Symbol")
    kind = type(members[0]) if all(member._is_numpy for member in members) else Symbol
    return kind(head for member in members for head in member._heads)


def load(fname: files.FileName) -> Symbol:
    """The symbol in a JSON file from any version of MXNet."""
    origin = files.file_name(fname)
    if origin.lstrip().startswith("{") and '"nodes"' in origin:
        raise MXNetError("load takes a file's name; read a symbol's JSON text with load_json")
    return Symbol(symbol_json.loads(files.read_symbol_text(origin), origin))


def load_json(json_str: str | bytes) -> Symbol:
    """The symbol in the text that `Symbol.tojson` gives."""
    if not isinstance(json_str, (str, bytes)):
        raise TypeError(f"load_json takes text, not {type(json_str).__name__}")
    head, origin = json_str[: files.HEAD_BYTES], "the text given to load_json"
    files.require_symbol(head if isinstance(head, bytes) else head.encode(errors="replace"), origin)
    return Symbol(symbol_json.loads(json_str, origin, _nodes.callers_line()))


def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Zeros. A size of 0 in `shape` is inferred from the rest of the graph."""
    return _apply("_zeros", shape=shape, dtype=_or_float32(dtype), **kwargs)


def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Ones. A size of 0 in `shape` is inferred from the rest of the graph."""
    return _apply("_ones", shape=shape, dtype=_or_float32(dtype), **kwargs)


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Symbol:
    """`val` everywhere. A size of 0 in `shape` is inferred from the rest of the graph."""
    return _apply("_full", shape=shape, value=float(val), dtype=_or_float32(dtype), **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Symbol:
    """An `N` by `M` matrix (square if `M` is 0) with ones on its `k`-th diagonal."""
    return _apply("_eye", N=N, M=M, k=k, dtype=_or_float32(dtype), **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """The values from `start` up to `stop`, each `repeat` times."""
    return _apply(
        "_arange", start=start, stop=stop, step=step, repeat=repeat, infer_range=infer_range,
        name=name, dtype=_or_float32(dtype),
    )  # fmt: skip


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: Any = None,
) -> Symbol:
    """`num` evenly spaced values from `start` to `stop`."""
    dtype = _or_float32(dtype)
    return _apply(
        "_linspace", start=start, stop=stop, num=num, endpoint=endpoint, name=name, dtype=dtype
    )


def _or_float32(dtype: Any) -> str:
    return as_dtype("float32" if dtype is None else dtype).name


def split_v2(
    ary: Symbol, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
) -> Symbol:
    """Split `ary` into a number of equal parts, or at the given positions."""
    if isinstance(indices_or_sections, Iterable):
        sections, indices = 0, [0, *indices_or_sections]
    else:
        sections, indices = indices_or_sections, []
    return _apply(
        "_split_v2", ary, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections
    )


def histogram(
    a: Symbol, bins: int | Symbol = 10, range: tuple[float, float] | None = None, **kwargs: Any
) -> Symbol:
    """The counts and the edges of `bins`: their edges, or their number within `range`."""
    if isinstance(bins, Symbol):
        return _apply("_histogram", a, bins, **kwargs)
    if range is None:
        raise ArgumentError("the histogram of a symbol needs a range, or the edges of its bins")
    return _apply("_histogram", a, bin_cnt=bins, range=range, **kwargs)


def power(base: Symbol | float, exp: Symbol | float) -> Symbol | float:
    """`base` to the power `exp`. Either may be a number."""
    return _either(binary.POWER, base, exp)


pow = power


def maximum(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The larger of each pair of elements. Either argument may be a number."""
    return _either(binary.MAXIMUM, left, right)


def minimum(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The smaller of each pair of elements. Either argument may be a number."""
    return _either(binary.MINIMUM, left, right)


def hypot(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The length of each pair of elements. Either argument may be a number."""
    return _either(binary.HYPOT, left, right)


def _either(operation: binary.Binary, left: Any, right: Any) -> Symbol | float:
    if isinstance(left, numbers.Real) and isinstance(right, numbers.Real):
        number: float = operation.neither(left, right)
        return number
    return _combine(operation, left, right)


def namespace(
    members: dict[str, Any], name: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module whose globals are `members`."""

    def function(spelling: str, operator: Operator) -> functions.Function:
        return _function(spelling, operator, hint=spelling.removeprefix(f"_{name}_"))

    return functions.lazy_namespace(members, name, function, ("name", "attr"))
