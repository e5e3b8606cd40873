"""Users' text: made from a file's bytes, and made safe to print."""

from __future__ import annotations

import codecs
import json


def decode(content: bytes) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return content.decode(json.detect_encoding(content), errors="glassnet.latin-1")


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    """MXNet passes on whatever bytes a name or a heading has, so none is refused or dropped."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("glassnet.latin-1", _as_latin_1)


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a file cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
