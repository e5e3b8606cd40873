"""The exceptions that glassnet raises, and the parts of their messages that recur."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NoReturn


class MXNetError(RuntimeError):
    """Something is wrong with a graph, a file or a call. The message names the cause."""


class ArgumentError(MXNetError, ValueError):
    """A wrong argument. It is also a ValueError, which MXNet raises in many such places."""


class KeywordError(MXNetError, TypeError):
    """An unknown keyword. It is also the TypeError that Python raises for one."""


class BoundsError(MXNetError, IndexError):
    """An index in the data is outside its axis. MXNet raises an IndexError for that."""


class UserCodeError(MXNetError):
    """What a user's operator has raised. It is of that exception's class as well."""


@contextlib.contextmanager
def running_user_code() -> Iterator[None]:
    """Programs written for MXNet catch an MXNetError, and others the exception that they raise."""
    try:
        yield
    except MXNetError:
        raise
    except Exception as error:
        original: Any = type(error)
        kind = _with_user_code_error(original)
        twin = kind.__new__(kind, *error.args)
        twin.args, twin.__dict__ = error.args, vars(error)
        raise twin from error


@functools.lru_cache(maxsize=64)
def _with_user_code_error(kind: type[Exception]) -> type[Exception]:
    bases = (UserCodeError,) if issubclass(MXNetError, kind) else (kind, UserCodeError)
    # The original tells its text best, and another process could not find this class.
    shown = {
        "__str__": lambda self: str(self.__cause__),
        "__reduce__": lambda self: self.__cause__.__reduce__(),
    }
    return type(kind.__name__, bases, shown)


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A suggestion to append to a message about an unknown `word`; empty if none is close."""
    import difflib

    close = difflib.get_close_matches(word, list(candidates), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def listing(names: Iterable[str], most: int = 8) -> str:
    """Some names for a message, however many there are."""
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest or "none"


def require_known(names: Iterable[str], known: Collection[str], kind: str = "argument") -> None:
    """Refuse the first of `names` that is not among the `known` ones."""
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known) or f"; it has {listing(known)}"
            raise ArgumentError(f"the symbol has no {kind} {name!r}{hint}")


def not_supported_yet(name: str, reason: str) -> Callable[..., NoReturn]:
    """A method of MXNet's that says why it cannot be called."""

    def method(*args: Any, **kwargs: Any) -> NoReturn:
        raise MXNetError(f"{name} is not supported yet: {reason}")

    method.__doc__ = f"Not supported yet: {reason}."
    return method


class _UnsupportedName(MXNetError, AttributeError):
    """An AttributeError too, so that `hasattr` answers no."""


def not_supported_module(module: str, reason: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a module that libraries import whether or not they use it."""

    def refuse(name: str) -> NoReturn:
        raise _UnsupportedName(f"{module}.{name} is not supported yet: {reason}")

    return refuse


class BlockError(ArgumentError, AssertionError):
    """It is also an AssertionError, which is what programs written for MXNet catch."""
