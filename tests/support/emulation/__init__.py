"""GPUs that run the generated CUDA source on the host. They need g++ and NVRTC, and no driver."""

import os

from emulation import compiler
from emulation.stand_in import Machine
from glassnet.runtime.gpu import discovery, driver, nvrtc

USES_HARDWARE = os.environ.get("GLASSNET_TEST_HARDWARE") == "1"
"""`make test-gpu` sets it."""


def install(machine, opened, replace=setattr):
    """Have glassnet find the devices of `machine`. It keeps those that it opens in `opened`."""
    replace(discovery, "import_cupy", lambda: machine.cupy)
    replace(driver, "bindings", lambda: machine.driver)
    replace(discovery, "_opened", opened)
    replace(discovery, "_process", None)
    replace(nvrtc, "compile_cubin", compiler.compile_cubin)
    replace(nvrtc, "version", compiler.version)


__all__ = ["USES_HARDWARE", "Machine", "install"]
