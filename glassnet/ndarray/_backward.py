"""Walks a tape from its heads to its variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.runtime.memory.storage import Array

from ._tape import Gradients, ModeChange, Origin, TapeNode, Variable

if TYPE_CHECKING:
    from .ndarray import NDArray


class Sweep:
    """One backward pass.

    Attributes:
        variables: those that the heads depend on.
    """

    def __init__(
        self, heads: Sequence[NDArray], given: Gradients, train_mode: bool, records: bool = False
    ) -> None:
        """A head gradient that is not `given` is all ones."""
        self._seeds, self._mode = list(zip(heads, given)), ModeChange(records, train_mode)
        self._heads: list[Origin] = []
        for head in heads:
            if head._source is None:
                raise MXNetError(
                    "cannot differentiate an array that is not in a computational graph; compute "
                    "it inside `with autograd.record():`"
                )
            self._heads.append(head._source)
        self._uses = _uses_behind(self._heads)
        self.variables = [step for step in self._uses if isinstance(step, Variable)]
        if not self.variables:
            raise MXNetError("nothing that this was computed from has a gradient; see attach_grad")

    def accumulate(self, retain: bool) -> None:
        """Fill the variables' buffers."""
        with self._mode:
            self._accumulate(retain)

    def _accumulate(self, retain: bool) -> None:
        # A gradient that comes from one step is computed where it belongs.
        targets: dict[TapeNode, Array] = {
            each: each.gradient._to_write()
            for each in self.variables
            if each.request == "write"
            and self._uses[each] == 1
            and each.gradient.stype == "default"
        }
        found = self._run(self._uses, targets, retain)
        for variable in self.variables:
            buffer, total = variable.gradient, found.get((variable, 0))
            if total is None:
                if variable.request == "write":
                    buffer[...] = 0
            elif variable.request == "add":
                buffer += total
            elif total.stype != "default" or total._array is not targets.get(variable):
                total.copyto(buffer)
            variable.is_fresh = True

    def gradients(self, of: Sequence[Origin], retain: bool) -> list[NDArray | None]:
        """The gradients of some variables. Only the steps that lead to them are run."""
        leading = {step for step, _ in of}
        for step in self._uses:
            if any(source and source[0] in leading for source in step.sources):
                leading.add(step)
        with self._mode:
            return list(map(self._run(leading, {}, retain).get, of))

    def _run(
        self, steps: Collection[TapeNode], targets: dict[TapeNode, Array], retain: bool
    ) -> dict[Origin, NDArray]:
        arrived: dict[Origin, NDArray] = {}

        def send(source: Origin, gradient: NDArray | None) -> None:
            if gradient is not None:
                earlier = arrived.get(source)
                arrived[source] = gradient if earlier is None else earlier + gradient

        for source, (head, seed) in zip(self._heads, self._seeds, strict=True):
            shape, context, dtype = head.shape, head.context, np.dtype(head.dtype)
            if seed is None:
                send(
                    source, head._wrap(Array(shape, dtype, device=context._device).fill(1), context)
                )
            else:
                send(source, conformed("a head gradient", seed, shape, context, dtype))
        for step in reversed(self._uses):
            if not (step.wanted and step in steps):
                continue
            given = [arrived.pop((step, index), None) for index in range(step.count)]
            sources = [each for each in step.sources if each and each[0].is_tracked]
            parts = step.pull(given, [targets.get(each[0]) for each in sources])
            for source, part in zip(sources, parts):
                send(source, part)
            if not retain:
                step.release()
        return arrived


def conformed(what: str, array: NDArray, shape: tuple[int, ...], ctx: Any, dtype: Any) -> NDArray:
    """A dense copy of a user's gradient, in exactly the type that compiled code will read."""
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        raise ArgumentError(f"{what} should have shape {shape}, but has {array.shape}")
    return array.tostype("default")._reshaped(shape).astype(dtype, copy=False).as_in_context(ctx)


def _uses_behind(heads: Sequence[Origin]) -> dict[TapeNode, int]:
    """How often each tracked step is used, depth first, with a step after its sources.

    MXNet's backward takes the reverse of this order, which shows in the statistics of a BatchNorm
    that is called twice.
    """
    uses: dict[TapeNode, int] = {}
    stack: list[tuple[TapeNode | None, Iterator[Origin | None]]] = [(None, iter(heads))]
    while stack:
        for source in stack[-1][1]:
            if source is None or not (step := source[0]).is_tracked:
                continue
            if step.is_released:
                raise MXNetError(
                    "this computational graph was released by an earlier backward; give that one "
                    "retain_graph=True"
                )
            if step in uses:
                uses[step] += 1
            elif step.sources:
                stack.append((step, iter(step.sources)))
                break
            else:
                uses[step] = 1
        else:
            if (finished := stack.pop()[0]) is not None:
                uses[finished] = 1
    return uses
