"""Attribute values to and from the text in which symbols store them."""

from __future__ import annotations

import functools
import operator
import re
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import as_dtype

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Number: TypeAlias = int | float
"""A float, unless it is written as an integer. That keeps all the digits of an int64."""
Parser: TypeAlias = Callable[[str], Any]

# NumPy 2 prints its scalars as `np.int64(32)`, and programs pass such text on.
_NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.\w+\(([^()]*)\)")
_BETWEEN_TUPLES = re.compile(r"(?<=[)\]])\s*,")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def format_attribute(value: Any) -> str:
    """The text that a symbol stores for a Python value."""
    if type(value) in (int, float, str):
        return str(value)
    if isinstance(value, (type, np.dtype)):
        return as_dtype(value).name
    if isinstance(value, np.ndarray):
        return format_attribute(value.tolist())
    if isinstance(value, (tuple, list)):
        items = ", ".join(map(format_attribute, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return str(value)


def parser_for(annotation: Any) -> Parser:
    """The function that reads text as a value of a type. It raises `MXNetError` on other text."""
    parse, expected = _reader(annotation)

    def checked(text: str) -> Any:
        try:
            return parse((_NUMPY_SCALAR.sub(r"\1", text) if "." in text else text).strip())
        except (ValueError, KeyError):
            raise MXNetError(f"expected {expected}, got {text!r}") from None

    return checked


def expected_form(annotation: Any) -> str:
    """What values of a type look like, in words."""
    return _reader(annotation)[1]


def _integer(text: str) -> int:
    value = int(text.removesuffix("L"))  # Python 2 wrote its long integers so
    if abs(value) >= 2**63:
        raise ValueError
    return value


def _number(text: str) -> Number:
    try:
        return _integer(text)
    except ValueError:
        return float(text)


def _reader(annotation: Any) -> tuple[Parser, str]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation == Number:
        return _number, "a number"
    if origin in (typing.Union, types.UnionType):
        others = (argument for argument in arguments if argument is not type(None))
        parse, expected = _reader(functools.reduce(operator.or_, others))
        return lambda text: None if text == "None" else parse(text), f"{expected} or None"
    if origin is tuple:
        item, expected = _reader(arguments[0])
        return lambda text: tuple(map(item, _items(text))), f"a tuple, each item {expected}"
    if origin is Literal:
        return {choice: choice for choice in arguments}.__getitem__, f"one of {arguments}"
    if np.dtype in (origin, annotation):
        return as_dtype, "a dtype"
    simple: dict[type, tuple[Parser, str]] = {
        int: (_integer, "an integer"),
        float: (float, "a number"),
        bool: (lambda text: _BOOLEANS[text.lower()], "True or False"),
        str: (str, "text"),
    }
    return simple[annotation]


def _items(text: str) -> list[str]:
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1].strip()
    text = text.removesuffix(",")
    items = _BETWEEN_TUPLES.split(text) if text.startswith(("(", "[")) else text.split(",")
    return [item.strip() for item in items] if text else []
