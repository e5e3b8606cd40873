"""The random state: a seed, and a count of the runs that drew from it."""

from __future__ import annotations

import hashlib
import itertools
import os

_state = int.from_bytes(os.urandom(8), "little"), itertools.count()


def seed(value: int) -> None:
    """Restart the sequence of keys."""
    global _state
    _state = value, itertools.count()


def next_key() -> int:
    """The int64 from which one run derives all its random numbers."""
    value, runs = _state
    return key_from(f"{value} {next(runs)}".encode())


def key_from(material: bytes) -> int:
    """An int64 that is unrelated to that of any other material."""
    digest = hashlib.blake2b(material, digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def get_state() -> tuple[int, int]:
    """The seed, and how many keys were drawn since."""
    value, runs = _state
    # A counter needs no lock, but only its text shows where it stands without advancing it.
    return value, int(repr(runs).removeprefix("count(").removesuffix(")"))


def set_state(value: int, drawn: int) -> None:
    """Go on from where `get_state` was called."""
    global _state
    _state = value, itertools.count(drawn)
