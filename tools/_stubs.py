"""Writes type stubs for the modules whose operator functions are only made on first use.

Building a wheel runs this on the package's folder. A stub is its module's own source without the
function bodies, and with a definition for each operator in the place of `__getattr__`. The modules
are parsed, not imported, so that a build needs NumPy alone.
"""

from __future__ import annotations

import ast
import inspect
import sys
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from glassnet._formats.symbol_json import RESERVED_KEYS
from glassnet._operators import documentation, functions
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Operator

_KINDS = {"ndarray": "NDArray", "symbol": "Symbol"}
_KEYWORDS = {
    "NDArray": {"out": "_Any", "name": "str | None", "ctx": "_Any"},
    "Symbol": {"name": "str | None", "attr": "_Any", **dict.fromkeys(RESERVED_KEYS, "_Any")},
}
"""What a function takes beside its operator's inputs and attributes."""

# Operators are called `sum`, `slice` and the like, but none has the name of a type used here.
_PRELUDE = """\
from collections.abc import Sequence as _Sequence
from typing import Any as _Any, Literal as _Literal
from glassnet.{package}.{package} import {kind} as _{kind}
"""


def write_all(root: Path) -> None:
    for package in _KINDS:
        for path in sorted((root / package).glob("*.py")):
            if stub := _stub(path):
                path.with_suffix(".pyi").write_text(stub, "utf-8")


def _stub(path: Path) -> str | None:
    package, module = path.parent.name, _parsed(path)
    lazy = next(filter(_makes_operators, module.body), None)
    if lazy is None:
        return None
    namespace = next(each.value for each in ast.walk(lazy) if isinstance(each, ast.Constant))
    kept = [_declaration(each) for each in module.body if each is not lazy and _declares(each)]
    own = {name for statement in kept for name in _names(statement, path.parent)}
    operators = (
        _definition(name, operator, _KINDS[package])
        for name, spelling in sorted(functions.spellings(str(namespace)).items())
        if name not in own and (operator := registry.find(spelling))
    )
    heading = repr(ast.get_docstring(module))
    prelude = _PRELUDE.format(package=package, kind=_KINDS[package])
    return "\n".join([heading, prelude, *map(ast.unparse, kept), *operators])


def _parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_text("utf-8"))


def _makes_operators(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and "__getattr__" in ast.unparse(statement.targets[0])


def _declares(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return not (is_future or isinstance(statement, ast.Expr))


def _declaration(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, ast.FunctionDef):
        docstring = statement.body[:1] if ast.get_docstring(statement) else []
        statement.body = docstring or [ast.Expr(ast.Constant(...))]
    elif isinstance(statement, ast.ImportFrom) and _is_from_own_package(statement):
        for alias in statement.names:  # a stub exports only what it imports as `x as x`
            alias.asname = alias.asname or (None if alias.name == "*" else alias.name)
    return statement


def _is_from_own_package(statement: ast.ImportFrom) -> bool:
    return bool(statement.level) or statement.module in [f"glassnet.{each}" for each in _KINDS]


def _names(statement: ast.stmt, folder: Path) -> Iterator[str]:
    """The names that a statement defines, each of which hides an operator."""
    if isinstance(statement, ast.FunctionDef):
        yield statement.name
    elif isinstance(statement, ast.Assign):
        yield from map(ast.unparse, statement.targets)
    elif isinstance(statement, ast.ImportFrom) and statement.names[0].name != "*":
        yield from (alias.asname or alias.name for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom):
        source = _parsed(folder / f"{(statement.module or '').rpartition('.')[2]}.py")
        for each in source.body:
            if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == "__all__":
                yield from ast.literal_eval(each.value)


def _definition(name: str, operator: Operator, kind: str) -> str:
    keywords, facts = _KEYWORDS[kind], operator.signature
    hints = dict.fromkeys(operator.ignored, "_Any") | keywords
    hints |= {slot.name: f"_{kind}" + " | None" * (not facts.variadic) for slot in facts.inputs}
    hints |= {key: f"{_accepted(each.annotation)} | str" for key, each in facts.attributes.items()}

    parameters = []
    for each in functions.signature(operator, list(keywords)).parameters.values():
        if each.kind is each.VAR_POSITIONAL:
            parameters.append(f"*{each.name}: {hints[each.name]}")
            continue
        if each.kind is each.KEYWORD_ONLY and not any(p.startswith("*") for p in parameters):
            parameters.append("*")
        parameters.append(f"{each.name}: {hints[each.name]} = {_default(each)}")
    if facts.variadic or operator.definer:  # its inputs may be given by name
        parameters.append("**kwargs: _Any")

    has_one_output = not (callable(operator.outputs) or operator.definer or operator.outputs[1:])
    result = f"_{kind}" if has_one_output or kind == "Symbol" else "_Any"
    docstring = documentation.text(operator)
    return f"def {name}({', '.join(parameters)}) -> {result}:\n    {docstring!r}"


def _accepted(annotation: Any) -> str:
    """The type of what may be given for an attribute, other than text."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_accepted, arguments))
    if origin is tuple:
        item = _accepted(arguments[0])
        return f"_Sequence[{item}] | {item}"
    if origin is Literal:
        return f"_Literal{list(arguments)}"
    simple = {int: "int", float: "float", bool: "bool | int", str: "str", type(None): "None"}
    return simple.get(annotation, "_Any")


def _default(parameter: inspect.Parameter) -> str:
    is_plain = isinstance(parameter.default, (int, float, str, tuple))
    return repr(parameter.default) if is_plain and "inf" not in str(parameter.default) else "..."


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
