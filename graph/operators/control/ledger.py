"""Calls the code of `Custom` operators, and remembers one forward pass of those calls.

The compiler repeats a forward pass wherever that suits it: to go back through a
loop, or for a backward pass that was not announced. The user's code need not be pure, so it runs
only the first time, and the ledger answers for it from then on.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import DType, Tensor

Sizes = tuple[int, ...]
Types = tuple[tuple[Sizes, DType], ...]

PER_STEP = "\0item or state"
"""The holder of what a loop gives to one step. No variable can have this name."""


class Outcome(NamedTuple):
    results: list[Tensor]
    """The outputs, or else the arguments' gradients, and then the states."""
    written: dict[int, Tensor]
    """The arguments that it has changed, by position."""


class Implementation(Protocol):
    """Computes a node at one set of types. It may keep things from forward for backward."""

    def forward(
        self, training: bool, arguments: Sequence[Tensor], states: Sequence[Tensor]
    ) -> Outcome: ...

    def backward(self, needed: Mapping[int, Tensor], states: Sequence[Tensor]) -> Outcome:
        """From the arrays at `Description.needed_by_backward`."""


class Description(Protocol):
    """A custom operator with its attributes. Types come as arguments, outputs, then states."""

    arguments: Sequence[str]
    outputs: Sequence[str]
    states: Sequence[str]

    def infer_shapes(self, arguments: tuple[Sizes, ...]) -> Sequence[Sizes]:
        """`()` stands for an unknown shape."""

    def infer_dtypes(self, arguments: Sequence[DType | None]) -> Sequence[DType | None]: ...

    def needed_by_backward(self) -> Collection[int]:
        """Positions among the outputs' gradients, the arguments and the outputs."""

    def implement(self, types: Types, context: Any) -> Implementation: ...

    def renewed(self) -> Description:
        """An equal one that shares no object of the user's with this one."""


Implementations: TypeAlias = dict[Description, tuple[Types, Implementation]]


class Site(NamedTuple):
    """A node, as one trace found it."""

    description: Description
    types: Types
    holders: Sequence[str | None]
    """For each argument, the variable that it is, `PER_STEP`, or None for a node's output."""
    needed: Sequence[int]
    """`Description.needed_by_backward`, in order."""
    is_enclosed: bool

    def needed_variables(self) -> dict[int, str]:
        """Those of `needed` that are variables, with their names."""
        holders = enumerate(self.holders, len(self.description.outputs))
        return {i: name for i, name in holders if i in self.needed and name and name != PER_STEP}


class _Answered(NamedTuple):
    implementation: Implementation
    outcome: Outcome


class Ledger:
    """The calls of one forward pass, each known by its node and the step of the loops around it.

    Args:
        context: where the caller runs, which only the descriptions understand.
        kept: an executor's implementations. As in MXNet, any other caller gets new ones for each
            pass, and so does each step of a loop.
        is_eager: the call stands for a new node, although its network is a cached one.
    """

    def __init__(
        self, context: Any = None, kept: Implementations | None = None, is_eager: bool = False
    ) -> None:
        self._context, self._kept, self._is_eager = context, kept, is_eager
        self._calls: dict[tuple[Description, int], _Answered] = {}
        self._needed: set[str] = set()
        self._written: set[str] = set()
        self.read: Callable[[str], Tensor]
        """Gives a variable's present values. The caller sets it before a backward pass."""
        self.undelivered: dict[str, Tensor] = {}
        """What has been written to variables, until the caller takes it for their arrays."""

    @property
    def read_by_backward(self) -> set[str]:
        """The variables that backward will `read`, other than those that the calls have written."""
        return self._needed - self._written

    def forward(
        self, site: Site, step: int, training: bool, inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """The outputs, the states, and the arguments as the call has left them."""
        key, count = (site.description, step), len(site.holders)
        if key not in self._calls:
            implementation = self._implementation(site)
            outcome = implementation.forward(training, inputs[:count], inputs[count:])
            self._note_writes(site, outcome)
            self._needed.update(site.needed_variables().values())
            self._calls[key] = _Answered(implementation, outcome)
        results, written = self._calls[key].outcome
        return [*results, *map(written.get, range(count), inputs)]

    def backward(
        self, site: Site, step: int, needed: Mapping[int, Tensor], states: Sequence[Tensor]
    ) -> list[Tensor]:
        """The arguments' gradients, and the states.

        It sees variables as they are by now: a label may be set after the forward pass.
        """
        latest = {
            position: self.undelivered[name] if name in self.undelivered else self.read(name)
            for position, name in site.needed_variables().items()
        }
        implementation = self._calls[site.description, step].implementation
        outcome = implementation.backward({**needed, **latest}, states)
        self._note_writes(site, outcome)
        return outcome.results

    def _implementation(self, site: Site) -> Implementation:
        description, types = site.description, site.types
        kept = {} if self._kept is None or site.is_enclosed else self._kept
        if description not in kept or kept[description][0] != types:
            maker = description.renewed() if self._is_eager else description
            kept[description] = types, maker.implement(types, self._context)
        return kept[description][1]

    def _note_writes(self, site: Site, outcome: Outcome) -> None:
        for position, values in outcome.written.items():
            if (holder := site.holders[position]) == PER_STEP:
                raise MXNetError(
                    f"it wrote to in_data[{position}], and a write to a loop's item or state is "
                    "not supported; change a copy"
                )
            if holder is not None:
                self._written.add(holder)
                self.undelivered[holder] = values


current: ContextVar[Ledger] = ContextVar("ledger")


@contextlib.contextmanager
def using(ledger: Ledger, names: Sequence[str], arrays: Sequence[Any]) -> Iterator[None]:
    """Make calls through `ledger`. What they write to variables reaches the `Array`s later."""
    ledger.read = lambda name: arrays[names.index(name)].read()
    token = current.set(ledger)
    try:
        yield
    finally:
        current.reset(token)
        while ledger.undelivered:
            name, values = ledger.undelivered.popitem()
            arrays[names.index(name)].assign(values)
