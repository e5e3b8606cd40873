"""From a kernel's description to machine code in this process."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from glassnet._support import forking
from glassnet._support.collection import without_collections
from glassnet.codegen.plan import ENTRY, Kernel, KernelKey, compiler_digest
from glassnet.codegen.target import Target
from glassnet.runtime import cache, system
from glassnet.runtime.memory import capacity
from glassnet.runtime.native import internals, objects
from glassnet.runtime.native.objects import compile_object
from glassnet.runtime.threads import in_threads, thread_count

_LINKING_BYTES = 2**23

_library_numbers = itertools.count()
_lock = threading.Lock()
# No thread may be inside LLVM at a fork. Unloading code takes only llvmlite's own lock, and the
# hooks run in reverse, so that one is taken last, as it is in compiling and linking.
for _each in internals.LOCK, _lock, *objects.BENCHES:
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
def load(kernel: Kernel | KernelKey, target: Target) -> Code:
    """The machine code of `kernel`: from memory, from the disk cache, or newly compiled."""
    key = cache.key_of(kernel.key, compiler_digest(), objects.version(target))
    code = cached = cache.load(key)
    if code is None:
        from glassnet.codegen.cpu.llvm import print_llvm

        code = compile_object(print_llvm(kernel.build(target), target), target)
        cache.save(key, code)
    with _lock:
        capacity.require_address_space(_LINKING_BYTES + 4 * len(code), "loading a kernel")
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(ENTRY).link(_engine(), f"k{next(_library_numbers)}")
        return Code(library[ENTRY], library, was_compiled=cached is None)


def load_all(kernels: Sequence[Kernel | KernelKey], target: Target) -> list[Code]:
    """`load` for each. Once one has had to be compiled, all cores work on the rest."""
    loaded: list[Code] = []
    for kernel in kernels:
        loaded.append(load(kernel, target))
        if loaded[-1].was_compiled:
            rest, most = kernels[len(loaded) :], min(thread_count(), len(objects.BENCHES))
            with without_collections():
                return [*loaded, *in_threads(lambda each: load(each, target), rest, most).values()]
    return loaded


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=system.HAS_JITLINK)
    internals.keep_for_ever(engine)  # the pool's threads run its code until the process ends
    return engine
