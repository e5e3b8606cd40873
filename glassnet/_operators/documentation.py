"""What `help` and editors show for an operator: its own words, and what its signature tells."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from glassnet.graph.operators.attributes import expected_form, format_attribute
from glassnet.graph.operators.registry import Attribute, Operator, Role, Slot, wants

_ROLES = {
    Role.WEIGHT: "a parameter",
    Role.LABEL: "a label, which inference does without",
    Role.AUXILIARY: "an auxiliary state",
    Role.UPDATED: "updated in place",
    Role.OWN_TYPE: "of any dtype",
}

_MEANINGS = {
    "clip_gradient": "the largest magnitude of a gradient's element; a negative one is no limit",
    "dilate": "the distance between a window's elements, on each spatial axis; () is 1",
    "exclude": "reduce over all axes but those in `axis`",
    "fix_gamma": "take `gamma` as 1",
    "global_pool": "make the window as large as the input",
    "grad_scale": "multiplies the gradient",
    "keepdims": "keep each reduced axis, with size 1",
    "kernel": "the window's size on each spatial axis",
    "layout": "the order of the axes: N is the batch, and C the channels",
    "lr": "the learning rate",
    "no_bias": "leave `bias` out",
    "num_filter": "the number of output channels",
    "num_group": "how many separate groups the channels form",
    "num_hidden": "the size of the result's last axis",
    "pad": "the padding at both ends of each spatial axis; () is none",
    "rescale_grad": "multiplies the gradient",
    "stride": "the step from one window to the next, on each spatial axis; () is 1",
    "transpose_a": "transpose the first operand",
    "transpose_b": "transpose the second operand",
    "use_global_stats": "use the moving statistics in training too",
    "wd": "the weight decay",
}
"""The attributes that mean the same wherever they occur."""


def text(operator: Operator) -> str:
    sections = [inspect.getdoc(operator.function) or ""]
    for title, lines in (("Inputs", _inputs(operator)), ("Attributes", _attributes(operator))):
        if body := "".join(f"\n    {line}" for line in lines):
            sections.append(f"{title}:{body}")
    return "\n\n".join([*sections, "\n".join(_notes(operator))]).strip()


def _inputs(operator: Operator) -> Iterator[str]:
    def describe(slot: Slot) -> str:
        facts = [fact for role, fact in _ROLES.items() if role in slot.role]
        if operator.signature.variadic:
            facts.append("several arrays, one after the other")
        if rule := operator.optional.get(slot.name):
            deciding = " and ".join(f"`{name}`" for name in wants(rule))
            facts.append(f"its presence depends on {deciding}")
        return f"{slot.name}: {'; '.join(facts)}" if facts else slot.name

    return map(describe, operator.signature.inputs)


def _attributes(operator: Operator) -> Iterator[str]:
    for name, attribute in operator.signature.attributes.items():
        yield f"{name}: {expected_form(attribute.annotation)}; {_default(attribute)}"
        if meaning := _MEANINGS.get(name):
            yield f"    {meaning[0].upper()}{meaning[1:]}."


def _default(attribute: Attribute) -> str:
    if attribute.default is inspect.Parameter.empty:
        return "required"
    return f"by default {format_attribute(attribute.default) or repr('')}"


def _notes(operator: Operator) -> Iterator[str]:
    if callable(operator.outputs) or operator.definer:
        yield "Its outputs depend on its attributes."
    elif len(operator.outputs) > 1:
        yield f"Outputs: {', '.join(operator.outputs)}."
    if operator.ignored:
        yield f"Accepted, without effect on the result: {', '.join(operator.ignored)}."
    if len(operator.names) > 1:
        yield f"Spellings: {', '.join(operator.names)}."
