"""Compiles a kernel's CUDA source for the host, once NVRTC has shown that a GPU would take it."""

import ctypes
import functools
import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

from glassnet.codegen.target import cuda_target
from glassnet.runtime import cache
from glassnet.runtime.gpu import nvrtc

HERE = Path(__file__).parent
CAPABILITIES = (80, 90)
MOST_SPILT_BYTES = 128
"""A few values that wait during the main loop cost nothing. A tile's sums would."""

_FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-w", "-U_FORTIFY_SOURCE", f"-I{HERE}"]
_KERNEL_FLAGS = [
    *("-march=native", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-nostdlib", "-lgcc"),
]
_compile_with_nvrtc, _nvrtc_version = nvrtc.compile_cubin, nvrtc.version


@functools.cache
def version():
    files = [Path(__file__), *sorted(HERE.glob("*.h")), HERE / "grid.cpp"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return f"{_nvrtc_version()}, emulated by {digest[:16]}"


def compile_cubin(source, target):
    """Stands in for `nvrtc.compile_cubin`. Its cubin is a shared library."""
    key = cache.key_of(source, version())  # which most changes to the generator leave as it is
    if (library := cache.load(key)) is None:
        for capability in CAPABILITIES:
            spilt = spilt_bytes(source, capability)
            is_tiled = name_of(source).startswith(("product", "attention"))
            assert spilt <= MOST_SPILT_BYTES or not is_tiled, (
                f"{name_of(source)} spills {spilt} bytes on sm_{capability}"
            )
        cache.save(key, library := compile_for_host(source))
    return nvrtc.Compiled(library, "")


def name_of(source):
    return re.search(r"__launch_bounds__\(.*?\) (\w+)", source)[1]


def spilt_bytes(source, capability):
    log = _compile_with_nvrtc(source, cuda_target(capability), ["--ptxas-options=-v"]).log
    counts = re.findall(r"(\d+) bytes spill stores", log)
    assert counts, f"NVRTC did not report on registers: {log}"
    return sum(map(int, counts))


def compile_for_host(source):
    return _shared_library(
        f'#include "device.h"\n{source}\nEXPORT({name_of(source)})\n', _KERNEL_FLAGS
    )


def _shared_library(source, flags=()):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        command = ["g++", *_FLAGS, "-x", "c++", "-", "-o", library, *flags]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]
        return library.read_bytes()


@functools.cache
def scheduler():
    """The function `launch` of grid.cpp."""
    key = cache.key_of("the emulated GPU's scheduler", version())
    if (image := cache.load(key)) is None:
        cache.save(key, image := _shared_library((HERE / "grid.cpp").read_text()))
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        Path(file.name).write_bytes(image)
        launch = ctypes.CDLL(file.name).launch
    address, count = ctypes.c_void_p, ctypes.c_uint
    launch.argtypes = [*[address] * 3, count, count, ctypes.c_uint64, ctypes.c_int, address, count]
    return launch
