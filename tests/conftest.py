import functools
import os
import shutil
import sys
import tempfile
import threading

import numpy as np
import pytest

# These guard memory with `mprotect` as soon as they are imported.
collect_ignore = ["fuzzing", "gpu", "runtime/test_hostile_indices.py"] * (sys.platform == "win32")


def _assert_equal(loose, actual, desired, *more, strict=False, **options):
    """Gives `assert_array_equal` the `strict` that NumPy 1.23 lacks."""
    if strict:
        actual, desired = np.asarray(actual), np.asarray(desired)
        assert (actual.shape, actual.dtype) == (desired.shape, desired.dtype)
    loose(actual, desired, *more, **options)


if np.lib.NumpyVersion(np.__version__) < "1.24.0":
    np.testing.assert_array_equal = functools.partial(_assert_equal, np.testing.assert_array_equal)


def pytest_configure(config):
    """Tests leave the user's kernel cache alone, unless one is named."""
    if "GLASSNET_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="glassnet-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["GLASSNET_CACHE_DIR"] = folder.name
    # Many watch the compiler at work, which a plan from an earlier test would spare it.
    os.environ.setdefault("GLASSNET_CACHE_PLANS", "0")


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("it needs a POSIX system")


@pytest.fixture
def forbid_compiling(monkeypatch):
    """A function after whose call any tracing or loading of a kernel fails the test."""
    from glassnet.graph.network.tracing import Tracer
    from glassnet.runtime.native import jit

    def forbid():
        for thread in threading.enumerate():
            if thread.name == "glassnet":
                thread.join()
        monkeypatch.setattr(Tracer, "trace", lambda *_: pytest.fail("an operator was traced"))
        monkeypatch.setattr(jit, "load", lambda *_: pytest.fail("a kernel was loaded"))

    return forbid


@functools.cache
def _emulated_machine():
    import emulation

    return emulation.Machine(), {}


@pytest.fixture
def gpus(monkeypatch):
    """Two emulated GPUs, whose machine it gives. Under `make test-gpu`, the real ones and None."""
    if sys.platform == "win32":
        pytest.skip("the emulated GPU needs a POSIX system")
    import emulation

    if emulation.USES_HARDWARE:
        return None
    if not shutil.which("g++"):
        pytest.skip("the emulated GPU needs g++")
    machine, opened = _emulated_machine()
    emulation.install(machine, opened, monkeypatch.setattr)
    return machine


@pytest.fixture
def two_gpus(gpus, monkeypatch):
    """Where there is only one, a second stream and pool on it serve as the second."""
    from glassnet.runtime.gpu import discovery

    if discovery.count() == 1:
        cupy = discovery.import_cupy()
        monkeypatch.setitem(discovery._opened, 1, discovery.Gpu(cupy, 0))
        monkeypatch.setattr(discovery, "_connect", lambda: (cupy, 2))
    return gpus
