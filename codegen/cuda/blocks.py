"""What the loop IR gains on a GPU: a place in the grid, and ways for threads to work together."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator

from glassnet.codegen.loops import INDEX, Kind, Operand, Reg
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, ArgumentReader, Size
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.formula import Formula
from glassnet.codegen.templates.windows import Sliding
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, DType

WARP = 32
LANES = 4
"""The elements that a thread computes at once, where they are adjacent."""
WIDEST = 16
"""The bytes that one instruction moves."""

_UNREMARKABLE = frozenset({"literal", "load", "scalar", "anchor"})


def blocks_for(threads: Dim) -> Dim:
    return dims.ceil_div(threads, THREADS)


def operations(formula: Formula) -> list[str]:
    """The first few kinds of things that a formula does."""
    names = (term.detail if term.op == "reduce" else term.op for term in formula.terms)
    return [name for name in dict.fromkeys(names) if name not in _UNREMARKABLE][:4]


class GridKernel(Kernel):
    @property
    def words(self) -> Iterable[object]:
        """What it does."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What profilers show. The key tells apart kernels that do the same in other layouts."""
        return re.sub(r"\W", "_", "_".join(map(str, [*self.words, self.key[:8]])))

    def build(self, target: Target) -> BlockBuilder:
        raise NotImplementedError


class BlockBuilder(ArgumentReader):
    """Builds what one thread does. The launch's arguments are the kernel's parameters.

    The address of a vector must be a multiple of its size, or of `WIDEST`.
    """

    def __init__(self, resident: int | None = None) -> None:
        """The assembler uses as many registers as let `resident` blocks share a multiprocessor."""
        super().__init__(parameters=0)
        self.resident = resident
        self.unrolling: dict[Reg, int] = {}
        self.thread, self.block = self.pure("thread", INDEX), self.pure("block", INDEX)
        self.number = self.block * THREADS + self.thread

    def size(self, size: Size) -> Reg:
        if isinstance(size, int):
            return self.constant(size)
        return self.pure("argument", INDEX, detail=size.position)

    @contextlib.contextmanager
    def unrolled(self, times: int, start: Operand, stop: Operand, step: Operand) -> Iterator[Reg]:
        with self.loop(start, stop, step) as index:
            self.unrolling[index] = times
            yield index

    def intrinsic(self, function: str, *operands: Reg, kind: Kind | None = None) -> Reg:
        """Call a function of CUDA's or of the prelude's. Vectors come and go as packs."""
        return self.effect(
            "intrinsic" if kind else "procedure", kind or INDEX, *operands, detail=function
        )

    # Memory

    def shared(self, dtype: DType, count: int) -> Reg:
        """Room for `count` elements that the block's threads share."""
        return self.effect("shared", Kind(dtype, pointer=True), detail=count, block=self.body)

    def launch_memory(self, dtype: DType, skipped: Operand = 0) -> Reg:
        """The launch's shared memory, of which there can be much more, after so many bytes."""
        return self.pure("launch_memory", Kind(dtype, pointer=True), self.lift(skipped))

    def fold_atomically(self, fold: str, pointer: Reg, value: Reg) -> None:
        self.intrinsic({"add": "atomicAdd", "maximum": "atomic_maximum"}[fold], pointer, value)

    def start_copy(self, destination: Reg, source: Reg, lanes: int, exists: Reg) -> None:
        """From global to shared memory. What does not exist is not read, and comes as zeros."""
        self.intrinsic(f"start_copy<{lanes}>", destination, source, exists)

    def end_batch_of_copies(self) -> None:
        self.intrinsic("end_batch")

    def await_copies(self, but: int = 0) -> None:
        """Wait for this thread's batches, but for so many of the latest."""
        self.intrinsic(f"await_batches<{but}>")

    # Working together

    def barrier(self) -> None:
        """Wait for the whole block, which must all get here."""
        self.intrinsic("__syncthreads")

    def exchange(self, value: Reg, distance: int) -> Reg:
        """The `value` of the thread whose number differs in that bit. The whole warp must ask."""
        return self.effect("exchange", value.kind, value, detail=distance)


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
