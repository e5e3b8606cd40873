"""The two forms of a sequence: one symbol with a time axis, or a list with a symbol per step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError
from glassnet.symbol import Symbol

Steps: TypeAlias = "Symbol | Sequence[Symbol]"


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ArgumentError(f"the layout {layout!r} has no time axis T; use 'NTC' or 'TNC'")
    return layout.index("T")


def check(length: int | None, steps: Steps) -> None:
    if isinstance(steps, Symbol):
        if len(steps) != 1:
            raise ArgumentError("unroll takes no grouped symbol; list(symbol) gives its steps")
    elif not isinstance(steps, Sequence):
        raise ArgumentError(f"unroll takes a symbol or a list of them, not {type(steps).__name__}")
    elif length not in (None, len(steps)):
        raise ArgumentError(f"cannot unroll {length} steps over {len(steps)} inputs")


def separated(length: int, steps: Steps, layout: str) -> list[Symbol]:
    check(length, steps)
    if not isinstance(steps, Symbol):
        return list(steps)
    return list(sym.split(steps, axis=time_axis(layout), num_outputs=length, squeeze_axis=1))


def merged(length: int, steps: Steps, layout: str) -> Symbol:
    check(length, steps)
    if isinstance(steps, Symbol):
        return steps
    axis = time_axis(layout)
    joined: Symbol = sym.Concat(*[sym.expand_dims(step, axis=axis) for step in steps], dim=axis)
    return joined


def converted(length: int, steps: Steps, layout: str, merge: bool | None) -> Steps:
    """The form that `merge` asks for. None asks for whichever the sequence has."""
    if merge is None:
        check(length, steps)
        return steps
    return merged(length, steps, layout) if merge else separated(length, steps, layout)
