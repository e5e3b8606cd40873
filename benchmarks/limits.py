"""What this machine can do at best, measured with kernels written in glassnet's loop IR."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from measuring import seconds_for

from glassnet.codegen.loops import Builder
from glassnet.codegen.plan import Kernel
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import FLOAT32
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import jit

ATTEMPTS = 5


class MultiplyAdds(Kernel):
    """`run(address, rounds)` keeps enough independent sums going to hide the FMA's latency."""

    sums: int

    def build(self, target: Target) -> Builder:
        b, lanes = Builder(parameters=2), target.lanes(FLOAT32)
        memory = b.pointer(b.parameters[0], FLOAT32)
        left, right, *starts = (b.load(memory + i * lanes, lanes) for i in range(2 + self.sums))
        sums = list(map(b.variable, starts))
        with b.loop(0, b.parameters[1]):
            for total in sums:
                total.set(b.apply("fma", left, right, total.get()))
        for index, total in enumerate(sums):
            b.store(memory + index * lanes, total.get())
        b.finish(0)
        return b


class Reads(Kernel):
    """`run(address, length, passes)` adds up floats, `vectors` at a time."""

    vectors: int = 8

    def build(self, target: Target) -> Builder:
        b, lanes = Builder(parameters=3), target.lanes(FLOAT32)
        address, length, passes = b.parameters
        memory = b.pointer(address, FLOAT32)
        sums = [b.variable(b.constant(0, FLOAT32, lanes)) for _ in range(self.vectors)]
        with b.loop(0, passes), b.loop(0, length, self.vectors * lanes) as first:
            for index, total in enumerate(sums):
                total.set(total.get() + b.load(memory + (first + index * lanes), lanes))
        for index, total in enumerate(sums):
            b.store(memory + index * lanes, total.get())
        b.finish(0)
        return b


def fma_peak(target: Target, threads: int) -> float:
    """Float32 operations a second, with a multiply-add counted as two."""
    kernel, lanes, rounds = MultiplyAdds(target.registers - 4), target.lanes(FLOAT32), 10_000_000
    seconds = _best_seconds(kernel, target, threads, (kernel.sums + 2) * lanes, [rounds])
    return threads * rounds * kernel.sums * lanes * 2 / seconds


def bandwidth(target: Target, threads: int, size: int) -> float:
    """Bytes a second in reading `size` bytes over and over, from whichever level holds them."""
    kernel = Reads()
    stride = kernel.vectors * target.lanes(FLOAT32)
    length = max(size // (threads * FLOAT32.itemsize * stride), 1) * stride
    passes = max(2**27 // length, 1)
    seconds = _best_seconds(kernel, target, threads, length, [length, passes])
    return threads * passes * length * FLOAT32.itemsize / seconds


def _best_seconds(
    kernel: Kernel, target: Target, threads: int, length: int, arguments: Sequence[int]
) -> float:
    """Run `kernel` on all threads at once, each with `length` zeros of its own."""
    code = jit.load(kernel, target)
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (2 + len(arguments)))(code.address)
    arrays = [Array.from_numpy(np.zeros(length, FLOAT32)) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:

        def run() -> None:
            list(pool.map(lambda array: function(array.address, *arguments), arrays))

        return min(seconds_for(run) for _ in range(ATTEMPTS))
