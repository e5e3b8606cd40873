"""Reads settings from the environment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TypeVar

from glassnet._support.errors import MXNetError

Word = TypeVar("Word", bound=str)

_WORDS = {"false": "0", "true": "1"}


def number(name: str, default: int, highest: int) -> int:
    """The variable's value, from 0 to `highest`. An empty one counts as not set."""
    text = os.environ.get(name, "").strip()
    digits = _WORDS.get(text.lower(), text or str(default))
    if not (digits.isdecimal() and len(digits) < 10 and int(digits) <= highest):
        allowed = "neither 0 nor 1" if highest == 1 else f"not a number from 0 to {highest}"
        raise MXNetError(f"{name}={text} is {allowed}")
    return int(digits)


def choice(name: str, words: Sequence[Word]) -> Word:
    """The one of `words` that the variable holds, in any case. The first is the default."""
    text = os.environ.get(name, "").strip()
    for word in words:
        if text.lower() in (word, ""):
            return word
    raise MXNetError(f"{name}={text} is not one of {', '.join(words)}")


def is_deterministic() -> bool:
    return bool(number("MXNET_ENFORCE_DETERMINISM", 0, highest=1))
