"""Seeded random graphs give the interpreter's answers, and neither fusion nor taps change a bit."""

import random

import numpy as np
import pytest
from compiling import assert_close, pool_of, random_array
from interpreting import interpreted

import glassnet as mx
from glassnet.codegen.options import Options
from glassnet.graph.network.sources import Watch
from glassnet.graph.operators.registry import Role
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import host
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.training import TrainingProgram

EVERYTHING = Watch(lambda name: True, inputs_too=True)


class Grower:
    """Grows a graph of images by random layers. Every layer is smooth enough to compare."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.shape = tuple(
            self.rng.choice(sizes) for sizes in [(1, 2, 3), (1, 3, 18), (5, 12), (7, 17)]
        )
        self.nodes = [(mx.sym.var("data"), self.shape)]
        for _ in range(self.rng.randint(4, 14)):
            layer = self.rng.choice(LAYERS)
            symbol = layer(self, *self.rng.choice(self.nodes[-3:]))
            self.nodes.append((symbol, symbol.infer_shape(data=self.shape)[1][0]))
        others = self.rng.sample(self.nodes, 2)
        self.symbol = mx.sym.Group([symbol for symbol, _ in [self.nodes[-1], *others]])
        arguments, _, states = self.symbol.infer_shape(data=self.shape)
        names = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        self.arrays = {
            name: random_array(shape, seed=index)
            / max(np.prod(shape[1:]) ** 0.5 * (name != "data"), 1)
            + 2 * name.endswith("var")
            for index, (name, shape) in enumerate(zip(names, arguments + states))
        }
        self.arrays = {name: array.astype("float32") for name, array in self.arrays.items()}

    def unary(self, x, shape):
        return self.rng.choice(
            [mx.sym.tanh, mx.sym.sigmoid, mx.sym.erf, mx.sym.negative, lambda x: x * 0.5 + 1]
        )(x)

    def binary(self, x, shape):
        fitting = [
            y
            for y, other in self.nodes
            if all(1 in pair or len(set(pair)) == 1 for pair in zip(shape, other))
        ]
        operator = self.rng.choice(
            [mx.sym.broadcast_add, mx.sym.broadcast_mul, mx.sym.broadcast_sub]
        )
        return operator(*self.rng.sample([x, self.rng.choice(fitting)], 2))

    def reduction(self, x, shape):
        axes = tuple(self.rng.sample(range(4), self.rng.randint(1, 3)))
        mean = mx.sym.mean(x, axis=axes, keepdims=True)
        return self.rng.choice([mean, mx.sym.broadcast_sub(x, mean)])

    def softmax(self, x, shape):
        return mx.sym.softmax(x, axis=self.rng.randrange(4))

    def view(self, x, shape):
        axis = self.rng.randrange(4)
        return self.rng.choice(
            [
                mx.sym.transpose(x, axes=tuple(self.rng.sample(range(4), 4))),
                mx.sym.reverse(x, axis=axis),
                mx.sym.slice_axis(x, axis=axis, begin=shape[axis] // 3, end=None),
                mx.sym.slice(x, begin=(None,) * 4, end=(None,) * 4, step=(1, 1, 2, 3)),
                mx.sym.reshape(x, shape=(0, -3, -4, 1, -1)),
                mx.sym.repeat(x, repeats=2, axis=axis),
            ]
        )

    def concatenation(self, x, shape):
        axis = self.rng.randrange(4)
        fitting = [
            y
            for y, other in self.nodes
            if np.array_equal(np.delete(shape, axis), np.delete(other, axis))
        ]
        return mx.sym.concat(x, self.rng.choice(fitting), dim=axis)

    def convolution(self, x, shape):
        size, stride, groups = self.rng.choice([(1, 1, 1), (3, 1, 1), (3, 2, 1), (3, 1, shape[1])])
        operator = self.rng.choice([mx.sym.Convolution, mx.sym.Convolution, mx.sym.Deconvolution])
        filters = groups if groups > 1 else self.rng.choice([2, 16, 35])
        geometry = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2,) * 2}
        return operator(x, num_filter=filters, num_group=groups, **geometry)

    def pooling(self, x, shape):
        return mx.sym.Pooling(x, kernel=(3, 3), pad=(1, 1), stride=(2, 1), pool_type="avg")

    def dense(self, x, shape):
        return mx.sym.FullyConnected(x, num_hidden=self.rng.choice([1, 9, 20]), flatten=False)

    def normalization(self, x, shape):
        return mx.sym.BatchNorm(x, fix_gamma=False, use_global_stats=True)


LAYERS = [
    *[Grower.unary, Grower.binary, Grower.view, Grower.convolution] * 2,
    *[Grower.reduction, Grower.softmax, Grower.concatenation],
    *[Grower.pooling, Grower.dense, Grower.normalization],
]


def options_for(grown, seed, **changes):
    network, threads = grown.symbol._network(), 1 + seed % 3
    target = host.runnable_targets()[seed % len(host.runnable_targets())]
    return {
        "parameters": network.variables_only_behind(Role.WEIGHT),
        "options": Options(target, threads, **changes),
        "threads": pool_of(threads),
    }


def check_forward(seed):
    grown = Grower(seed)
    inputs = [Array.from_numpy(array) for array in grown.arrays.values()]

    def run(watch=None, **changes):
        taps = []
        program = Program(
            grown.symbol._network(),
            grown.arrays,
            watch=watch,
            **options_for(grown, seed, **changes),
        )
        outputs = program.run(inputs, report=lambda name, array: taps.append(array))
        return [array.read() for array in outputs + taps]

    wanted = interpreted(grown.symbol, grown.arrays, EVERYTHING)
    plain, tapped = run(), run(EVERYTHING)
    for results in plain, run(largest_group=1), tapped, run(EVERYTHING, largest_group=1):
        assert len(results) in (3, len(wanted))
        for got, want in zip(results, wanted):
            assert_close(got, want, scale=5)
    assert [each.tobytes() for each in plain] == [each.tobytes() for each in tapped[:3]]


def check_backward(seed):
    grown = Grower(seed)
    inputs = [Array.from_numpy(array) for array in grown.arrays.values()]
    requests = dict.fromkeys(grown.arrays, "write")
    program = TrainingProgram(
        grown.symbol._network(), grown.arrays, requests, **options_for(grown, seed)
    )
    tape = program.forward(inputs)
    heads = [random_array(output.shape, seed=9) for output in tape.outputs]
    gradients = [Array(array.shape, array.dtype) for array in inputs]
    program.backward(tape, list(map(Array.from_numpy, heads)), gradients)
    for got, want in zip(
        tape.outputs + gradients, interpreted(grown.symbol, grown.arrays, heads=heads), strict=True
    ):
        assert_close(got.read(), want, scale=20)


@pytest.mark.parametrize("seed", range(40))
def test_forward_with_and_without_fusion_and_taps(seed):
    check_forward(seed)


@pytest.mark.parametrize("seed", range(40, 60))
def test_backward(seed):
    check_backward(seed)
