"""What attention does between its two products, as a formula."""

from __future__ import annotations

from collections.abc import Callable

from glassnet.codegen.memory import Strided
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Term, ValueDraft
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.ir import Value
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.views import View, repeated_scalar


def draft_weights(
    emitter: Emitter, value: Value, locate: Callable[[Value], Strided]
) -> tuple[ValueDraft, int]:
    """A draft whose first term is the score, and the weight's term. `locate` finds any mask."""
    attention = value.primitive
    assert isinstance(attention, Attention)
    draft = emitter.draft(attention.scores.shape)
    draft.define(attention.scores, Term("anchor", FLOAT32))
    for inner, outer in zip(attention.body.inputs[3:], value.operands[3:]):
        if repeated_scalar(outer) is None:
            draft.alias(inner, draft.load(locate(outer), outer.dtype))
        else:
            draft.alias(inner, draft.read(outer))
    for step in attention.steps:
        if not isinstance(step.primitive, View):
            draft.compute(step)
    return draft, draft.read(attention.steps[-1])
