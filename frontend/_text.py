"""Users' text, made safe to print."""

from __future__ import annotations


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a file cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
