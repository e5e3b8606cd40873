"""Show the versions, instruction set, threads, GPUs and cache that glassnet works with."""

from __future__ import annotations

import argparse
import platform
from collections.abc import Callable

import glassnet
from glassnet._support.errors import MXNetError
from glassnet._support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If a setting is wrong, its line says so, and the exit status is 1."


def main(options: argparse.Namespace) -> int:
    from importlib import metadata

    from llvmlite import binding

    from glassnet.runtime import threads

    llvm = ".".join(map(str, binding.llvm_version_info))
    facts: dict[str, Callable[[], object]] = {
        "glassnet": lambda: glassnet.__version__,
        "Python": lambda: f"{platform.python_version()} on {platform.platform()}",
        "NumPy": lambda: metadata.version("numpy"),
        "llvmlite": lambda: f"{metadata.version('llvmlite')} with LLVM {llvm}",
        "instruction set": _instruction_set,
        "threads": threads.thread_count,
        "GPUs": _gpus,
        "cache": _cache,
    }
    status = 0
    for name, find in facts.items():
        try:
            fact = str(find())
        except MXNetError as error:
            fact, status = f"error: {error}", 1
        print(f"{name:<17}{printable(fact)}")
    return status


def _instruction_set() -> str:
    from glassnet.runtime.native import host

    runnable = ", ".join(target.name for target in host.runnable_targets())
    return f"{host.target().name} (this processor runs {runnable})"


def _gpus() -> str:
    from glassnet.runtime.gpu import discovery

    try:
        first = discovery.gpu(0)
    except MXNetError as error:
        if discovery.count():
            raise
        return f"0 ({error})"
    return f"{discovery.count()} (gpu(0) is {first.model}, {first.target.name})"


def _cache() -> str:
    from glassnet.runtime import cache
    from glassnet.tools.cache import amount

    return f"{cache.directory()} ({amount(cache.entries().values())})"
