"""Makes the conversions to and from bytes short, and puts them where nothing wide is stored."""

from __future__ import annotations

from glassnet.graph import primitives as p
from glassnet.graph.analyses.affine import BYTES, as_affine
from glassnet.graph.dtypes import FLOAT32, INT16, INT32, UINT8
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives.elementwise import Cast, Elementwise, Map
from glassnet.graph.primitives.views import Concatenate, behind_views, literal, repeated_scalar

_LONGEST_CONVERSION = 8


def before_joining(narrow: Value) -> Value | None:
    """Converts the parts of a concatenation in its place, so that no wide one is stored."""
    steps = [narrow]
    while isinstance((source := steps[-1].operands[0]).primitive, Elementwise):
        if len(steps) > _LONGEST_CONVERSION or None in map(repeated_scalar, source.operands[1:]):
            return None
        steps.append(source)
    if not isinstance(source.primitive, Concatenate):
        return None
    if not (source.dtype in BYTES or any(map(as_affine, source.operands))):
        return None

    def converted(part: Value) -> Value:
        for step in reversed(steps):
            numbers = (behind_views(each) for each in step.operands[1:])
            part = step.primitive(part, *(p.broadcast_to(each, part.shape) for each in numbers))
        return part

    return source.primitive(*map(converted, source.operands))


def quantize_directly(graph: Graph) -> Graph:
    """`uint8(clip(rint(x) + zero, 0, top))` takes a third of the work if it clips first."""

    def rule(value: Value) -> Value | None:
        if value.primitive != Cast(UINT8) or value.operands[0].dtype != FLOAT32:
            return None
        raised, top = _operands_of("minimum", value.operands[0])
        shifted, bottom = _operands_of("maximum", raised)
        rounded, zero = _operands_of("add", shifted)
        if top is None or bottom is None or rounded.primitive != Map("rint"):
            return None
        whole = p.scalar(0, INT32) if zero is None else _as_byte(zero)
        if whole is None or literal(bottom) != 0 or literal(top) not in range(256):
            return None
        bounds = ((int(literal(each) or 0) - whole).astype(FLOAT32) for each in (bottom, top))
        steps = p.apply("nearest_within", *_with_step(rounded.operands[0]), *bounds).astype(INT32)
        return (steps if zero is None else steps + whole).astype(UINT8)

    return rewrite(graph, rule) if any(value.dtype == UINT8 for value in graph.values) else graph


def _with_step(quotient: Value) -> tuple[Value, Value]:
    """A dividend and an ordinary divisor. Dividing by that needs no slow instruction."""
    dividend, divisor = _operands_of("divide", quotient)
    if divisor is not None and 2**-60 < (literal(divisor) or 0) < 2**60:
        return dividend, divisor
    return quotient, p.scalar(1, FLOAT32)


def _operands_of(function: str, value: Value) -> tuple[Value, Value | None]:
    """Its two operands, if `value` is that function of them, and else itself."""
    is_such = value.primitive == Map(function)
    return (value.operands[0], value.operands[1]) if is_such else (value, None)


def _as_byte(zero: Value) -> Value | None:
    """As an int32 scalar, if it is sure to be one uint8."""
    if (number := literal(zero)) in range(256):
        return p.scalar(int(number or 0), INT32)
    scalar = repeated_scalar(zero)
    if scalar is None or not isinstance(scalar.primitive, Cast):
        return None
    return scalar.operands[0].astype(INT32) if scalar.operands[0].dtype == UINT8 else None


def dequantize_late(graph: Graph) -> Graph:
    """Moves each conversion of stored integers to its first reader, with which it then fuses.

    Where it stood, it would fuse with what stores them, and be stored too. With no product in
    between, the two fuse anyway, and the reader takes the steps that the integers were made from.
    """
    if not any(value.dtype in BYTES for value in graph.values):
        return graph
    late = {x for x in graph.values if isinstance(x.primitive, Elementwise) and as_affine(x)}
    # What a product reads in 16 bits serves the other readers too.
    halved = {x.operands[0]: x for x in graph.values if x.primitive == Cast(INT16)}
    copies, outputs = {value: value for value in graph.inputs}, set(graph.outputs)
    recent = set[Value]()

    def copied(value: Value) -> Value:
        if value not in copies:
            operands = value.operands
            if value.primitive in (Cast(FLOAT32), Cast(INT16)) and operands[0] in late:
                if (steps := _steps_of(operands[0])) is not None and steps in recent:
                    if value.dtype == FLOAT32:
                        return copies[steps.operands[0]]
                    operands = (steps,)
                elif value.dtype == FLOAT32:
                    operands = (halved.get(operands[0], operands[0]),)
            copies[value] = value.with_operands(tuple(map(copied, operands)))
        return copies[value]

    for value in graph.values:
        if value not in late or value in outputs:
            copies[value] = copied(value)
        recent.add(value)
        if value.primitive.has_epilogue:
            recent.clear()
    return graph.rebuilt(copies)


def _steps_of(centred: Value) -> Value | None:
    """The int32 that `quantize_directly` added the zero point to, if `centred` takes it off."""
    found = as_affine(centred)
    if found is None or centred.dtype != INT32 or found.stored.primitive != Cast(UINT8):
        return None
    steps, added = _operands_of("add", found.stored.operands[0])
    zeros = [x if x is None else behind_views(x) for x in (added, found.zero)]
    is_direct = steps.primitive == Cast(INT32) and steps.operands[0].primitive == Map(
        "nearest_within"
    )
    return steps if is_direct and zeros[0] is zeros[1] and steps.shape == centred.shape else None
