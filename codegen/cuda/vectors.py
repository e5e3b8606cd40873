"""Decides, as a kernel runs, whether a formula's arrays can be read and written as vectors."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from glassnet.codegen.cuda.blocks import WIDEST, BlockBuilder
from glassnet.codegen.loops import Reg
from glassnet.codegen.steps import Argument, Size
from glassnet.codegen.templates.formula import Formula
from glassnet.codegen.templates.windows import Sliding
from glassnet.graph.dtypes import BOOL, DType


def are_multiples(b: BlockBuilder, sizes: Iterable[Size], lanes: int) -> Reg:
    """Of `lanes`, which is a power of two."""
    return (functools.reduce(Reg.__or__, map(b.size, sizes), b.constant(0)) & (lanes - 1)).equals(0)


def is_aligned(b: BlockBuilder, buffer: Argument, dtype: DType, lanes: int) -> Reg:
    """A user's array may be a view that starts at any element."""
    return are_multiples(b, [buffer], min(lanes * dtype.itemsize, WIDEST))


def suits_vectors(b: BlockBuilder, formula: Formula, lanes: int) -> Reg:
    """Whether each vector is aligned that starts at a multiple of `lanes` in the innermost loop."""
    uses = {array: (formula.terms[term].dtype, list[Size]()) for term, array in formula.stores}
    for term in formula.terms:
        if isinstance(window := term.detail, Sliding):
            uses[window.data] = term.dtype, [slide.data_stride for slide in window.slides]
            if window.weight is not None:
                uses[window.weight] = term.dtype, [slide.weight_stride for slide in window.slides]
        elif term.array is not None:
            uses[term.array] = term.dtype, [stride for _, stride in term.detail or ()]
    suits, steps = b.constant(True, BOOL), []
    for array, (dtype, jumps) in uses.items():
        buffer, offset, (*strides, innermost) = formula.accesses[array]
        if buffer is not None and innermost == 1:
            suits &= is_aligned(b, buffer, dtype, lanes)
            steps += [offset, *strides, *jumps]
    return suits & are_multiples(b, steps, lanes)
