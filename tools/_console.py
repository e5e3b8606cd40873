"""Messages to the user's terminal."""

from __future__ import annotations

import sys


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a file cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def tell(message: str) -> None:
    """Print something that is not part of the result."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def note(message: str) -> None:
    tell(f"note: {message}")
