"""Makes `import mxnet` give glassnet, for programs that ask for it."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import glassnet

_MXNET_VERSION = "1.9.1"

_SEARCH_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")
"""Holds nothing but an `mxnet.py`, through which a new interpreter finds its way here."""


def alias_mxnet() -> None:
    """Make `mxnet` and its submodules other names for glassnet's, here and in child processes.

    They are the same module objects, so from now on `__version__` is MXNet's under both names.
    `mxnet` is not in `sys.modules` until it is imported, which Sockeye checks.
    Children inherit the alias through `PYTHONPATH` and, in `multiprocessing`, `sys.path`.

    Raises:
        ImportError: another `mxnet` is imported already. Its arrays and glassnet's would not mix.
    """
    if (present := sys.modules.get("mxnet")) not in (None, glassnet):
        raise ImportError(f"call alias_mxnet() before the first import of mxnet; found {present}")
    glassnet.__version__ = _MXNET_VERSION
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)

    sys.path[:] = _in_front(sys.path)
    inherited = os.environ.get("PYTHONPATH")
    entries = inherited.split(os.pathsep) if inherited else []
    os.environ["PYTHONPATH"] = os.pathsep.join(_in_front(entries))


class _Importer:
    """Answers an import of `mxnet.x` with `glassnet.x`, which would otherwise be loaded twice."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "mxnet":
            return None
        if inner in glassnet._NOT_SUPPORTED_YET:
            raise ModuleNotFoundError(f"{name} is not supported yet by glassnet", name=name)
        ours = _renamed(name, "glassnet")
        if ours not in sys.modules and importlib.util.find_spec(ours) is None:
            return None
        return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes a placeholder. Given the real module, it would rewrite its `__spec__`."""

    def exec_module(self, placeholder: ModuleType) -> None:
        importlib.import_module("multiprocessing.pool")  # Sockeye counts on MXNet for this
        importlib.import_module(_renamed(placeholder.__name__, "glassnet"))
        _publish_loaded_modules()


def _publish_loaded_modules() -> None:
    # Importing a submodule binds it in its package, even over a function of the same name, as in
    # `vision.alexnet`. One that is already in `sys.modules` is left alone.
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] == "glassnet":
            sys.modules[_renamed(name, "mxnet")] = module


def _renamed(name: str, package: str) -> str:
    return ".".join([package, *name.split(".")[1:]])


def _in_front(entries: list[str]) -> list[str]:
    return entries if _SEARCH_PATH in entries else [_SEARCH_PATH, *entries]


_IMPORTER = _Importer()
