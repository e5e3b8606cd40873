"""The part of CUDA's driver that glassnet uses, as `cuda.bindings` spells it."""

import ctypes
import functools
import hashlib
import tempfile
import types
from pathlib import Path

from cuda.bindings import driver as real

from emulation import compiler, memory
from glassnet.codegen.target import cuda_target

_FAILURES = {1: "an illegal or misaligned memory access", 2: "threads diverged at a barrier"}
_FINE = real.CUresult.CUDA_SUCCESS


class CUDADriverError(RuntimeError):
    pass


@functools.cache
def _library(image):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, hashlib.sha256(image).hexdigest())  # the loader goes by names
        path.write_bytes(image)
        return ctypes.CDLL(path)


class Driver:
    """A context is its device's number. The types of arguments are the real ones."""

    CUlaunchConfig, CUfunction_attribute = real.CUlaunchConfig, real.CUfunction_attribute

    def __init__(self, machine):
        self._machine, self.peers = machine, set()

    def cuInit(self, flags):
        return (_FINE,)

    def cuDeviceGet(self, index):
        return _FINE, index

    def cuDevicePrimaryCtxRetain(self, device):
        self._machine.started.add(device)
        return _FINE, device

    def cuCtxPushCurrent(self, context):
        thread = self._machine.thread
        thread.outer_devices.append(thread.device)
        thread.device = context
        return (_FINE,)

    def cuCtxPopCurrent(self):
        thread = self._machine.thread
        popped, thread.device = thread.device, thread.outer_devices.pop()
        return _FINE, popped

    def cuCtxEnablePeerAccess(self, peer, flags):
        self.peers.add((self._machine.device, peer))
        return (_FINE,)

    def cuModuleLoadData(self, image):
        self._machine.counts["modules"] += 1
        return _FINE, types.SimpleNamespace(library=_library(image), device=self._machine.device)

    def cuModuleUnload(self, module):
        self._machine.counts["modules"] -= 1
        del module.library
        return (_FINE,)

    def cuModuleGetFunction(self, module, name):
        assert hasattr(module.library, name.decode())
        return _FINE, types.SimpleNamespace(module=module, shared_bytes=48 * 1024)

    def cuFuncSetAttribute(self, function, attribute, value):
        assert value <= cuda_target(self._machine.capability).shared_bytes
        function.shared_bytes = value
        return (_FINE,)

    def cuLaunchKernelEx(self, config, function, parameters, extra):
        machine, module = self._machine, function.module
        stream, shared_bytes = machine.streams[int(config.hStream)], config.sharedMemBytes
        assert machine.device == stream.device == module.device
        assert config.gridDimX > 0 and shared_bytes <= function.shared_bytes
        places = (ctypes.c_uint64 * module.library.parameters()).from_address(parameters)
        words = type(places)(*(ctypes.c_uint64.from_address(place).value for place in places))
        machine.counts["launches"] += 1

        def run():
            shared = memory.Block(module.device, shared_bytes)
            outcome = compiler.scheduler()(
                *(module.library.start_block, module.library.run_thread, words),
                *(config.gridDimX, config.blockDimX, memory.tag_of(module.device)),
                *(machine.backwards, memory.split(shared.address)[1], shared_bytes),
            )
            if outcome:
                raise CUDADriverError(_FAILURES[outcome])

        stream.put(run)
        return (_FINE,)
