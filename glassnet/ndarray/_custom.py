"""What surrounds each pass of a network that has `Custom` operators."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from glassnet.graph.operators.control.ledger import Ledger, current
from glassnet.runtime.memory.storage import Array

from . import _host


@contextlib.contextmanager
def using(ledger: Ledger, names: Sequence[str], arrays: Sequence[Array]) -> Iterator[None]:
    """Make calls through `ledger`. What they write to variables reaches `arrays` at the end."""
    ledger.read = lambda name: arrays[names.index(name)].read()
    token = current.set(ledger)
    try:
        yield
    finally:
        current.reset(token)
        while ledger.undelivered:
            name, values = ledger.undelivered.popitem()
            _host.assign(arrays[names.index(name)], values)
