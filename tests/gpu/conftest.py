import pytest

import glassnet as mx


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
