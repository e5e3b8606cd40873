"""From a kernel's description to machine code in this process."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from glassnet import codegen
from glassnet.codegen.llvm import ENTRY, print_llvm
from glassnet.codegen.steps import Kernel
from glassnet.codegen.target import Target
from glassnet.graph import dtypes, primitives
from glassnet.runtime.native import cache, host

_library_numbers = itertools.count()
_lock = threading.Lock()
# No thread may be inside LLVM at a fork. Unloading code takes only llvmlite's own lock, and the
# hooks run in reverse, so that one is taken last, as it is in compiling.
for _each in llvm.ffi.lib._lock._lock, _lock:
    os.register_at_fork(
        before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release
    )


class Code(NamedTuple):
    """A function in memory. It is unloaded when the last reference to `library` goes."""

    address: int
    library: Any


@functools.lru_cache(maxsize=1024)
def load(kernel: Kernel, target: Target) -> Code:
    """The machine code of `kernel`: from memory, from the disk cache, or newly compiled."""
    key = cache.key_of(repr(kernel), generator_digest(), *_processor(target), llvmlite.__version__)
    code = cache.load(key)
    with _lock:
        if code is None:
            code = compile_object(print_llvm(kernel.build(target), target), target)
            cache.save(key, code)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        library = builder.export_symbol(ENTRY).link(_engine(), f"k{next(_library_numbers)}")
        return Code(library[ENTRY], library)


@functools.cache
def generator_digest() -> str:
    """Of the source that turns a description into code, so that a cache hit need not run it."""
    folders = (Path(module.__file__ or "").parent for module in (codegen, primitives))
    paths = [
        Path(__file__),
        Path(dtypes.__file__),
        *sorted(path for each in folders for path in each.rglob("*.py")),
    ]
    return cache.key_of(*(path.read_text("utf-8") for path in paths))


# The loop IR arrives vectorised, hoisted and merged, so LLVM's full pipeline would only cost time.
_PASSES = ("sroa", "simplify_cfg")


def compile_object(source: str, target: Target) -> bytes:
    """Compile LLVM IR for any target, whether or not this machine can run it."""
    return bytes(_target_machine(target).emit_object(_optimized_module(source, target)))


def assembly(source: str, target: Target) -> str:
    """What `compile_object` makes of LLVM IR, as text."""
    with _lock:
        return str(_target_machine(target).emit_assembly(_optimized_module(source, target)))


def _optimized_module(source: str, target: Target) -> Any:
    machine = _target_machine(target)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


@functools.cache
def _processor(target: Target) -> tuple[str, str, str]:
    """LLVM's triple, processor name and features for `target`."""
    native = target in host.runnable_targets()
    triple = llvm.get_process_triple() if native else f"{target.architecture}-unknown-linux-gnu"
    # A generic model gives the same code on every machine with the instruction set.
    name = "x86-64-v3" if target.architecture == "x86_64" else "generic"
    return triple, name, ",".join(f"+{feature}" for feature in target.features)


@functools.cache
def _target_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, name, features = _processor(target)
    options = {"cpu": name, "features": features, "opt": 2, "reloc": "pic", "codemodel": "small"}
    return llvm.Target.from_triple(triple).create_target_machine(**options)


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_lljit_compiler(use_jit_link=True)
    engine._owned = True  # never freed: the pool's threads run its code until the process ends
    return engine
