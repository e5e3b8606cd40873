"""Users' text: made from a file's bytes, and made safe to print."""

from __future__ import annotations

import math

_ENCODINGS = ["utf_32", "utf_16", "utf_8", "latin_1"]
"""By preference. The first two need a byte-order mark, and the last takes any bytes."""


def decode(content: bytes) -> str:
    import charset_normalizer

    # Its own ranking, by how plausible a text looks, takes a short "°C" in UTF-8 for Latin-1.
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return str(min(readings, key=lambda each: _ENCODINGS.index(each.encoding)))


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a file cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
