"""What a monitor is told: which tensors, under which names, and where quantized, as what."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.ir import Value
from glassnet.graph.network import editing, provenance
from glassnet.graph.network.nodes import Entry, Network, Node, Side, Tap
from glassnet.graph.network.sources import Watch
from glassnet.graph.operators.control.wiring import Wiring
from glassnet.graph.operators.quantized.ranges import Quantized, has_range

Lookup = Callable[[Entry], Value | None]

_STATIC = ("QuantizeLinear", "QLinearConv", "QLinearMatMul")


class Steps(NamedTuple):
    """A tensor `q` stands for `(q - zero) * scale`. Each is a number, or the name of a tensor."""

    scale: float | str
    zero: float | str = 0
    axis: int = 1
    """The axis that a vector of scales runs along."""


def at_node(node: Node, watch: Watch) -> Iterator[Tap]:
    """What MXNet's monitor reports at a node, under its names and in its order."""
    instance, taps = node.instance, []
    for index, (slot, entry) in enumerate(zip(instance.inputs, node.inputs)):
        if watch.inputs_too and entry.node.is_variable:
            taps.append(Tap(entry.node.name, node, Side.VARIABLE, entry))
        if watch.inputs_too:
            suffix = f"input{index}" if instance.operator.numbered_inputs else slot.name
            taps.append(Tap(f"{node.name}_{suffix}", node, Side.INPUT, entry))
    taps += (Tap(entry.name, node, Side.OUTPUT, entry) for entry in node.outputs)
    return (tap for tap in taps if any(map(watch.matches, names(tap))))


def names(tap: Tap) -> list[str]:
    """Its own, and those that an imported file has for its tensor."""
    is_the_tensor = tap.side in (Side.VARIABLE, Side.OUTPUT)
    return [tap.name, *(provenance.tensors(tap.entry) if is_the_tensor else ())]


def is_quantized(entry: Entry) -> bool:
    """Whether it counts steps, or is a part of what describes those."""
    return _steps(entry) is not None or _has_range(entry.node)


def has_fixed_steps(entry: Entry) -> bool:
    """Whether it is quantized, and its integers mean the same in every run."""
    if _steps(entry) is not None:
        return provenance.kind(entry.node) in _STATIC
    return is_quantized(entry) and not entry.output and "min_calib_range" in entry.node.attrs


def _has_range(node: Node) -> bool:
    """Whether it gives integers and their bounds, as MXNet's quantized operators do."""
    return not node.is_variable and has_range(node.op, len(node.outputs))


def _steps(entry: Entry) -> Steps | None:
    described: Any = provenance.table(entry.node, provenance.QUANTIZED).get(str(entry.output))
    return described and Steps(*described)


def as_real(
    network: Network, taps: Sequence[tuple[Tap, Value]], value_of: Lookup
) -> list[tuple[Tap, Value]]:
    """With the numbers that quantized tensors stand for, where the network has their scales."""
    named = functools.cache(lambda: provenance.entries_by_name(network))

    def operand(given: float | str, like: Value, axis: int) -> Value | None:
        if not isinstance(given, str):
            return p.scalar(given, FLOAT32)
        if given not in named() or (found := value_of(named()[given])) is None:
            return None
        if found.ndim > 1 and axis != -1:  # it is shaped for a product's result, not for this
            return None
        if found.ndim == 1 and like.ndim:
            found = found.reshape(found.shape[0], *[1] * (like.ndim - 1 - axis % like.ndim))
        return found.astype(FLOAT32)

    @functools.cache
    def real(entry: Entry, value: Value) -> Value:
        if steps := _steps(entry):
            scale, zero = (operand(each, value, steps.axis) for each in steps[:2])
            if scale is not None and zero is not None:
                return (value.astype(FLOAT32) - zero) * scale
        elif _has_range(entry.node) and not entry.output:
            low, high = map(value_of, entry.node.outputs[1:])
            if low is not None and high is not None:
                return Quantized.given(value, low, high).reals
        return value

    return [(tap, real(tap.entry, value)) for tap, value in taps]


class _Opened(Node):
    """A loop or a branch that runs step by step only so that a monitor sees its inside."""

    is_stepwise = True


def opened(network: Network) -> Network:
    """A copy in which all loops and branches run step by step, or itself if it has none."""

    def is_control(node: Node) -> bool:
        return node.is_known and isinstance(node.instance.definition, Wiring)

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        if not is_control(node):
            return None
        bodies = tuple(opened(Network(editing.rebuild(each.heads))) for each in node.subgraphs)
        return _Opened(node.op, node.name, node.attrs, tuple(inputs), node.source, bodies).outputs

    has_any = any(map(is_control, network.nodes))
    return Network(editing.rebuild(network.heads, replace)) if has_any else network
