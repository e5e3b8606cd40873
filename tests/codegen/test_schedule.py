"""States, loops, branches, and what is computed only once."""

import numpy as np
import pytest
from compiling import Compiled, check, random_array

from glassnet.codegen.cpu.llvm import print_llvm
from glassnet.codegen.cpu.runner import Runner, Worker
from glassnet.codegen.steps import Launch, Once, Repeat, flattened
from glassnet.codegen.target import TARGETS
from glassnet.graph import primitives as p
from glassnet.graph.gradients import pullback
from glassnet.graph.ir import Type
from glassnet.runtime.native import jit, objects


def recurrence(xs, state, weight):
    def step(states, items):
        hidden = p.tanh(states[0] @ weight.transpose(1, 0) + items[0])
        return [hidden], [hidden]

    (last,), (every,) = p.scan(step, [state], [p.flip(xs, 0)])
    return [last, every]


def test_a_loop_and_its_gradient_run_at_any_length(target):
    def trained(*values):
        results = recurrence(*values)
        return [*results, *pullback(results, results, values)]

    def arrays(length, batch):
        return [random_array(shape) / 3 for shape in [(length, batch, 40), (batch, 40), (40, 40)]]

    compiled = check(trained, *arrays(7, 5), target=target, scale=4)
    for length, batch in [(0, 3), (1, 1), (20, 9)]:
        compiled.check(arrays(length, batch), scale=4)


def test_a_loop_packs_its_weight_before_it_starts():
    compiled = Compiled(recurrence, list(map(random_array, [(7, 5, 40), (5, 40), (40, 40)])))
    (loop,) = (s for s in compiled.schedule.steps if isinstance(s, Repeat))
    assert [type(step.kernel).__name__ for step in loop.body] == ["ContractionKernel", "MapKernel"]


@pytest.mark.parametrize(("times", "copies"), [(2, 0), (3, 1)])
def test_a_value_that_is_wanted_twice_is_stored_twice_and_not_copied(times, copies, target):
    def repeated(x):
        return p.concatenate([p.tanh(x)] * times, 1)

    compiled = check(repeated, random_array((5, 19)), target=target)
    assert sum(launch.copies is not None for launch in compiled.launches) == copies


def test_states_that_swap_or_shift_are_read_before_they_are_written(target):
    def shuffled(a, b, xs):
        def step(states, items):
            first, second = states
            return [p.flip(second, 0) + items[0], first], []

        return p.scan(step, [a, b], [xs])[0]

    check(
        shuffled,
        random_array((70,)),
        random_array((70,), seed=1),
        random_array((5, 70)),
        target=target,
    )


@pytest.mark.parametrize("flag", [0, 1])
def test_a_branch_runs_one_arm_and_differentiates(flag, target):
    calls = []

    def noted(array):
        calls.append(1)
        return [array]

    def chosen(condition, x):
        def then(values):
            (same,) = p.host_call(noted, values, [Type(x.shape, x.dtype)])
            return [p.stop_gradient(same) * p.exp(values[0])]

        (y,) = p.branch(condition, then, lambda values: [values[0] * x], [x])
        return [y, *pullback([y], [y], [x])]

    check(chosen, np.array([flag], "float32"), random_array((9, 20)), target=target)
    assert bool(calls) == bool(flag)


def test_an_update_happens_in_place_only_after_the_last_read(target):
    x, g = random_array((90, 90)), random_array((90, 90), seed=1)
    in_place = check(lambda x, g: [x - g * x], x, g, updated=[0], target=target)
    assert len(in_place.launches) == 1
    check(lambda x, g: [x.transpose(1, 0) + g], x, g, updated=[0], target=target)
    check(lambda x, g: [x @ g + x], x, g, updated=[0], target=target)
    check(lambda x, g: [x + 1, g + p.flip(x, 0)], x, g, updated=[0, 1], target=target)


def test_what_depends_only_on_parameters_is_prepared_once():
    def layer(x, w, variance):
        return (x @ w) / p.sqrt(variance * variance + 1)

    compiled = check(layer, *map(random_array, [(9, 20), (20, 64), (64,)]), parameters=[1, 2])
    preparation, *steps = compiled.schedule.steps
    assert isinstance(preparation, Once) and len(preparation.body) == 2
    assert [type(step.kernel).__name__ for step in steps] == ["ContractionKernel"]


@pytest.mark.parametrize("parameters", [[], [1]])
def test_a_weight_that_several_layers_share_is_packed_once(parameters):
    def unrolled(x, w):
        for _ in range(5):
            x = p.tanh(x @ w.transpose(1, 0))
        return x

    compiled = check(unrolled, random_array((9, 64)), random_array((64, 64)), parameters=parameters)
    packed = {
        launch.arguments[launch.kernel.packed.position]
        for launch in compiled.launches
        if launch.computes
    }
    assert len(packed) == 1


@pytest.mark.parametrize("name", TARGETS)
def test_every_template_compiles_for_every_instruction_set(name):
    def network(x, w, depthwise, index):
        windows = [p.Window.sliding(length, 3, 1, 1) for length in x.shape[2:]]
        y = p.convolve(p.tanh(p.convolve(x, w, windows)), depthwise, windows, 20)
        y = p.take(p.reduce_windows("maximum", y, windows), index, 2)
        y = p.erf(y / p.exp(y).sum(1, keepdims=True)).mean((2, 3))
        return [p.log(y).astype(np.dtype("float16")), *pullback([y], [y], [x, w])]

    arrays = [*map(random_array, [(1, 20, 9, 9), (20, 20, 3, 3), (20, 1, 3, 3)]), np.arange(3)]
    target = TARGETS[name]
    steps = Compiled(network, arrays, [1, 2], target).schedule.steps
    launches = [step for step in flattened(steps) if isinstance(step, Launch)]
    kernels = [Runner(), Worker(), *(launch.kernel for launch in launches)]
    kernels += [each for launch in launches for each in launch.arguments if hasattr(each, "build")]
    one_of_each = {type(kernel).__name__: kernel for kernel in kernels}
    assert len(one_of_each) == 15
    for kernel in dict.fromkeys(kernels):
        assert jit.compile_object(print_llvm(kernel.build(target), target), target)


@pytest.mark.parametrize(
    ("name", "register"), [("avx512", "zmm"), ("avx2", "ymm"), ("neon", ".4s")]
)
def test_code_uses_the_widest_registers_of_its_target(name, register):
    target, arrays = TARGETS[name], [random_array((1000,))]
    steps = Compiled(lambda x: [x * x], arrays, [], target).schedule.steps
    (kernel,) = (step.kernel for step in flattened(steps) if isinstance(step, Launch))
    assert register in objects.assembly(print_llvm(kernel.build(target), target), target)
