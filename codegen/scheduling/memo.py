"""Runs a template once for all the groups that differ only in their buffers.

Networks repeat their layers, and choosing and describing kernels costs far more than copying them.
A template is shown stand-ins that are rebuilt from the memo's key, so it cannot depend on a fact
that the key leaves out.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.steps import Arguments, Choose, Launch, Once, Step
from glassnet.codegen.templates.emitter import Copy, Emitter, Templates
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.graph import primitives as p
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.analyses.layout import Order
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import BOOL, DType
from glassnet.graph.ir import Primitive, Type, Value
from glassnet.graph.primitives.views import repeated_scalar

_Array = tuple[int | None, Dim, Shape, Shape]
"""A `Strided` with its buffer's number."""


class _Key(NamedTuple):
    shape: Shape
    order: Order
    reduced: tuple[int, ...]
    terms: tuple[Term, ...]
    stores: tuple[tuple[int, int], ...]
    arguments: tuple[Any, ...]
    arrays: tuple[_Array, ...]
    anchor: tuple[Primitive, tuple[int, ...], Type] | None
    """With its operands' numbers."""
    operands: tuple[tuple[Type, _Array | None, bool], ...]
    """Each with its place, if the template reads it there, and whether it is invariant."""
    buffers: tuple[tuple[DType, Dim, Lifetime], ...]
    is_prepared: bool


class _Expansion(NamedTuple):
    stand_ins: list[Buffer | Value]
    emitted: Emitter


class TemplateMemo:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._expansions: dict[_Key, _Expansion] = {}

    def add_kernels(self, draft: Draft, group: Group) -> None:
        emitter, anchor = self._emitter, group.anchor
        read = () if anchor is None or anchor.primitive.slides(anchor) else anchor.operands
        is_scalar = any(repeated_scalar(each) is not None for each in read)
        if emitter.is_in_loop or is_scalar or not emitter.copied.isdisjoint(read):
            # Its steps depend on those around it, so they are of no use to another group.
            return emitter.templates.add_kernels(emitter, draft, group)
        key, originals = self._key(draft, group, read)
        if (found := self._expansions.get(key)) is None:
            found = self._expansions[key] = _expand(key, emitter.options, emitter.templates)
        renaming = _Renaming(dict(zip(found.stand_ins, originals, strict=True)), group.members)
        emitter.current += map(renaming.step, found.emitted.current)
        if not key.is_prepared:
            emitter.preparation += map(renaming.step, found.emitted.preparation)
        for copy, array in found.emitted.copies.items():
            emitter.shared(renaming.copy(copy), functools.partial(renaming.array, array))
        return None

    def _key(
        self, draft: Draft, group: Group, read: Sequence[Value]
    ) -> tuple[_Key, list[Buffer | Value]]:
        """The key, and the buffers and the operands that it only numbers."""
        emitter, anchor = self._emitter, group.anchor
        buffers: dict[Buffer, int] = {}

        def numbered(array: Strided) -> _Array:
            buffer, offset, shape, strides = array
            number = None if buffer is None else buffers.setdefault(buffer, len(buffers))
            return number, offset, shape, strides

        operands = [] if anchor is None else list(dict.fromkeys(anchor.operands))
        places = {value: numbered(emitter.locate(value)) for value in read}
        key = _Key(
            group.shape,
            group.order,
            group.reduced,
            tuple(draft.terms),
            tuple(draft.stores),
            tuple(draft.arguments),
            tuple(map(numbered, draft.arrays)),
            None
            if anchor is None
            else (anchor.primitive, tuple(map(operands.index, anchor.operands)), anchor.type),
            tuple([(x.type, places.get(x), x in emitter.invariants) for x in operands]),
            tuple([(each.dtype, each.size, each.lifetime) for each in buffers]),
            emitter.current is emitter.preparation,
        )
        return key, [*buffers, *operands]


def _expand(key: _Key, options: Options, templates: Templates) -> _Expansion:
    buffers = [Buffer(*each) for each in key.buffers]

    def strided(array: _Array) -> Strided:
        return Strided(None if array[0] is None else buffers[array[0]], *array[1:])

    draft = Draft(key.shape)
    draft.terms, draft.stores = list(key.terms), list(key.stores)
    draft.arguments, draft.arrays = Arguments(key.arguments), list(map(strided, key.arrays))
    values, anchor = [p.placeholder("operand", type) for type, _, _ in key.operands], None
    if key.anchor is not None:
        primitive, numbers, type = key.anchor
        anchor = Value(primitive, tuple(values[number] for number in numbers), type)
    members = [p.placeholder("member", Type((), BOOL))]
    steps: list[Step] = []
    emitter = Emitter(
        options,
        templates,
        current=steps,
        preparation=steps if key.is_prepared else [],
        located={x: strided(place) for x, (_, place, _) in zip(values, key.operands) if place},
        invariants={x for x, (_, _, is_invariant) in zip(values, key.operands) if is_invariant},
    )
    group = Group(members, key.shape, key.order, key.is_prepared, anchor, key.reduced)
    templates.add_kernels(emitter, draft, group)
    return _Expansion([*buffers, *values], emitter)


class _Renaming(NamedTuple):
    """From stand-ins to the buffers and the values of one group."""

    originals: dict[Any, Any]
    members: Sequence[Value]

    def buffer(self, old: Buffer) -> Buffer:
        """A buffer that the template made is made anew, unless it is constant."""
        if old not in self.originals:
            is_constant = old.lifetime is Lifetime.CONSTANT
            self.originals[old] = old if is_constant else dataclasses.replace(old)
        new: Buffer = self.originals[old]
        return new

    def array(self, old: Strided) -> Strided:
        return Strided(old.buffer and self.buffer(old.buffer), old.offset, old.shape, old.strides)

    def copy(self, old: Copy) -> Copy:
        return Copy(self.originals[old.value], old.form, old.source and self.array(old.source))

    def step(self, old: Step) -> Step:
        if isinstance(old, Launch):
            arguments = Arguments(
                [self.buffer(a) if type(a) is Buffer else a for a in old.arguments]
            )
            computes, copies = old.computes and self.members, old.copies and self.array(old.copies)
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
