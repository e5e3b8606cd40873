"""Gives a group the steps of an earlier one that differs only in its buffers.

Networks repeat their layers, and choosing and describing kernels costs far more than copying them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.steps import Arguments, Choose, Launch, Once, Step
from glassnet.codegen.templates.formula import Draft
from glassnet.codegen.templates.machine import Copy
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.ir import Value


class Situation(NamedTuple):
    """All that a template can see of a group."""

    form: Hashable
    names: list[Buffer | Value]
    """What `form` leaves out: the buffers, and the anchor's operands."""
    members: Sequence[Value]

    @staticmethod
    def of(
        group: Group, draft: Draft, operands: Sequence[tuple[Value, Strided, bool]]
    ) -> Situation:
        """`operands` are those that the template reads itself, with place and invariance."""
        names: dict[Any, int] = {}
        form: list[Hashable] = [group.shape, group.order, group.reduced, *draft.terms]
        form += tuple(draft.stores), tuple(draft.arguments)
        arrays = draft.arrays.copy()
        if (anchor := group.anchor) is not None:
            # A node's attributes may limit or choose its algorithms.
            attributes = anchor.origin and (anchor.origin.op, *anchor.origin.attrs.items())
            form += anchor.primitive, anchor.type, attributes
        for value, array, is_invariant in operands:
            form += names.setdefault(value, len(names)), value.type, is_invariant
            arrays.append(array)
        for buffer, offset, shape, strides in arrays:
            form += offset, shape, strides
            if buffer is not None:
                number = names.setdefault(buffer, len(names))
                form.append((number, buffer.dtype, buffer.size, buffer.lifetime))
        return Situation(tuple(form), list(names), group.members)


class Precedent(NamedTuple):
    """What templates have made of one situation."""

    names: list[Buffer | Value]
    steps: list[list[Step]]
    copies: list[tuple[Copy, Strided]]

    @staticmethod
    def of(
        situation: Situation,
        steps: Sequence[list[Step]],
        copies: dict[Copy, Strided],
        add_kernels: Callable[[], None],
    ) -> Precedent:
        """Call `add_kernels`, and note what that adds to `copies` and to each list of `steps`."""
        lengths, known = list(map(len, steps)), len(copies)
        add_kernels()
        latest = list(itertools.islice(reversed(copies.items()), len(copies) - known))
        return Precedent(situation.names, [each[n:] for each, n in zip(steps, lengths)], latest)

    def followed(self, situation: Situation, steps: Sequence[list[Step]]) -> dict[Copy, Strided]:
        """Add the steps for another situation of this form. Returns the copies that they make."""
        renaming = _Renaming(self.names, situation)
        for own, models in zip(steps, self.steps, strict=True):
            own += map(renaming.step, models)
        return {renaming.copy(copy): renaming.array(array) for copy, array in self.copies}


class _Renaming:
    def __init__(self, old: Sequence[Buffer | Value], new: Situation) -> None:
        self._names: dict[Any, Any] = dict(zip(old, new.names, strict=True))
        self._members = new.members

    def buffer(self, old: Buffer) -> Buffer:
        """A buffer that the template made is made anew, unless it is constant."""
        if old not in self._names:
            is_constant = old.lifetime is Lifetime.CONSTANT
            self._names[old] = old if is_constant else Buffer(old.dtype, old.size, old.lifetime)
        new: Buffer = self._names[old]
        return new

    def array(self, old: Strided) -> Strided:
        return Strided(old.buffer and self.buffer(old.buffer), old.offset, old.shape, old.strides)

    def copy(self, old: Copy) -> Copy:
        return Copy(self._names[old.value], old.form, old.source and self.array(old.source))

    def step(self, old: Step) -> Step:
        if isinstance(old, Launch):
            arguments = Arguments(
                [self.buffer(a) if type(a) is Buffer else a for a in old.arguments]
            )
            computes, copies = old.computes and self._members, old.copies and self.array(old.copies)
            return Launch(old.kernel, arguments, old.items, old.cycles, computes, copies)
        if isinstance(old, Choose):
            condition = old.condition
            if isinstance(condition, Strided):
                condition = self.array(condition)
            return Choose(
                condition, *(list(map(self.step, arm)) for arm in (old.then, old.otherwise))
            )
        assert isinstance(old, Once)
        return Once(list(map(self.step, old.body)))
