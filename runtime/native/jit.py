"""From a kernel's description to machine code in this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from glassnet._support import forking
from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError
from glassnet.codegen.plan import ENTRY, Kernel, Named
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


@functools.lru_cache(maxsize=1024)
def load(kernel: Kernel | Named, target: Target) -> Code:
    """The machine code of `kernel`: from memory, from the disk cache, or newly compiled."""
    if (code := cache.load(key := _key(kernel, target))) is None:
        from glassnet.codegen.cpu.llvm import print_llvm

        if (trial := kernel.trial(target)) and _run(load(trial, target)):
            raise MXNetError(
                f"this processor fails {trial}; set GLASSNET_CPU to less than {target.name}"
            )
        code = compile_object(print_llvm(kernel.build(target), target), target)
        cache.save(key, code)
    with _lock:
        capacity.require_address_space(_LINKING_BYTES + 4 * len(code), "loading a kernel")
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(ENTRY).link(_engine(), f"k{next(_library_numbers)}")
        return Code(library[ENTRY], library)


def load_all(kernels: Sequence[Kernel | Named], target: Target) -> list[Code]:
    """`load` for each. All cores work on those that have to be compiled."""
    missing = [each for each in kernels if not cache.has(_key(each, target))]
    with without_collections():
        most = min(thread_count(), len(objects.BENCHES))
        compiled = in_threads(lambda each: load(each, target), missing, most, "compiling")
    return [compiled.get(each) or load(each, target) for each in kernels]


def _run(code: Code) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_int64)(code.address)())


def _key(kernel: Kernel | Named, target: Target) -> str:
    return cache.key_of(kernel.key, objects.version(target))


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=system.HAS_JITLINK)
    internals.keep_for_ever(engine)  # the pool's threads run its code until the process ends
    return engine
