"""Random products of narrow factors, on every micro-kernel: `python -m fuzzing.narrow MINUTES`.

Integer sums must be the interpreter's exactly.
"""

import itertools
import random
import sys
import time

import numpy as np
from compiling import Compiled

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8
from glassnet.graph.primitives.blocks import Blocks, decode
from glassnet.runtime.native import host

from .layers import CHANNELS, SIZES

_BARE = host.runnable_targets()[-1]._replace(features=())
TARGETS = [
    *host.runnable_targets() * 3,
    *(_BARE._replace(emulated=(feature,)) for feature in ("avxvnni", "dotprod", "none")),
    _BARE._replace(emulated=("avxvnni", "amx-tile")),
]


class _Case:
    """Collects arrays, and gives functions that find their values among the graph's inputs."""

    def __init__(self, seed):
        self.rng, self.draws = random.Random(seed), np.random.default_rng(seed)
        self.arrays, self.dtype = [], self.rng.choice([INT32, FLOAT32])

    def array(self, values):
        self.arrays.append(np.asarray(values))
        position = len(self.arrays) - 1
        return lambda inputs: inputs[position]

    def bytes(self, shape, dtype):
        limits = np.iinfo(dtype)
        wide = self.draws.integers(limits.min - 99, limits.max + 100, shape)
        return self.array(np.clip(wide, limits.min, limits.max).astype(dtype))

    def factor(self, shape, axis):
        """Its zero point and scale may vary along `axis`, or now and then along any other."""
        rng, dtype = self.rng, self.rng.choice([INT8, UINT8])
        axis = rng.choice([axis, axis, None, None, rng.randrange(len(shape))])
        small = [size if at == axis else 1 for at, size in enumerate(shape)]
        stored = self.bytes(shape, dtype)
        zero = rng.choice([None, self.bytes(small, dtype)])
        scale = self.array(2.0 ** self.draws.integers(-3, 1, small).astype(FLOAT32))

        def value(inputs):
            centred = stored(inputs).astype(INT32)
            centred = centred - zero(inputs).astype(INT32) if zero else centred
            return centred if self.dtype == INT32 else centred.astype(FLOAT32) * scale(inputs)

        return value


def _matmul(case):
    rng = case.rng
    rows, depth, columns = (rng.choice(SIZES) for _ in range(3))
    batch = rng.choice([(), (), (2,)])
    left = case.factor((*batch, rows, depth), len(batch))
    if batch and rng.random() < 0.5:
        right = case.factor((*batch, depth, columns), 2)
        return lambda *inputs: left(inputs) @ right(inputs)
    right = case.factor((columns, depth), 0)
    return lambda *inputs: left(inputs) @ right(inputs).transpose(1, 0)


def _convolution(case):
    rng = case.rng
    groups, channels, filters = rng.choice([1, 1, 1, 2, 9]), *rng.choices(CHANNELS, k=2)
    forms = [(3, 1, 1, 1)] * 2  # a kernel, a stride, a padding and a dilation
    if rng.random() < 0.6:
        ranges = [1, 2, 3, 5], [1, 1, 2, 3], [0, 1, 2, 4], [1, 1, 2]
        forms = [tuple(map(rng.choice, ranges)) for _ in range(rng.randint(1, 2))]
    if groups > 1:
        channels, filters = rng.choice([1, 1, 3, 4]), rng.choice([1, 1, 2, 5])
    lengths = [rng.randint(9, 18) for _ in forms]
    data = case.factor((rng.randint(1, 2), groups * channels, *lengths), None)
    weight = case.factor((groups * filters, channels, *(form[0] for form in forms)), 0)

    def convolve(*inputs):
        image = data(inputs)
        windows = [p.Window.sliding(n, *form) for n, form in zip(image.shape[2:], forms)]
        return p.convolve(image, weight(inputs), windows, groups)

    return convolve


def _blocks(case):
    rng = case.rng
    blocks = Blocks(rng.choice([2, 4, 4, 8]), rng.choice([4, 8, 16, 32, 48]))
    rows, depth, columns = (rng.choice(SIZES) or 1 for _ in range(3))
    count = -(-depth // blocks.size)
    left = case.array(case.draws.integers(-9, 9, (rows, depth)).astype(FLOAT32))
    encoded = [case.bytes((columns, count * blocks.size * blocks.bits // 8), UINT8)]
    for _ in range(rng.randint(1, 2)):
        encoded.append(case.array(case.draws.integers(-3, 4, (columns, count)).astype(FLOAT32)))
    return lambda *inputs: (
        left(inputs) @ decode(blocks, depth, *(each(inputs) for each in encoded)).transpose(1, 0)
    )


def check(seed, **elsewhere):
    case = _Case(seed)
    rng = case.rng
    function = rng.choice([_matmul, _convolution, _convolution, _blocks])(case)
    parameters = range(rng.randint(0, 1), len(case.arrays))
    options = {"target": rng.choice(TARGETS), "threads": rng.randint(1, 3), **elsewhere}
    Compiled(function, case.arrays, parameters, **options).check(case.arrays)


if __name__ == "__main__":
    deadline = time.monotonic() + 60 * float(sys.argv[1])
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        print(f"\rseed {seed}", end="", flush=True)
        check(seed)
    print()
