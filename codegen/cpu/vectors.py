"""How wide a loop's vectors are, and the loops that every CPU template needs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis
from glassnet.codegen.target import ALIGNMENT, Target
from glassnet.codegen.templates.formula import Term
from glassnet.codegen.templates.positions import Position, unravel
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32, DType, is_real


class Width(NamedTuple):
    """How a loop is vectorised. A vector may be several registers wide."""

    lanes: int
    ragged: bool
    """Whether a masked remainder may be needed."""

    @staticmethod
    def fitting(extent: Dim, widest: int, native: int) -> Width:
        """The widest vector that wastes no register on a loop of this extent."""
        if not isinstance(extent, int):
            return Width(widest, widest > 1)
        lanes = widest
        while lanes > 1 and (
            extent <= lanes // 2 or (lanes > native and extent < 8 * lanes and extent % lanes)
        ):
            lanes //= 2
        return Width(lanes, extent % lanes != 0)


def choose_width(terms: Sequence[Term], axis: Axis, target: Target, registers: int) -> Width:
    """Vectorise a formula along `axis`, with vectors of up to `registers` registers."""
    extent, strides = axis
    native = target.lanes(
        max((FLOAT32, *(t.dtype for t in terms if is_real(t.dtype))), key=_itemsize)
    )
    costliest = max(functions.cycles(term.op) for term in terms)
    if any(stride not in (0, 1) for stride in strides):
        # A gather is slower than scalar loads, so only heavy arithmetic pays for it.
        return Width.fitting(extent, native if costliest > 1 else 1, native)
    if [term.op for term in terms] == ["literal"]:  # fills are rarely hot, so all share one kernel
        return Width(native * registers, True)
    return Width.fitting(extent, native * (registers if costliest < 100 else 1), native)


def _itemsize(dtype: DType) -> int:
    return dtype.itemsize


def sweep(
    b: Builder, start: Reg, stop: Reg, width: Width, body: Callable[[Reg, Reg | None], None]
) -> None:
    """Call `body(position, mask)` for whole vectors, and then for a masked remainder."""
    whole = stop - ((stop - start) & (width.lanes - 1)) if width.ragged else stop
    with b.loop(start, whole, width.lanes) as position:
        body(position, None)
    if width.ragged:
        with b.when(whole < stop):
            body(whole, b.lane_numbers(width.lanes, INT32) < b.convert(stop - whole, INT32))


@contextlib.contextmanager
def walk(
    b: Builder, extents: Sequence[Reg], begin: Reg, end: Reg
) -> Iterator[tuple[Reg, list[Reg]]]:
    """Loop over the flat positions `begin..end` and their coordinates, dividing once per row."""
    if len(extents) < 2:
        with b.loop(begin, end) as flat:
            yield flat, [flat][: len(extents)]
        return
    *outer, length = extents
    with b.loop(begin // length, (end + length - 1) // length) as row:
        start = row * length
        with b.loop(b.larger(begin - start, 0), b.smaller(end - start, length)) as last:
            yield start + last, [*unravel(row, outer), last]


def prefetch(at: Position, loop: int, ahead: int) -> None:
    """Fetch the vectors that `at` would read and write so many steps `ahead` along a loop."""
    terms, accesses, stores = at.formula
    used = [(term.array, term.dtype) for term in terms if term.op == "load"]
    for array, dtype in [*used, *((array, terms[term].dtype) for term, array in stores)]:
        assert array is not None
        buffer, _, strides = accesses[array]
        if buffer is not None and strides[loop] != 0 and strides[at.axis] == 1:
            first = at.locate(array, dtype)[0] + at.b.size(strides[loop]) * ahead
            for lane in range(0, at.lanes, ALIGNMENT // dtype.itemsize):
                at.b.prefetch(first + lane, level=2)
