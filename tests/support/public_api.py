"""Describes the public API, and finds where it has broken an earlier description.

`python tests/public_api.py` writes the current one to `public_api.txt`. In that file a module or a
class is followed by its members, and a command by its flags. Names with one signature share a line,
`names = module` are those of another module, and `class: other` also has the members of `other`.
"""

import argparse
import collections
import contextlib
import importlib
import inspect
import pkgutil
import textwrap
from pathlib import Path

import glassnet
from glassnet._operators import functions
from glassnet.tools import cli

SNAPSHOT = Path(__file__).with_suffix(".txt")
INTERNAL = ("glassnet.graph", "glassnet.codegen", "glassnet.runtime", "glassnet.tools")
EXPOSED = ("glassnet.runtime", "glassnet.tools.opperf")
"""Public modules among those. An editable install does not list them in the package's folder."""
Parameter = inspect.Parameter


def resolve(path):
    """A module or a class. The package of a module may have a function of the same name."""
    with contextlib.suppress(ImportError):
        return importlib.import_module(path)
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def signature_of(value):
    """As Python text, without annotations, and with `...` for a default that is no literal."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = [p.replace(annotation=p.empty, default=_literal(p.default)) for p in parameters]
    return str(inspect.Signature(plain)).replace("Ellipsis", "...")


def _literal(value):
    if type(value) in (tuple, list):
        return value if all(_literal(each) is each for each in value) else ...
    is_finite = type(value) is float and abs(value) < float("inf")
    is_plain = type(value) in (bool, int, str, type(None)) or value is Parameter.empty
    return value if is_finite or is_plain else ...


def _parsed(signature):
    exec(f"def function{signature}: pass", made := {})
    return inspect.signature(made["function"]).parameters


def incompatibility(old, new):
    """How a call that suits the signature `old` could fail, or change its meaning, under `new`."""
    if old in ("", new):
        return None
    if not new:
        return "can no longer be called"
    before, now = _parsed(old), _parsed(new)
    order = [n for n, p in now.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    matched = set()
    for position, (name, was) in enumerate(before.items()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if not any(each.kind is was.kind for each in now.values()):
                return f"has lost {was}"
            continue
        if was.kind is was.POSITIONAL_ONLY and position < len(order):
            name = order[position]
        if name not in now or (now[name].kind is was.POSITIONAL_ONLY is not was.kind):
            return f"has lost {name}"
        if was.kind is not was.KEYWORD_ONLY and order[position : position + 1] != [name]:
            return f"has moved {name}"
        if was.default is not was.empty and was.default != now[name].default:
            return f"has changed the default of {name}"
        matched.add(name)
    for name, each in now.items():
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if name not in matched and each.default is each.empty and not is_variadic:
            return f"now needs {name}"
    return None


# Describing


def _modules(package=glassnet):
    yield package
    if package is glassnet:
        yield from map(importlib.import_module, EXPOSED)
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if "._" not in found.name and not found.name.startswith(INTERNAL):
            yield from _modules(importlib.import_module(found.name))


def _is_ours(value):
    home = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", None)
    return isinstance(home, str) and home.partition(".")[0] == "glassnet"


def _module_members(module):
    """Those in `__all__`. Without one, what it defines, and what a package gathers."""
    names = getattr(module, "__all__", None)
    is_package = hasattr(module, "__path__")
    is_listed = names is not None and ("__all__" in vars(module) or is_package)
    for name in sorted(dir(module) if names is None else names):
        value = getattr(module, name)
        home = getattr(value, "__module__", "") if _is_ours(value) else ""
        is_own = home == module.__name__ or (home and (is_package or "._" in home))
        if not name.startswith("_") and (is_listed or is_own):
            yield name, value


def _class_members(cls, inherited):
    """Special methods count too, unless every class has them."""
    names = {n for base in cls.__mro__ if _is_ours(base) for n in vars(base)}
    for name in sorted(names):
        value = getattr(cls, name, None)
        is_special = name[:2] == "__" and _is_ours(value) and not hasattr(object, name)
        is_same = hasattr(inherited, name) and _form(getattr(inherited, name)) == _form(value)
        if (name[0] != "_" or is_special) and not is_same and _is_supported(value):
            yield name, value


def _is_supported(value):
    return not (callable(value) and str(value.__doc__).startswith("Not supported yet"))


def _form(value):
    if hasattr(value, "__signature__") and value.__module__.startswith("glassnet.symbol"):
        return ""  # an operator has the same one in `ndarray`
    is_function = inspect.isroutine(value) or inspect.isclass(value)
    return signature_of(value) if is_function and _is_ours(value) else ""


def _lines(members):
    groups = collections.defaultdict(list)
    for name, form in members:
        groups[form].append(name)
    for form, names in groups.items():
        yield from (f"  {part}{form}" for part in textwrap.wrap(" ".join(names), 98))


def _commands():
    (commands,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"$ glassnet {name}": sorted(parser._option_string_actions)
        for name, parser in commands.choices.items()
    }


def describe():
    lines, homes, operators = [], {}, functions.spellings("op")
    for module in _modules():
        members, classes, aliases = [], [], collections.defaultdict(list)
        for name, value in _module_members(module):
            home, own = homes.setdefault(id(value), (module.__name__, name))
            if module.__name__.endswith(".op") and name in operators:
                aliases[module.__package__].append(name)
            elif home != module.__name__ and own == name and _form(value):
                aliases[home].append(name)
            elif _is_supported(value):
                members.append((name, _form(value)))
                is_home = (home, own) == (module.__name__, name)
                if is_home and inspect.isclass(value) and _is_ours(value):
                    classes.append((name, value))
        members += [(name, f" = {home}") for home, names in aliases.items() for name in names]
        lines += [module.__name__, *_lines(members)]
        for name, cls in classes:
            base = next((each for each in cls.__mro__[1:] if id(each) in homes), None)
            parent = f": {'.'.join(homes[id(base)])}" if base else ""
            lines.append(f"{module.__name__}.{name}{parent}")
            lines += _lines((key, _form(value)) for key, value in _class_members(cls, base))
    for command, flags in _commands().items():
        lines += [command, *_lines((flag, "") for flag in flags)]
    return "\n".join(lines) + "\n"


# Checking


def breaks(snapshot):
    """A line for each thing that `snapshot` describes and that no longer holds."""
    members, parents = collections.defaultdict(dict), {}
    for line in snapshot.splitlines():
        if not line.startswith(" "):
            owner, _, parent = line.partition(": ")
            parents[owner] = parent
            continue
        names, mark, rest = line.partition("(" if "(" in line else " = ")
        members[owner] |= dict.fromkeys(names.split(), mark + rest)

    def promised(owner):
        return (promised(parents[owner]) if parents[owner] else {}) | members[owner]

    flags = _commands()
    for owner in parents:
        if owner.startswith("$"):
            lost = members[owner].keys() - flags.get(owner, ())
            yield from (f"{owner} has lost {flag}" for flag in sorted(lost))
            continue
        for name, form in promised(owner).items():
            try:
                value = getattr(resolve(owner), name)
            except (AttributeError, ImportError):
                yield f"{owner}.{name} is gone"
                continue
            if form.startswith(" = "):
                form = "" if owner.endswith(".op") else members[form[3:]].get(name, "")
            if complaint := incompatibility(form, signature_of(value) if form else ""):
                yield f"{owner}.{name} {complaint}"


if __name__ == "__main__":
    SNAPSHOT.write_text(describe(), "utf-8")
