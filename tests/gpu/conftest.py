import pytest
from compiling import Compiled

import glassnet as mx
from glassnet.codegen.steps import algorithm_of
from glassnet.runtime.watching import timing


@pytest.fixture
def device(gpus):
    return mx.gpu(0)._device


@pytest.fixture
def emulated(gpus):
    """The emulated machine, for a test that looks inside it."""
    if gpus is None:
        pytest.skip("this looks inside the emulated GPU")
    return gpus


@pytest.fixture
def new_machine(emulated, monkeypatch):
    """A function that puts a machine of other properties, on which nothing has run, in place."""
    import emulation

    def install(**properties):
        machine = emulation.Machine(**properties)
        emulation.install(machine, {}, monkeypatch.setattr)
        return machine

    return install


@pytest.fixture
def check(gpus, device):
    """Runs a function with the threads in both orders, and gives the algorithms that ran."""

    def run(function, *arrays, scale=1, algorithm=None, then=(), exact=True, **options):
        chooser = algorithm and (lambda product, fits: algorithm)
        compiled = Compiled(function, arrays, threads=4, device=device, chooser=chooser, **options)
        with timing.recording() as runs:
            first = compiled.check(arrays, scale)
        if gpus is not None:
            gpus.backwards = not gpus.backwards
        second = compiled.check(arrays, scale)
        assert not exact or [each.tobytes() for each in first] == [x.tobytes() for x in second]
        for others in then:
            compiled.check(others, scale)
        steps = compiled.steps
        return [algorithm_of(steps[position]) for position in runs[0].totals]

    return run
