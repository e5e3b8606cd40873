"""MXNet 1.x's API on a graph compiler: `import glassnet as mx`.

Every name here is imported when it is first used, so importing the package costs nothing.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from glassnet import (
        attribute,
        autograd,
        base,
        callback,
        context,
        contrib,
        debug,
        engine,
        error,
        executor,
        executor_manager,
        gluon,
        image,
        initializer,
        io,
        kvstore,
        log,
        lr_scheduler,
        metric,
        model,
        module,
        monitor,
        name,
        ndarray,
        numpy,
        numpy_extension,
        onnx,
        operator,
        optimizer,
        passes,
        profiler,
        random,
        recordio,
        registry,
        rnn,
        runtime,
        symbol,
        test_utils,
        util,
        visualization,
    )  # fmt: skip
    from glassnet import image as img
    from glassnet import initializer as init
    from glassnet import kvstore as kv
    from glassnet import module as mod
    from glassnet import monitor as mon
    from glassnet import ndarray as nd
    from glassnet import numpy as np
    from glassnet import numpy_extension as npx
    from glassnet import random as rnd
    from glassnet import symbol as sym
    from glassnet import visualization as viz
    from glassnet._alias import alias_mxnet
    from glassnet._models.predictor import load
    from glassnet.attribute import AttrScope
    from glassnet.base import MXNetError
    from glassnet.context import Context, cpu, cpu_pinned, current_context, gpu
    from glassnet.util import (
        is_np_array,
        is_np_shape,
        np_array,
        np_shape,
        set_np_shape,
        use_np,
        use_np_array,
        use_np_shape,
    )

__all__ = [
    "AttrScope", "Context", "MXNetError", "alias_mxnet", "attribute", "autograd", "base",
    "callback", "context", "contrib", "cpu", "cpu_pinned", "current_context", "debug", "engine",
    "error", "executor", "executor_manager", "gluon", "gpu", "image", "img", "init", "initializer",
    "io", "is_np_array", "is_np_shape", "kv", "kvstore", "load", "log", "lr_scheduler", "metric",
    "mod", "model", "module", "mon", "monitor", "name", "nd", "ndarray", "np", "np_array",
    "np_shape", "npx", "numpy", "numpy_extension", "onnx", "operator", "optimizer", "passes",
    "profiler", "random", "recordio", "registry", "rnd", "rnn", "runtime", "set_np_shape", "sym",
    "symbol", "test_utils", "use_np", "use_np_array", "use_np_shape", "util", "visualization",
    "viz",
]  # fmt: skip

_SHORT_NAMES = {
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "nd": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "rnd": "random",
    "sym": "symbol",
    "viz": "visualization",
}
_DEFINED_IN = {
    "AttrScope": "attribute",
    "MXNetError": "base",
    "alias_mxnet": "_alias",
    "load": "_models.predictor",
    **dict.fromkeys(("Context", "cpu", "cpu_pinned", "current_context", "gpu"), "context"),
    **dict.fromkeys(("is_np_array", "is_np_shape", "np_array", "np_shape", "set_np_shape"), "util"),
    **dict.fromkeys(("use_np", "use_np_array", "use_np_shape"), "util"),
}
_NOT_SUPPORTED_YET = (
    "eia", "kvstore_server", "libinfo", "library", "notebook", "rtc",
)  # fmt: skip

_MOVED = {
    "_errors": "_support.errors",
    "_feed_forward": "model._feed_forward",
    "debug._checking": "_inspection.monitors.checking",
    "debug._non_finite": "_inspection.monitors.non_finite",
    "debug._recording": "_inspection.monitors.recording",
    "gluon._errors": "_support.errors",
    "graph.errors": "_support.errors",
    "image._detection_recipe": "_pixels.detection_recipes",
    "image._recipe": "_pixels.recipes",
    "image._regions": "_pixels.regions",
    "ndarray.sparse._formats": "_formats.compressed",
    "runtime.watching.statistics": "runtime.plans.reports",
}
"""Modules that stored pickles name, and where their classes are now."""


class _MovedModules:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        return ModuleSpec(name, self) if package == __name__ and inner in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty one."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _import(_MOVED[module.__name__.partition(".")[2]])


sys.meta_path.append(_MovedModules())


def _import(name: str) -> ModuleType:
    from glassnet._support.collection import without_collections

    with without_collections():
        return importlib.import_module(f"{__name__}.{name}")


def _resolve(key: str) -> object:
    value: object
    if key in _DEFINED_IN:
        value = getattr(_import(_DEFINED_IN[key]), key)
    elif key in __all__:
        value = _import(_SHORT_NAMES.get(key, key))
    elif key in _NOT_SUPPORTED_YET:
        raise AttributeError(f"MXNet's {key!r} is not supported yet by glassnet")
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {key!r}")
    globals()[key] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for a valid one
    __getattr__ = _resolve

# MPICH's launcher would wait for ever for a rank that fails before it has created its kvstore.
if "MPI_LOCALNRANKS" in os.environ and os.environ.get("PMI_SIZE") != "1":
    importlib.import_module(f"{__name__}._distributed.launcher").end_job_on_exception()
