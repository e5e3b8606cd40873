"""Object code on disk. The cache can only save time: whatever is wrong with it counts as a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import threading
from pathlib import Path

LIMIT_BYTES = 256 * 2**20
_DIGEST_BYTES = 32
_ENTRY = re.compile(r"[0-9a-f]{64}(\.\d+\.\d+)?\.kernel")


def directory() -> Path:
    if chosen := os.environ.get("GLASSNET_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_cache_path("glassnet", appauthor=False, opinion=False)


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    try:
        entry = (directory() / f"{key}.kernel").read_bytes()
    except OSError:
        return None
    checksum, code = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return code if checksum == _checksum(key, code) else None


def save(key: str, code: bytes) -> None:
    folder = directory()
    partial = folder / f"{key}.{os.getpid()}.{threading.get_ident()}.kernel"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(_checksum(key, code) + code)
        partial.replace(folder / f"{key}.kernel")
    with contextlib.suppress(OSError):
        partial.unlink()  # what a full disk has left of it
    if key.startswith("00"):  # one save in 256 pays for listing the folder
        with contextlib.suppress(OSError):
            trim(LIMIT_BYTES)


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
            path.unlink(missing_ok=True)
