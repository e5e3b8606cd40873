"""From a kernel's description to machine code in this process."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from glassnet._support import forking
from glassnet._support.collection import without_collections
from glassnet.codegen.cpu.llvm import ENTRY, print_llvm
from glassnet.codegen.steps import Kernel
from glassnet.codegen.target import Target
from glassnet.runtime import cache, system
from glassnet.runtime.memory import capacity
from glassnet.runtime.native import host, objects
from glassnet.runtime.native.objects import compile_object
from glassnet.runtime.threads import in_threads

_LINKING_BYTES = 2**23

_library_numbers = itertools.count()
_lock = threading.Lock()
# No thread may be inside LLVM at a fork. Unloading code takes only llvmlite's own lock, and the
# hooks run in reverse, so that one is taken last, as it is in compiling and linking.
_llvmlite_lock = getattr(getattr(llvm.ffi.lib, "_lock", None), "_lock", threading.Lock())  # private
for _each in _llvmlite_lock, _lock, *objects.BENCHES:
    forking.register(
        before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release
    )


class Code(NamedTuple):
    """A function in memory. It is unloaded when the last reference to `library` goes."""

    address: int
    library: Any
    was_compiled: bool
    """False if it came from the disk cache."""


@functools.lru_cache(maxsize=1024)
def load(kernel: Kernel, target: Target) -> Code:
    """The machine code of `kernel`: from memory, from the disk cache, or newly compiled."""
    machine = objects.processor(target)
    key = cache.kernel_key(kernel, *machine, llvmlite.__version__)
    code = cached = cache.load(key)
    if code is None:
        code = compile_object(print_llvm(kernel.build(target), target), target)
        cache.save(key, code)
    with _lock:
        capacity.require_address_space(_LINKING_BYTES + 4 * len(code), "loading a kernel")
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(ENTRY).link(_engine(), f"k{next(_library_numbers)}")
        return Code(library[ENTRY], library, was_compiled=cached is None)


def load_all(kernels: Iterable[Kernel], target: Target) -> dict[Kernel, Code]:
    """`load` for each. Once one has had to be compiled, all cores work on the rest."""
    loaded: dict[Kernel, Code] = {}
    waiting = list(kernels)
    for position, kernel in enumerate(waiting, start=1):
        loaded[kernel] = load(kernel, target)
        if loaded[kernel].was_compiled:
            most = min(host.thread_count(), len(objects.BENCHES))
            with without_collections():
                return loaded | in_threads(lambda k: load(k, target), waiting[position:], most)
    return loaded


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=system.HAS_JITLINK)
    engine._owned = True  # never freed: the pool's threads run its code until the process ends
    return engine
