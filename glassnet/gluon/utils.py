"""Helpers for training on several contexts, for hooks and for downloads."""

from __future__ import annotations

import functools
import hashlib
import itertools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet import autograd, ndarray
from glassnet import context as contexts
from glassnet._formats import files
from glassnet._operators import functions
from glassnet._support.errors import MXNetError
from glassnet._support.semantics import as_asked, semantics
from glassnet.graph.dtypes import is_half
from glassnet.ndarray import NDArray

from ._for_libraries import _get_repo_file_url as _get_repo_file_url
from ._for_libraries import _get_repo_url as _get_repo_url

__all__ = [
    "HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known",
    "split_and_load", "split_data",
]  # fmt: skip

_CHUNK_BYTES = 2**20
_TIMEOUT_SECONDS = 60


def split_data(
    data: Any, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """`num_slice` parts of a batch: views along axis 0, and copies along any other.

    Without `even_split`, the first may be longer.
    """
    if not isinstance(data, NDArray):
        data = _array(data)
    size = data.shape[batch_axis]
    if not 0 < num_slice <= size or (even_split and size % num_slice):
        advice = "; even_split=False allows unequal ones" if 0 < num_slice <= size else ""
        raise ValueError(
            f"axis {batch_axis} of shape {data.shape} cannot be cut into {num_slice} parts{advice}"
        )
    length, longer = divmod(size, num_slice)
    bounds = (index * length + min(index, longer) for index in range(num_slice + 1))
    if batch_axis == 0:
        return [data[start:stop] for start, stop in itertools.pairwise(bounds)]
    return [data.slice_axis(batch_axis, *pair) for pair in itertools.pairwise(bounds)]


def split_and_load(
    data: Any, ctx_list: contexts._Spec, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """`split_data`, with one part on each context."""
    places = contexts._parse_all(ctx_list)
    if not isinstance(data, NDArray):
        data = _array(data, places[0])
    parts = [data] if len(places) == 1 else split_data(data, len(places), batch_axis, even_split)
    return [part.as_in_context(context) for part, context in zip(parts, places)]


def _array(data: Any, ctx: contexts._Spec = None) -> NDArray:
    made: NDArray = (functions.numpy() if semantics.array else ndarray).array(data, ctx=ctx)
    return made


def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> Any:
    """Scale `arrays` in place so that their joint 2-norm is at most `max_norm`.

    Returns the norm that they had: as a number with `check_isfinite`, or else as an NDArray.
    """
    if not arrays:
        raise ValueError("clip_global_norm needs at least one array")
    with autograd.pause():
        stored: list[Any] = [each if each.stype == "default" else each.data for each in arrays]
        wide = (
            each.astype(np.float32) if is_half(np.dtype(each.dtype)) else each for each in stored
        )
        norm = math.hypot(*(float(each.norm().asscalar()) for each in wide))
        if check_isfinite and not math.isfinite(norm):
            warnings.warn("the norm is nan or inf, so clipping gives no valid result", stacklevel=2)
        if (scale := max_norm / (norm + 1e-8)) < 1:
            for array in arrays:
                array *= scale
    total = ndarray.array([norm], arrays[0].context, np.result_type(arrays[0].dtype, np.float32))
    return total.asscalar() if check_isfinite else as_asked(total)


def check_sha1(filename: files.FileName, sha1_hash: str) -> bool:
    """Whether the file has this SHA-1 digest, in hexadecimal digits."""
    digest = hashlib.sha1(usedforsecurity=False)
    with files.reading(filename) as file:
        for chunk in iter(functools.partial(file.read, _CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash.lower()


def replace_file(src: files.FileName, dst: files.FileName) -> None:
    """Move a file over another in one step."""
    os.replace(src, dst)


def download(
    url: str,
    path: files.FileName | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch `url` into the file or folder `path`, and return the file's name.

    A file that is there already, and has `sha1_hash` if that is given, is kept unless `overwrite`.
    A download that fails leaves it as it was.
    """
    import urllib.parse

    parts = urllib.parse.urlsplit(url)
    if retries < 0:
        raise ValueError(f"retries cannot be negative, but is {retries}")
    name = "" if path is None else os.path.expanduser(files.file_name(path))
    if not name or os.path.isdir(name):
        if (last := os.path.basename(parts.path)) in ("", ".", ".."):
            raise ValueError(f"{url} does not end in a file's name; give one as path")
        name = os.path.join(name, last)
    if not overwrite and os.path.exists(name) and (not sha1_hash or check_sha1(name, sha1_hash)):
        return name
    if parts.scheme not in ("http", "https"):
        raise ValueError(f"download takes an http or https address, not {url!r}")
    if not verify_ssl:
        warnings.warn("verify_ssl=False: the server's identity is not checked", stacklevel=2)
    os.makedirs(os.path.dirname(os.path.abspath(name)), exist_ok=True)
    for remaining in range(retries, -1, -1):
        try:
            _fetch(url, name, sha1_hash, verify_ssl)
            break
        except MXNetError:
            if not remaining:
                raise
    return name


def _fetch(url: str, name: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    import http.client
    import ssl
    import urllib.request

    security = ssl.create_default_context()
    if not verify_ssl:
        security.check_hostname, security.verify_mode = False, ssl.CERT_NONE
    digest = hashlib.sha1(usedforsecurity=False)
    with files.atomic_write(name) as file:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS, context=security) as reply:
                while chunk := reply.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
                if reply.length:
                    raise MXNetError(f"cannot download {url}: the reply was cut short")
        except (OSError, http.client.HTTPException) as error:
            raise MXNetError(f"cannot download {url}: {error}") from None
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise MXNetError(f"{url} has the SHA-1 digest {digest.hexdigest()}, not {sha1_hash}")


class HookHandle:
    """Removes a hook: by `detach`, or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[int, Callable[..., Any]] | None = None
        self._key = 0

    def attach(self, hooks_dict: dict[int, Callable[..., Any]], hook: Callable[..., Any]) -> None:
        if self._hooks is not None:
            raise ValueError("this handle has a hook already")
        self._hooks, self._key = hooks_dict, max(hooks_dict, default=0) + 1
        hooks_dict[self._key] = hook

    def detach(self) -> None:
        if self._hooks is not None:
            self._hooks.pop(self._key, None)
            self._hooks = None

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a shape has no axis of unknown size. Only among NumPy's shapes is `()` known."""
    return shape is not None and (min(shape) > 0 if shape else semantics.shape)


def _indent(text: str, spaces: int) -> str:
    """`text` with all lines but the first indented."""
    return text.replace("\n", "\n" + " " * spaces)
