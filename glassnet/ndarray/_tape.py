"""What autograd remembers: the steps that arrays came from, and each thread's mode."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.runtime.memory.storage import Array

if TYPE_CHECKING:
    from .ndarray import NDArray

REQUESTS = ("write", "add", "null")

Origin: TypeAlias = "tuple[TapeNode, int]"
"""A step, and which of its outputs an array is."""
Gradients: TypeAlias = "Sequence[NDArray | None]"

_serials = itertools.count()


class _Mode(threading.local):
    recording = False
    training = False
    is_special = False
    """Whether either is on, so that a plain call makes one test."""

    def set(self, recording: bool, training: bool) -> None:
        self.recording, self.training, self.is_special = recording, training, recording or training


mode = _Mode()


class ModeChange:
    """Changes the mode for a `with` block. None leaves a setting alone."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._recording, self._training = recording, training
        self._before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._before.append((mode.recording, mode.training))
        self._set(self._recording, self._training)

    def __exit__(self, *exception: object) -> None:
        self._set(*self._before.pop())

    def _set(self, recording: bool | None, training: bool | None) -> None:
        mode.set(
            mode.recording if self._recording is None else bool(recording),
            mode.training if self._training is None else bool(training),
        )


class TapeNode:
    """One recorded operation. Steps point only to earlier ones, so a tape dies with its outputs.

    Attributes:
        sources: where each input came from, if anywhere.
        is_tracked: whether a gradient can flow from it to a variable.
        wanted: the positions of the inputs through which a gradient can reach a variable.
    """

    __slots__ = ("count", "is_released", "is_tracked", "serial", "sources", "wanted")

    is_tracked: bool

    def __init__(self, inputs: Sequence[NDArray]) -> None:
        self.sources = sources = list(map(source_of, inputs))
        self.wanted = tuple([i for i, each in enumerate(sources) if each and each[0].is_tracked])
        self.is_tracked, self.is_released = bool(self.wanted), False
        self.serial, self.count = next(_serials), 1

    def produce(self, outputs: Sequence[NDArray]) -> None:
        self.count = len(outputs)
        for index, output in enumerate(outputs):
            output._source = self, index

    def pull(self, gradients: Gradients, targets: Sequence[Array | None]) -> Gradients:
        """The gradients of the `wanted` inputs, from those of the outputs.

        They may be computed into `targets`. If the thread is recording, they are recorded too.
        None, on either side, means that no gradient flows; so does an empty result.
        """
        raise NotImplementedError

    def release(self) -> None:
        """Let go of all that was kept for `pull`. The outputs are constants from now on."""
        self.is_released, self.sources = True, []

    def rebuild(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The outputs as symbols, from the inputs as symbols."""
        raise MXNetError(
            "get_symbol is not supported yet for assignments, array indices, gradients and "
            "autograd.Function"
        )


class Variable(TapeNode):
    """Where gradients end: an array that was given a buffer for them."""

    __slots__ = ("gradient", "is_fresh", "request")

    def __init__(self, gradient: NDArray, request: str) -> None:
        if request not in REQUESTS:
            raise MXNetError(f"grad_req is one of {REQUESTS}, not {request!r}")
        super().__init__(())
        self.gradient, self.request, self.is_tracked = gradient, request, request != "null"
        self.is_fresh = False
        """Whether backward has filled the buffer since a Trainer last used it."""


class Linear(TapeNode):
    """A view, a copy or a selection. Its adjoint is another, and it keeps no values."""

    __slots__ = ("_adjoint", "_symbolic")

    def __init__(
        self,
        input: NDArray,
        output: NDArray,
        adjoint: Callable[[NDArray], NDArray],
        symbolic: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__((input,))
        self._adjoint, self._symbolic = adjoint, symbolic
        output._source = self, 0

    def pull(self, gradients: Gradients, targets: Sequence[Array | None]) -> Gradients:
        return [None if each is None else self._adjoint(each) for each in gradients]

    def rebuild(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return super().rebuild(inputs) if self._symbolic is None else [self._symbolic(*inputs)]


def source_of(array: NDArray) -> Origin | None:
    source = array._source
    return None if source is None or source[0].is_released else source


def is_tracked(array: NDArray) -> bool:
    """Whether a gradient can flow from `array` to a variable."""
    source = source_of(array)
    return source is not None and source[0].is_tracked


def records_write(target: NDArray, inputs: Sequence[NDArray]) -> bool:
    """Whether a recording thread must record that `target` is overwritten from `inputs`.

    Its views would not hear of that, so it is refused for an array that is part of the record.
    """
    if not is_tracked(target) and not any(map(is_tracked, inputs)):
        return False
    if source_of(target) is not None:
        raise MXNetError(
            "in-place operations (+=, x[:] = y, out=) on a recorded array are not supported while "
            "autograd records; write x = x + y, or use autograd.pause()"
        )
    return True


def overwritten(what: str) -> MXNetError:
    return MXNetError(
        f"{what} was overwritten after it was recorded, but backward still needs its value; "
        "change a copy, or change it after backward"
    )
