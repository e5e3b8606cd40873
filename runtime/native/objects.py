"""From LLVM IR to object code, in several threads at once."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from glassnet.codegen.target import Target
from glassnet.runtime import system
from glassnet.runtime.memory import capacity
from glassnet.runtime.native import host, internals

BENCHES = [threading.Lock() for _ in range(8)]
"""A thread compiles at one of these, with its own target machine. More would wait for the GIL."""

_WORKING_BYTES, _BYTES_PER_CHARACTER = 2**25, 128
"""More than LLVM needs to compile a module: a part for any, and a part that grows with its text."""

# The loop IR arrives vectorised, hoisted and merged, so LLVM's full pipeline would only cost time.
_PASSES = ("sroa", "simplify_cfg")


def compile_object(source: str, target: Target) -> bytes:
    """Compile LLVM IR for any target, whether or not this machine can run it."""
    with _optimized(source, target) as (module, machine):
        return internals.emit_object(module, machine)


def assembly(source: str, target: Target) -> str:
    """What `compile_object` makes of LLVM IR, as text."""
    with _optimized(source, target) as (module, machine):
        return str(machine.emit_assembly(module))


@functools.cache
def processor(target: Target) -> tuple[str, str, str]:
    """LLVM's triple, processor name and features for `target`."""
    if target in host.runnable_targets():
        # The older linker is dependable only on ELF, which can hold code for any system.
        triple = llvm.get_process_triple() + ("" if system.HAS_JITLINK else "-elf")
    else:
        triple = f"{target.architecture}-unknown-linux-gnu"
    # A generic model gives the same code on every machine with the instruction set.
    name = "x86-64-v3" if target.architecture == "x86_64" else "generic"
    # LLVM 20 uses no 512-bit register without this, and later versions do not report it.
    features = target.features + ("evex512",) * ("avx512f" in target.features)
    return triple, name, ",".join(f"+{feature}" for feature in features)


@contextlib.contextmanager
def _optimized(source: str, target: Target) -> Iterator[tuple[Any, Any]]:
    """A module in a context of its own, and a target machine that no other thread is using."""
    needed = _WORKING_BYTES + _BYTES_PER_CHARACTER * len(source)
    capacity.require_address_space(needed, "compiling a kernel")
    bench = next((index for index, lock in enumerate(BENCHES) if not lock.locked()), 0)
    with (
        BENCHES[bench],
        llvm.create_context() as context,
        llvm.parse_assembly(source, context) as module,
    ):
        machine = _target_machine(target, bench)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with (
            llvm.create_new_module_pass_manager() as passes,
            llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder,
        ):
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
        yield module, machine


@functools.cache
def _target_machine(target: Target, bench: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, name, features = processor(target)
    # The older linker may put a kernel's constants, or a function that it calls, at any distance.
    reloc, model = ("pic", "small") if system.HAS_JITLINK else ("static", "large")
    options = {"cpu": name, "features": features, "opt": 2, "reloc": reloc, "codemodel": model}
    return llvm.Target.from_triple(triple).create_target_machine(**options)


@functools.cache
def version(target: Target) -> str:
    """All that decides, beside the LLVM IR and glassnet's code, what object code comes out."""
    return repr((target, processor(target), llvmlite.__version__))
