"""Devices, and the one parser for every way of naming them."""

from __future__ import annotations

import numbers
import re
import threading
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.runtime.memory.devices import HOST, Device

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]

_Spec: TypeAlias = "Context | str | Sequence[Context | str] | None"

_SPELLING = re.compile(r"([a-z_]+)\s*(?:\(\s*(\d{1,9})?\s*\)|:\s*(\d{1,9}))?", re.ASCII)
_EXPECTED = 'a Context, or text such as "cpu", "gpu(1)", "gpu:1" or "cuda:1"'


class _HasDefault(type):
    @property
    def default_ctx(cls) -> Context:
        """The calling thread's current context."""
        return _scope.current

    @default_ctx.setter
    def default_ctx(cls, context: _Spec) -> None:
        _scope.current = _parse(context)


class Context(metaclass=_HasDefault):
    """A device. Inside `with context:` it is this thread's default for new arrays.

    Any context can be constructed; only allocating on it needs the device to be there.
    """

    devtype2str: ClassVar = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar = {name: code for code, name in devtype2str.items()}

    device_typeid: int
    device_id: int

    def __init__(self, device_type: Context | str, device_id: int = 0) -> None:
        if not isinstance(device_id, numbers.Integral) or device_id < 0:
            raise MXNetError(f"a device's number is an integer from 0 on, not {device_id!r}")
        if isinstance(device_type, Context):
            self.device_typeid, self.device_id = device_type.device_typeid, device_type.device_id
            return
        self.device_typeid, spelt = _read(device_type)
        if spelt is not None and device_id not in (0, spelt):
            raise MXNetError(f"the context {device_type!r} contradicts device_id={device_id}")
        self.device_id = int(device_id) if spelt is None else spelt

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_typeid == other.device_typeid
            and self.device_id == other.device_id
        )

    def __enter__(self) -> Context:
        _scope.outer.append(_scope.current)
        _scope.current = self
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.current = _scope.outer.pop()

    def empty_cache(self) -> None:
        """Give a GPU's pooled memory back to the system. Arrays on the host are not pooled."""
        self._device.release()

    @property
    def _device(self) -> Device:
        """Raises if this machine does not have it."""
        if self.device_typeid != _GPU:
            return HOST
        from glassnet.runtime.gpu import discovery

        return discovery.gpu(self.device_id)


def cpu(device_id: int = 0) -> Context:
    """The host. Its numbers tell arrays apart but all mean the same memory and cores."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The host, for arrays on their way to a GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU, whether or not this machine has it."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """The context of the innermost `with` block in this thread, or else the default one."""
    return _scope.current


def num_gpus() -> int:
    """How many GPUs glassnet can use. Without CuPy or a driver, none."""
    from glassnet.runtime.gpu import discovery

    return discovery.count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a GPU. What glassnet has pooled does not count as free."""
    from glassnet.runtime.gpu import discovery

    return discovery.gpu(gpu(device_id).device_id).memory_info()


def _parse(spec: _Spec) -> Context:
    """The one context that `spec` names. None is the current one."""
    if isinstance(spec, Context):
        return spec
    if spec is None:
        return _scope.current
    contexts = _parse_all(spec)
    if len(contexts) > 1:
        raise MXNetError(f"one context is needed here, but {spec!r} names {len(contexts)}")
    return contexts[0]


def _parse_all(spec: _Spec) -> list[Context]:
    """The contexts that `spec` names: one, a list, or text with commas between them."""
    if spec is None:
        return [_scope.current]
    items: Sequence[Any] = spec if isinstance(spec, (list, tuple)) else [spec]
    if isinstance(spec, str):
        text = spec.strip()
        items = (text[1:-1] if text[:1] + text[-1:] == "[]" else text).split(",")
    if not items:
        raise MXNetError("the list of contexts is empty")
    return [item if isinstance(item, Context) else Context(item) for item in items]


def _require_available(context: Context) -> Context:
    """`context`, if arrays can be allocated on it."""
    _ = context._device
    return context


def _read(text: object) -> tuple[int, int | None]:
    """The device's type in `text`, and its number if there is one."""
    if isinstance(text, str) and (match := _SPELLING.fullmatch(text.strip().lower())):
        kind, number = "gpu" if match[1] == "cuda" else match[1], match[2] or match[3]
        if kind in Context.devstr2type:
            return Context.devstr2type[kind], int(number) if number else None
    raise MXNetError(f"{text!r} is not a context; expected {_EXPECTED}")


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.current = cpu()
        self.outer: list[Context] = []


_GPU = Context.devstr2type["gpu"]
_scope = _Contexts()
