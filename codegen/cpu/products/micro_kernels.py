"""What a register tile does at each step: multiply a few neighbouring factors, and add them up.

Every instruction here has a plain definition, which runs anywhere.
"""

from __future__ import annotations

from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Kind, Reg
from glassnet.codegen.plan import Kernel
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import FLOAT32, INT8, INT16, INT32, INT64, UINT32, DType, named


class MicroKernel(NamedTuple):
    """Adds `depth` products to each lane of a vector of sums. The dtypes go by name."""

    left: str
    right: str
    sums: str
    depth: int = 1
    feature: str = ""
    """What a target must have, in LLVM's spelling."""
    instruction: str = ""
    carrier: str = "int32"
    """The dtype of the vectors in which LLVM wants the factors."""
    accumulates: bool = True
    """If not, the right factors are widened to the left dtype first, and an addition follows."""
    rounding: str = ""
    """An instruction that makes two vectors of float32, the high one first, into factors."""

    def step(self, b: Builder, target: Target, total: Reg, left: Reg, right: Reg) -> Reg:
        """`left` has `depth` lanes, and `right` has as many for each lane of `total`."""
        if self.feature not in target.features:
            return self.defined(b, total, left, right)
        words = b.splat(b.reinterpret(left, INT32), total.lanes)
        right = right if self.accumulates else b.convert(right, left.dtype)
        factors = [b.reinterpret(each, named(self.carrier)) for each in (words, right)]
        if self.accumulates:
            return b.library(self.instruction, total.kind, total, *factors)
        return total + b.library(self.instruction, total.kind, *factors)

    def defined(self, b: Builder, total: Reg, left: Reg, right: Reg) -> Reg:
        """The last factors come first, as they do in the instructions for reals."""
        wide = [functions.cast(b, each, total.dtype) for each in (left, right)]
        for k in reversed(range(self.depth)):
            factors = (b.shuffle(x, x, range(k, x.lanes, self.depth)) for x in wide)
            total = functions.evaluate(b, "fma", [*factors, total])
        return total

    def words(self, b: Builder, target: Target, reals: Reg) -> Reg:
        """`depth` vectors of float32 as one vector of factors, with the type of the former."""
        if self.rounding and self.feature in target.features:
            half = reals.lanes // 2
            high, low = (b.shuffle(reals, reals, range(n, n + half)) for n in (half, 0))
            factors = b.library(self.rounding, Kind(INT16, reals.lanes), high, low)
        else:
            factors = functions.cast(b, reals, named(self.left))
        return b.reinterpret(factors, FLOAT32)

    def pairs(self, b: Builder, target: Target, even: Reg, odd: Reg) -> Reg:
        """The `words` that have a factor from each of two vectors."""
        lanes = even.lanes
        words = self.words(b, target, b.shuffle(even, odd, range(2 * lanes)))
        halves, picks = b.reinterpret(words, INT16), range(2 * lanes)
        return b.reinterpret(
            b.shuffle(halves, halves, [n // 2 + n % 2 * lanes for n in picks]), FLOAT32
        )

    def trial(self, target: Target) -> Kernel | None:
        return Trial(self) if self.feature in target.features else None


FLOAT_FMA = MicroKernel("float32", "float32", "float32")
_BYTES, _SIGNED = ("uint8", "int8", "int32", 4), ("int8", "int8", "int32", 4)
_WORDS, _HALVES = ("int16", "int8", "int32", 2), ("bfloat16", "bfloat16", "float32", 2)
MICRO_KERNELS = (
    MicroKernel(*_BYTES, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512"),
    MicroKernel(*_BYTES, "avxvnni", "llvm.x86.avx512.vpdpbusd.256"),
    # Their instruction for bytes saturates, so these processors multiply pairs of 16 bits.
    MicroKernel(*_WORDS, "avx512bw", "llvm.x86.avx512.pmaddw.d.512", "int16", accumulates=False),
    MicroKernel(*_WORDS, "avx2", "llvm.x86.avx2.pmadd.wd", "int16", accumulates=False),
    MicroKernel(*_SIGNED, "dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8", "int8"),
    MicroKernel(
        *_HALVES,
        "avx512bf16",
        "llvm.x86.avx512bf16.dpbf16ps.512",
        rounding="llvm.x86.avx512bf16.cvtne2ps2bf16.512",
    ),
)
"""The best first."""


def best(target: Target, sums: DType) -> MicroKernel | None:
    """The fastest way for `target` to make such sums of narrow factors, if it has a special one."""
    fitting = (each for each in MICRO_KERNELS if each.sums == sums.name)
    return next((each for each in fitting if each.feature in target.offered), None)


def for_dtypes(target: Target, left: DType, right: DType, sums: DType) -> MicroKernel:
    plain = MicroKernel(left.name, right.name, sums.name)
    return special if (special := best(target, sums)) and special[:3] == plain[:3] else plain


class Trial(Kernel):
    """A function that counts the sums in which an instruction departs from its definition."""

    micro: MicroKernel

    def build(self, target: Target) -> Builder:
        b, micro = Builder(parameters=0), self.micro
        sums, faults = named(micro.sums), b.variable(0)
        lanes = target.lanes(sums)
        total = b.variable(b.constant(0, sums, lanes))
        with b.loop(0, 256) as turn:
            left = drawn(b, micro.left, micro.depth, turn * 3)
            factors = total.get(), left, drawn(b, micro.right, micro.depth * lanes, turn * 71)
            total.set(wanted := micro.defined(b, *factors))
            faults.set(faults.get() + count_faults(b, micro.step(b, target, *factors), wanted))
            if micro.rounding:
                reals, plain = (wanted, -factors[0]), micro._replace(rounding="")
                found, meant = (each.pairs(b, target, *reals) for each in (micro, plain))
                faults.set(faults.get() + count_faults(b, found, meant))
        b.finish(faults.get())
        return b


def drawn(b: Builder, dtype: str, lanes: int, seed: Reg) -> Reg:
    """Bytes of all values, whose sums of products are exact in any dtype."""
    numbers = b.lane_numbers(lanes, UINT32) + b.convert(seed, UINT32)
    return functions.cast(b, b.convert(numbers * numbers * 2654435761 >> 24, INT8), named(dtype))


def count_faults(b: Builder, found: Reg, wanted: Reg) -> Reg:
    return functions.fold_lanes(b, "add", b.convert(found.differs(wanted), INT64))
