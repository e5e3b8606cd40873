"""Object code and plans on disk. They only save time: whatever is wrong counts as a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from glassnet.runtime import settings, system

T = TypeVar("T")

LIMIT_BYTES = 256 * 2**20
_DIGEST_BYTES = 32
_ENTRY = re.compile(r"[0-9a-f]{64}(\.\d+\.\d+)?\.kernel")
_DECIDING = ("graph", "codegen", "runtime", "_formats", "_onnx", "_models", "_support")
"""The packages whose source has a say in what is stored."""


def directory() -> Path:
    if chosen := os.environ.get("GLASSNET_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("glassnet", appauthor=False, opinion=False)


def key_of(*parts: str) -> str:
    """It also covers glassnet's own code."""
    text = "\0".join((_own_digest(), *parts))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


@functools.cache
def _own_digest() -> str:
    digest, package = hashlib.sha256(np.__version__.encode()), Path(__file__).parents[1]
    for folder, inner, names in (each for top in _DECIDING for each in os.walk(package / top)):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def has(key: str) -> bool:
    """Whether a `load` is worth trying."""
    return os.path.exists(directory() / f"{key}.kernel")


def load(key: str) -> bytes | None:
    try:
        with open(directory() / f"{key}.kernel", "rb", buffering=0) as file:
            entry = file.read() if system.is_trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    checksum, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return content if checksum == _checksum(key, content) else None


def save(key: str, content: bytes) -> None:
    folder = directory()
    partial = folder / f"{key}.{os.getpid()}.{threading.get_ident()}.kernel"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(_checksum(key, content) + content)
        partial.replace(folder / f"{key}.kernel")
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()  # what a full disk has left of it
    # Listing the folder is paid for about once for each 256 saves, or for each 16 MB.
    if int(key[:4], 16) < 2**8 + len(content) // 2**8:
        with contextlib.suppress(OSError):
            trim(LIMIT_BYTES)


def keeps_plans() -> bool:
    return bool(settings.number("GLASSNET_CACHE_PLANS", 1, highest=1))


def recall(key: str) -> Any:
    """The value that was kept, or None."""
    content = load(key) if keeps_plans() else None
    return content and pickle.loads(content)


def keep(key: str, value: object) -> None:
    if keeps_plans():
        save(key, pickle.dumps(value))


def remembered(make: Callable[[], T], *decided_by: object) -> T:
    """`make()`, which gives plain data and depends only on things that their `repr` tells apart."""
    key = key_of(ascii(decided_by))
    found: T | None = recall(key)
    if found is None:
        keep(key, found := make())
    return found


def entries() -> dict[Path, os.stat_result]:
    """The cache's own files, finished or not. The user may keep others in the same folder."""
    found = {}
    with contextlib.suppress(OSError):
        for path in directory().iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process has just moved it
                if _ENTRY.fullmatch(path.name):
                    found[path] = path.stat()
    return found


def trim(limit: int) -> None:
    """Delete the oldest entries beyond `limit` bytes."""
    for path, status in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime):
        limit -= status.st_size
        if limit < 0:
            with contextlib.suppress(OSError):  # it is gone, or on Windows still open somewhere
                path.unlink()
