"""Records tensors in an .npz file, and compares two such files."""

from __future__ import annotations

import collections
import contextlib
import math
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from glassnet._formats import files
from glassnet._formats.files import FileName
from glassnet._formats.open_formats import NPZ_DAMAGE
from glassnet._inspection.monitors.targets import Target, regular_expression, watching
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet._support.text import printable
from glassnet.executor._programs import Observer
from glassnet.graph.dtypes import FLOAT64, Tensor, is_numeric, is_real
from glassnet.graph.network.nodes import Side, Tap
from glassnet.graph.network.sources import Watch
from glassnet.ndarray import NDArray

_ESCAPED = re.compile(r"[%#/\\:\x00-\x1f\ud800-\udfff]")
"""What would make a member's name a path, cut it short, or look like a repetition's number."""
_LONGEST_FIELD = 2**16 - 1


@contextlib.contextmanager
def record(
    target: Target, path: FileName, pattern: str = "", inside_loops: bool = False
) -> Iterator[None]:
    """Save the variables, outputs and gradients of every run of `target` in an .npz file.

    A tensor's key is its name, with `%`, `#`, `/`, `\\`, `:` and control characters escaped as in a
    URL. When a name comes again, its keys end in `#2`, `#3` and so on. If the block fails, the file
    holds what came before.

    Args:
        target: a loaded model, a Gluon block, an executor, or a bound module.
        pattern: a regular expression that must match from the start of a tensor's name.
        inside_loops: also save what each step of a loop, and a branch, computes.
    """
    matches = regular_expression(pattern).match
    watch = Watch(matches, inputs_too=True, real=True, inside_loops=bool(inside_loops))
    counts: collections.Counter[str] = collections.Counter()
    failure = None

    def make_observer() -> Observer:
        variables: set[str] = set()

        def start_run(_: object) -> bool:
            variables.clear()
            return True

        def save(tap: Tap, array: NDArray) -> None:
            is_variable = tap.side is Side.VARIABLE
            if tap.side is Side.INPUT or (is_variable and tap.name in variables):
                return  # it is in the file already
            variables.update([tap.name] if is_variable else [])
            counts[tap.name] += 1
            node = tap.entry.node if is_variable else tap.node
            _write(archive, _key(tap.name, counts[tap.name]), node.name, array._array.read())

        return Observer(save, watch, start_run)

    with (
        watching(target, make_observer),
        files.atomic_write(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        try:
            yield
        except BaseException as error:
            if not counts:
                raise
            failure = error
    if failure is not None:
        raise failure


def _escaped(name: str) -> str:
    return _ESCAPED.sub(lambda match: quote(match[0], "", errors="surrogatepass"), name)


def _key(name: str, count: int) -> str:
    return _escaped(name) + (f"#{count}" if count > 1 else "")


def _write(archive: zipfile.ZipFile, key: str, node: str, values: Tensor) -> None:
    member = zipfile.ZipInfo(f"{key}.npy")
    if len(member.filename.encode()) > _LONGEST_FIELD:
        raise MXNetError(f"the name {key[:40]}... is too long for an .npz file")
    member.comment = _escaped(node).encode()
    with archive.open(member, "w", force_zip64=True) as file:
        np.lib.format.write_array(file, values, allow_pickle=False)


class Difference(NamedTuple):
    """How one tensor differs between two recordings."""

    key: str
    node: str
    """The name of the node that it belongs to."""
    largest: float
    """The largest absolute difference. It is infinite where numbers cannot be compared."""
    detail: str

    def __str__(self) -> str:
        return printable(f"{self.key} (node {self.node}): {self.detail}")


def compare(
    first: FileName, second: FileName, rtol: float = 0.0, atol: float = 0.0
) -> list[Difference]:
    """The tensors that differ, in the order of computation; then those that one file lacks.

    Elements agree as in `numpy.isclose`, and NaN agrees with NaN.
    """
    if not (rtol >= 0 and atol >= 0):
        raise ArgumentError(f"tolerances cannot be negative, but rtol={rtol} and atol={atol}")
    with opened(first) as left, opened(second) as right:
        if left.nodes.keys().isdisjoint(right.nodes):
            raise MXNetError(f"{left.name} and {right.name} have no tensor in common")
        found = [
            Difference(key, node, *gap)
            for key, node in left.nodes.items()
            if key in right.nodes and (gap := _gap(left.read(key), right.read(key), rtol, atol))
        ]
        return found + [
            Difference(key, node, math.inf, f"only in {one.name}")
            for one, other in ((left, right), (right, left))
            for key, node in one.nodes.items()
            if key not in other.nodes
        ]


def _gap(left: Tensor, right: Tensor, rtol: float, atol: float) -> tuple[float, str] | None:
    if left.shape != right.shape:
        return math.inf, f"its shape is {left.shape} against {right.shape}"
    with np.errstate(all="ignore"):
        differs = left != right  # exact, even for integers that float64 cannot hold
        if rtol or atol or is_real(left.dtype):
            wide = left.astype(FLOAT64), right.astype(FLOAT64)
            differs &= ~np.isclose(*wide, rtol, atol, equal_nan=True)
        if not differs.any():
            return None
        gaps = np.where(differs, np.abs(left.astype(FLOAT64) - right), -1)
    gaps[np.isnan(gaps)] = math.inf
    at = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    count = f"{np.count_nonzero(differs):,} of {differs.size:,} elements differ"
    return float(gaps[at]), (
        f"{count}, by up to {gaps[at]:.3g}: {left[at]!s} against {right[at]!s} at {at}"
    )


class _Recording:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self.name, self._archive = name, archive
        self.nodes = {
            member.filename[:-4]: unquote(member.comment) or member.filename[:-4]
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }

    def read(self, key: str) -> Tensor:
        try:
            with self._archive.open(f"{key}.npy") as file:
                values: Tensor = np.lib.format.read_array(file, allow_pickle=False)
        except NPZ_DAMAGE as error:
            problem = f"{key:.200} cannot be read as an array: {error!s:.200}"
            raise MXNetError(f"{self.name}: {problem}") from None
        if not is_numeric(values.dtype):
            raise MXNetError(f"{self.name}: {key} holds {values.dtype}, not real numbers")
        return values


@contextlib.contextmanager
def opened(path: FileName) -> Iterator[_Recording]:
    name = files.file_name(path)
    with files.reading(name) as file:
        kind = files.recognise(file.peek(files.HEAD_BYTES))
        try:
            archive = zipfile.ZipFile(file)
        except NPZ_DAMAGE:
            is_telling = kind not in (None, files.Kind.ARCHIVE)
            reason = f"it is {kind}" if is_telling else "it may be cut short"
            raise MXNetError(f"{name} is not an .npz file: {reason}") from None
        with archive:
            yield _Recording(name, archive)
