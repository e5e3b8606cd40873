"""Reads the pickles in which MXNet saves optimizer states, without running anything in them.

`pickle.Unpickler` can be told which names to refuse, but a damaged file can still make it allocate
gigabytes or crash. So `pickletools` parses the instructions, and the few that MXNet's files use are
followed here. A name stays a name, and `_call` knows what each allowed one would have returned.
"""

from __future__ import annotations

import io
import pickletools
from dataclasses import dataclass
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.ndarray.ndarray import NDArray

from . import _saved_objects

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What the standard parsers raise for a file that is not what it claims to be."""

_LITERALS = frozenset((
    "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT", "NONE",
    "STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE",
    "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8",
))  # fmt: skip
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_NUMBER_CODES = ("b1", "i1", "u1", "i4", "i8", "f2", "f4", "f8")
_HELPERS = {
    ("builtins", "bytearray"): "bytes",
    ("__builtin__", "bytearray"): "bytes",
    ("_codecs", "encode"): "bytes",
    ("builtins", "object"): "object",
    ("__builtin__", "object"): "object",
    ("copyreg", "_reconstructor"): "instance",
    ("copy_reg", "_reconstructor"): "instance",
    ("collections", "OrderedDict"): "dict",
    ("numpy", "dtype"): "dtype",
    ("numpy.core.multiarray", "scalar"): "scalar",
    ("numpy._core.multiarray", "scalar"): "scalar",
    ("mxnet.ndarray", "NDArray"): "ndarray",
    ("mxnet.ndarray.ndarray", "NDArray"): "ndarray",
    ("mxnet.ndarray.sparse", "RowSparseNDArray"): "ndarray",
}


@dataclass(frozen=True)
class _Helper:
    """Stands for one of the functions and classes in `_HELPERS`."""

    makes: str


def loads(file: bytes) -> Any:
    stream = io.BytesIO(file)
    try:
        return _follow(stream)
    except MXNetError as error:
        raise MXNetError(f"before byte {stream.tell():,}: {error}") from None
    except MALFORMED as error:
        problem = f"it is cut short or damaged ({str(error)[:200]})"
        raise MXNetError(f"before byte {stream.tell():,}: {problem}") from None


def _follow(stream: io.BytesIO) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    made: list[Any] = []
    memo: dict[Any, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        """Pop so many items, or else all since the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        if start < 0:
            raise MXNetError("it is damaged: an instruction lacks its operands")
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(stream):
        match opcode.name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case name if name in _LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE" as name:
                stack.append(name == "NEWTRUE")
            case "MARK":
                marks.append(len(stack))
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case name if name == "TUPLE" or name in _TUPLE_LENGTHS:
                stack.append(tuple(take(_TUPLE_LENGTHS.get(name))))
            case "LIST" | "EMPTY_LIST" as name:
                stack.append(take(None if name == "LIST" else 0))
            case "DICT" | "EMPTY_DICT" as name:
                stack.append(_dict_of(take(None if name == "DICT" else 0)))
            case "APPEND" | "APPENDS" as name:
                items = take(1 if name == "APPEND" else None)
                list.extend(stack[-1], items)
            case "SETITEM" | "SETITEMS" as name:
                entries = _dict_of(take(2 if name == "SETITEM" else None))
                dict.update(stack[-1], entries)
            case "GLOBAL":
                stack.append(_named(*str(argument).split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(_named(*take(2)))
            case "REDUCE" | "NEWOBJ":
                made.append(_call(*take(2)))
                stack.append(made[-1])
            case "BUILD":
                state = stack.pop()
                _fill(stack[-1], state)
            case name:
                raise MXNetError(f"it is damaged, or uses the pickle instruction {name}, which is "
                                 "not allowed")  # fmt: skip
    if not all(hasattr(each, "_array") for each in made if isinstance(each, NDArray)):
        raise MXNetError("it is damaged: an array has no contents")
    (value,) = stack
    return value


def _dict_of(items: list[Any]) -> dict[Any, Any]:
    keys, values = items[::2], items[1::2]
    if not all(isinstance(key, (int, str, np.integer)) for key in keys):
        raise MXNetError("it has a key that is neither an integer nor text")
    return dict(zip(keys, values, strict=True))


def _named(module: Any, name: Any) -> _Helper | type:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise MXNetError("it is damaged: a name is not text")
    makes = _HELPERS.get((module, name))
    return _saved_objects.find_class(module, name) if makes is None else _Helper(makes)


def _call(function: Any, arguments: Any) -> Any:
    match function, arguments:
        case (_Helper("bytes"), (bytes(content),)):
            return content
        case (_Helper("bytes"), (str(text), "latin-1" | "latin1")):
            return text.encode("latin-1")
        case (_Helper("dict"), ()):
            return {}
        case (_Helper("dtype"), (str(code), *_)) if code in _NUMBER_CODES:
            return np.dtype(code)
        case (_Helper("scalar"), (np.dtype() as dtype, bytes() | str() as content)):
            raw = content.encode("latin-1") if isinstance(content, str) else content
            return np.frombuffer(raw, dtype, 1)[0]
        case (_Helper("ndarray"), _):
            return object.__new__(NDArray)
        case (type() as klass, ()) | (_Helper("instance"), (type() as klass, _, None)):
            return _saved_objects.rebuild(klass, {})
    raise MXNetError("it is damaged, or makes a call that is not allowed")


def _fill(target: Any, state: Any) -> None:
    match target, state:
        case (NDArray(), {"handle": bytes() | bytearray()}):
            target.__setstate__(state)
        case (np.dtype(), (_, "<" | "|", *_)):
            pass
        case (_, dict()) if isinstance(target, _saved_objects.KINDS):
            vars(target).update(state)
        case _:
            raise MXNetError(
                "it is damaged, or sets an object's state in a way that is not allowed"
            )
