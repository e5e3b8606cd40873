"""From a kernel's description to a cubin. It needs no GPU and no driver."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.codegen.plan import Kernel, Named
from glassnet.codegen.target import Target
from glassnet.runtime import cache

# Every fused multiply-add is explicit, so that a monitor's taps change no bit.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--diag-suppress=177,550")


class Compiled(NamedTuple):
    cubin: bytes
    """Or PTX for the driver to finish, if the GPU is newer than this NVRTC."""
    log: str


def cubin_of(kernel: Kernel | Named, target: Target) -> bytes:
    """From the disk cache, or newly compiled."""
    key = cache.key_of(kernel.key, target.name, version(), *OPTIONS)
    cubin = cache.load(key)
    if cubin is None:
        from glassnet.codegen.cuda.printer import prelude, print_cuda

        cubin = compile_cubin(prelude() + print_cuda(kernel, target), target).cubin
        cache.save(key, cubin)
    return cubin


def compile_cubin(source: str, target: Target, more_options: Sequence[str] = ()) -> Compiled:
    nvrtc, name = _bindings(), _architecture(target)
    options = [o.encode() for o in (f"--gpu-architecture={name}", *OPTIONS, *more_options)]
    program = _checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.rstrip(b"\0").decode(errors="replace")
        if status:
            raise MXNetError(f"{version()} cannot compile for {target.name}: {status.name}\n{text}")
        if name == target.name:
            return Compiled(_fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), text)
        ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return Compiled(ptx.rstrip(b"\0"), text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _architecture(target: Target) -> str:
    """The GPU's own, or else the newest virtual one that it can run."""
    capability = int(target.name.removeprefix("sm_"))
    known = _checked(*_bindings().nvrtcGetSupportedArchs())
    if capability < min(known):
        raise MXNetError(
            f"{version()} compiles for sm_{min(known)} and later, but this GPU is {target.name}; "
            "glassnet's extra cuda12 serves older GPUs than cuda13 does"
        )
    nearest = max(each for each in known if each <= capability)
    return target.name if nearest == capability else f"compute_{nearest}"


@functools.cache
def version() -> str:
    status, major, minor = _bindings().nvrtcVersion()
    return f"NVRTC {_checked(status, major)}.{minor}"


@functools.cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # which loads the library
    except (ImportError, RuntimeError, OSError) as error:
        raise MXNetError(
            f"compiling for a GPU needs NVRTC ({error}); install glassnet's extra cuda12 or cuda13"
        ) from None
    return nvrtc


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    data = bytearray(_checked(*get_size(program)))
    _checked(*get(program, data))
    return bytes(data)


def _checked(status: Any, result: Any = None) -> Any:
    if status:
        raise MXNetError(f"NVRTC failed: {status.name}")
    return result
