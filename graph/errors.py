"""The one exception that glassnet raises for bad graphs, files and arguments."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class MXNetError(RuntimeError):
    """Something is wrong with a graph, a file or a call. The message names the cause."""


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A suggestion to append to a message about an unknown `word`; empty if none is close."""
    close = difflib.get_close_matches(word, list(candidates), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
