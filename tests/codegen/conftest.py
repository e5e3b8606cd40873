import pytest

from glassnet.runtime.native import host


@pytest.fixture(params=host.runnable_targets(), ids=lambda target: target.name)
def target(request):
    """Each instruction set that this machine can execute."""
    return request.param
