import pytest

from glassnet.runtime.native import host

_BY_WIDTH = {target.vector_bytes: target for target in host.runnable_targets()}


@pytest.fixture(params=_BY_WIDTH.values(), ids=lambda target: target.name)
def target(request):
    """For each width of vectors that this machine has, its plainest instruction set."""
    return request.param
