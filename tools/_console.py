"""Messages to the user's terminal."""

from __future__ import annotations

import sys

from glassnet._support.text import printable as printable


def tell(message: str) -> None:
    """Print something that is not part of the result."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def note(message: str) -> None:
    tell(f"note: {message}")
