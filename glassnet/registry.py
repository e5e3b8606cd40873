"""`mx.registry`: finds the subclasses of a class by name, as initializers and metrics are found."""

from __future__ import annotations

import inspect
import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from glassnet._support.errors import ArgumentError, KeywordError, did_you_mean, listing

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

_Base = TypeVar("_Base")
_Class = TypeVar("_Class", bound="type[Any]")

_classes: defaultdict[type, dict[str, Any]] = defaultdict(dict)


class _Registry(Generic[_Base]):
    """The named subclasses of `base`. Messages, and dicts that describe one, call it `nickname`."""

    def __init__(self, base: type[_Base], nickname: str) -> None:
        self._base, self._nickname = base, nickname
        self.classes: dict[str, type[_Base]] = _classes[base]

    def register(self, klass: _Class, name: str | None = None) -> _Class:
        """Let `create` find a class by `name`, or else by its own, in any letter case."""
        if self._base not in getattr(klass, "__mro__", ()):
            wanted = self._base.__name__
            raise TypeError(f"only a subclass of {wanted} can be registered, not {klass!r}")
        name = (name or klass.__name__).lower()
        if self.classes.get(name, klass) is not klass:
            warnings.warn(f"the {self._nickname} {name!r} is being replaced", stacklevel=2)
        self.classes[name] = klass
        return klass

    def alias(self, *aliases: str) -> Callable[[_Class], _Class]:
        """A decorator that registers a class under each of `aliases`."""

        def decorate(klass: _Class) -> _Class:
            for name in aliases:
                self.register(klass, name)
            return klass

        return decorate

    def find(self, name: str) -> type[_Base]:
        key = str(name).lower()
        if key not in self.classes:
            hint = did_you_mean(key, self.classes) or f"; there are {listing(self.classes, 30)}"
            raise ArgumentError(f"no {self._nickname} is registered as {name!r}{hint}")
        return self.classes[key]

    def create(self, /, *args: Any, **kwargs: Any) -> _Base:
        """An instance, from itself, from its name and arguments, or from a description.

        That is `[name, keywords]` or a dict of keywords with the name among them, maybe as JSON.
        """
        nickname = self._nickname
        given, *rest = args or [kwargs.pop(nickname, None)]
        if isinstance(given, self._base):
            if rest or kwargs:
                raise ArgumentError(
                    f"this {nickname} already exists: it takes no further arguments"
                )
            return given
        if isinstance(given, str) and given.lstrip()[:1] in ("[", "{"):
            try:
                given = json.loads(given)
            except ValueError as error:
                raise ArgumentError(f"the {nickname} {given!r} is not JSON: {error}") from None
        match given:
            case str(name):
                pass
            case [str(name), dict(options)]:
                kwargs.update(options)
            case dict() if nickname in given:
                kwargs.update(given)
                name = kwargs.pop(nickname)
            case _:
                raise ArgumentError(f"{given!r} does not describe any {nickname}")
        return self.instantiate(name, *rest, **kwargs)

    def instantiate(self, name: str, /, *args: Any, **kwargs: Any) -> _Base:
        klass = self.find(name)
        try:
            return klass(*args, **kwargs)
        except TypeError as error:
            # Checking first would refuse keywords that a constructor takes out of its `**kwargs`.
            known = _keywords(klass)
            for key in kwargs:
                if key not in known and f"keyword argument {key!r}" in str(error):
                    hint = did_you_mean(key, known) or f"; it has {listing(known, 30)}"
                    what = f"the {self._nickname} {name!r}"
                    raise KeywordError(f"{what} has no argument {key!r}{hint}") from None
            raise


def _keywords(klass: type[Any]) -> list[str]:
    """The names that a constructor takes, and those to which it may hand on its `**kwargs`."""
    names: dict[str, None] = {}
    for base in klass.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            signature = inspect.getfullargspec(constructor)
            names |= dict.fromkeys([*signature.args[1:], *signature.kwonlyargs])
            if signature.varkw is None:
                break
    return list(names)


def get_registry(base_class: type[_Base]) -> dict[str, type[_Base]]:
    """A copy of the table of registered subclasses."""
    return dict(_classes[base_class])


def get_register_func(base_class: type[Any], nickname: str) -> Callable[..., Any]:
    """The function `register(klass, name=None)` for subclasses of `base_class`."""
    return _Registry(base_class, nickname).register


def get_alias_func(base_class: type[Any], nickname: str) -> Callable[..., Any]:
    """The decorator `alias(*names)` for subclasses of `base_class`."""
    return _Registry(base_class, nickname).alias


def get_create_func(base_class: type[_Base], nickname: str) -> Callable[..., _Base]:
    """The function `create(name, ...)` for subclasses of `base_class`."""
    return _Registry(base_class, nickname).create
