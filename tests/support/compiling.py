"""Compiles a function over primitives and compares it with the interpreter."""

import functools

import numpy as np

from glassnet.codegen.driver import abilities, compile_unit
from glassnet.codegen.options import Options
from glassnet.codegen.scheduling.schedule import Unit
from glassnet.codegen.steps import Launch, flattened
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import widened
from glassnet.graph.gradients import pullback
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.passes.pipeline import passes
from glassnet.graph.passes.rewriting import verify
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import host
from glassnet.runtime.native.pool import Pool
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.programs.specialization import processor_of

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}
MARGIN = 256

pool_of = functools.cache(Pool)


def random_array(shape, dtype="float32", seed=0):
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    return rng.integers(-9 * (np.dtype(dtype).kind == "i"), 10, shape).astype(dtype)


def fenced(shape, dtype, device=HOST):
    """An array between margins of all ones: NaN to a read, and a witness to a write."""
    size = int(np.prod(shape)) * dtype.itemsize
    block = Array.from_numpy(np.full(size + 2 * MARGIN, 255, np.uint8), device)
    return Array(tuple(shape), dtype, block.storage, MARGIN)


def assert_fence_intact(array):
    raw = Array((array.storage.nbytes,), np.dtype("uint8"), array.storage).read()
    assert (raw[:MARGIN] == 255).all() and (raw[-MARGIN:] == 255).all()


def assert_close(got, want, scale=1):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.name == "bfloat16":
        got, want = got.astype("float32"), want.astype("float32")
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    tolerance = TOLERANCES[want.dtype.name] * scale
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * largest)


class Compiled:
    """`function`, traced with symbolic sizes except in the arguments listed as `parameters`."""

    def __init__(
        self,
        function,
        arrays,
        parameters=(),
        target=None,
        threads=2,
        updated=(),
        device=HOST,
        **options,
    ):
        self.assumptions, self.parameters, self.device = sizes.Assumptions(), parameters, device
        with self.assumptions.active():
            shapes = [
                a.shape if i in parameters else [self.assumptions.size("n", n) for n in a.shape]
                for i, a in enumerate(arrays)
            ]
            for _ in range(2):  # the first trace finds out which sizes are equal
                types = [
                    Type(tuple(map(self.assumptions.resolve, s)), a.dtype)
                    for s, a in zip(shapes, arrays)
                ]
                inputs = tuple(p.placeholder("input", type) for type in types)
                results = function(*inputs)
            self.graph = graph = Graph(
                inputs, (results,) if isinstance(results, Value) else tuple(results)
            )
            target = target or (host.target() if device is HOST else device.target)
            for run in passes(abilities(Options(target, threads, **options))):
                graph = verify(run(graph))
            made = compile_unit(
                Unit(graph, parameters, updated), Options(target, threads, **options)
            )
        self.schedule, self.steps, self.kernels = made.schedule, made.steps, made.kernels
        self.executable = Executable.of(made, processor_of(device, pool_of(threads)))

    @property
    def launches(self):
        steps = flattened(self.schedule.steps)
        return [step for step in steps if isinstance(step, Launch)]

    @property
    def kernel_names(self):
        return [type(launch.kernel).__name__ for launch in self.launches]

    def check(self, arrays, scale=1):
        """Run on `arrays`, which may have new sizes, and return the checked results."""
        axes = [n for i, a in enumerate(arrays) if i not in self.parameters for n in a.shape]
        symbols, guards = list(self.assumptions.hints), list(self.assumptions.guards)
        assert sizes.evaluator(symbols, guards, []).evaluate(*axes) is not None
        values = dict(zip(symbols, axes, strict=True))
        wanted = interpret(self.graph, arrays, lambda dim: dims.evaluate(dim, values))
        inputs = [fenced(array.shape, array.dtype, self.device) for array in arrays]
        for place, array in zip(inputs, arrays):
            place.copy_from(Array.from_numpy(array))
        separate = len(wanted) - len(self.executable.updated)
        results = [fenced(want.shape, want.dtype, self.device) for want in wanted[:separate]]
        self.executable.run(axes, inputs, b"", results, None)
        results += [inputs[index] for index in self.executable.updated]
        for array in inputs + results:
            assert_fence_intact(array)
        for result, want in zip(results, wanted):
            assert_close(result.read(), np.asarray(want), scale)
        return [result.read() for result in results]


def check(function, *arrays, scale=1, **options):
    """Assert that compiled code gives the interpreter's answers, and the same bits on any pool."""
    compiled = Compiled(function, arrays, threads=3, **options)
    shared = compiled.check(arrays, scale)
    alone = Compiled(function, arrays, threads=1, **options).check(arrays, scale)
    assert [each.tobytes() for each in shared] == [each.tobytes() for each in alone]
    return compiled


def in_storage_type(function):
    def wrapped(*values):
        return function(*(x.astype(widened(x.dtype)) for x in values)).astype(values[0].dtype)

    return wrapped


def convolution(stride=1, pad=0, dilation=1, groups=1):
    def convolve(x, w):
        kernel = [sizes.concrete(size) for size in w.shape[2:]]
        windows = [
            p.Window.sliding(n, k, stride, pad, dilation) for n, k in zip(x.shape[2:], kernel)
        ]
        return p.convolve(x, w, windows, groups)

    return convolve


def gradients(function):
    def both(*values):
        result = function(*values)
        return pullback([result], [result], list(values))

    return both


def inference_of(executor, training=False):
    """What an executor's forward pass is compiled to."""
    (executable, _), _, _ = executor._programs.forward(training)._bind(executor._inputs, ())
    return executable
