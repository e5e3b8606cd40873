"""Finds the GPUs, or says why there are none."""

from __future__ import annotations

import os
from typing import Any

from glassnet._support.errors import MXNetError
from glassnet.runtime.gpu.device import Gpu

_opened: dict[int, Gpu] = {}
_process: int | None = None
"""The one that started CUDA, which counting the devices already does."""


def import_cupy() -> Any:
    import cupy

    return cupy


def count() -> int:
    """How many GPUs there are to use. Without CuPy or a driver, none."""
    try:
        return _connect()[1]
    except MXNetError:
        return 0


def gpu(index: int) -> Gpu:
    if _process not in (None, os.getpid()):
        raise MXNetError(
            f"gpu({index}) is not available: CUDA does not work in a process that was forked "
            "after its parent had used it; use the start method 'spawn'"
        )
    if index not in _opened:
        try:
            cupy, available = _connect()
        except MXNetError as error:
            raise MXNetError(f"gpu({index}) is not available: {error}") from None
        if index >= available:
            found = "only gpu(0)" if available == 1 else f"gpu(0) to gpu({available - 1})"
            raise MXNetError(f"gpu({index}) is not available: this machine has {found}")
        _opened.setdefault(index, Gpu(cupy, index))
    return _opened[index]


def opened() -> list[Gpu]:
    """Those that this process has used."""
    return list(_opened.values()) if _process == os.getpid() else []


def _connect() -> tuple[Any, int]:
    global _process
    try:
        cupy = import_cupy()
    except ImportError as error:
        raise MXNetError(
            f"it needs CuPy ({error}); install glassnet's extra cuda12 or cuda13, "
            "whichever the driver supports"
        ) from None
    try:
        available = int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise MXNetError(f"CUDA finds no usable driver and device ({error})") from None
    if not available:
        raise MXNetError("CUDA finds no device")
    _process = _process or os.getpid()
    return cupy, available
