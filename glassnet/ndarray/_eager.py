"""Runs one operator on arrays, as a cached network of one node."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, UINT8, DType
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.shape_inference import ShapeSolver, Sizes
from glassnet.graph.operators import registry
from glassnet.graph.operators.attributes import expected_form, format_attribute
from glassnet.graph.operators.registry import LEAST_EXTENT, Instance, Operator, Role
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.programs.program import Program

from ._computation import Computation

Texts: TypeAlias = tuple[tuple[str, str], ...]

_CACHED_PROGRAMS = 1024
_ANY_EXTENT = str(LEAST_EXTENT)
_NODE_NAME = "mx.nd call"
_COSTLY_TO_REPEAT = frozenset({"CTCLoss", "LRN", "Pooling", "RNN"})
"""The operators whose gradients need much of what their forward pass computes."""


class Prepared(NamedTuple):
    """A program that takes a call's inputs in the order in which they were given."""

    program: Program
    outputs: int
    updated: tuple[int, ...]
    """The positions of the inputs that it overwrites."""
    computation: Computation
    """Runs it in training mode, or while autograd records."""


@functools.cache
def operator_named(name: str) -> Operator:
    operator = registry.find(name)
    if operator is None:
        raise MXNetError(f"the operator {name} is not supported yet")
    return operator


def run(name: str, *inputs: Array, **attributes: Any) -> Array:
    """The first output of an operator."""
    operator = operator_named(name)
    texts, scalars = split_attributes(operator, attributes)
    return prepare(operator, texts, len(inputs), ()).program.run(inputs, None, scalars)[0]


def result_shape(name: str, given: Sizes, **attributes: Any) -> Sizes:
    """The shape that `run` would give for an input of shape `given`. Nothing is compiled."""
    operator = operator_named(name)
    return _shape_rule(operator, split_attributes(operator, attributes)[0])(given)


@functools.lru_cache(maxsize=_CACHED_PROGRAMS)
def _shape_rule(operator: Operator, texts: Texts) -> Callable[[Sizes], Sizes]:
    inputs = (Entry(Node(VARIABLE, "data")),)
    node = Node(operator.name, _NODE_NAME, _node_attributes(operator, texts), inputs)
    solver = ShapeSolver(_tied(node, "result"))
    return lambda shape: solver.solve({"data": shape})["result"]


@functools.cache
def plain_program(name: str, inputs: int) -> Program:
    """The program of an operator that is given no attributes other than scalars."""
    return prepare(operator_named(name), (), inputs, ()).program


@functools.cache
def plain_computation(name: str, inputs: int) -> Computation:
    """What `plain_program` is to a call that is not recorded, to one that is."""
    return prepare(operator_named(name), (), inputs, ()).computation


def computation(name: str, inputs: int, **attributes: Any) -> tuple[Computation, list[float]]:
    """An operator with its attributes, and the scalars to run it with."""
    operator = operator_named(name)
    texts, scalars = split_attributes(operator, attributes)
    return prepare(operator, texts, inputs, ()).computation, scalars


def filler(operator: Operator, attributes: Mapping[str, Any]) -> tuple[Filler, list[float]]:
    """For an operator that takes a shape in place of inputs, with the scalars to run it with."""
    texts, scalars = split_attributes(operator, attributes)
    return _filler(operator, texts), scalars


def split_attributes(
    operator: Operator, attributes: Mapping[str, Any]
) -> tuple[Texts, list[float]]:
    """The attributes that a program is compiled for, and the scalars that it takes when it runs."""
    varying = _varying(operator)
    texts = [(k, format_attribute(v)) for k, v in attributes.items() if k not in varying]
    scalars: list[float] = []
    for name, attribute in varying.items():
        value, mark = attributes.get(name, attribute.default), attribute.at_run_time
        try:
            if attribute.annotation is float:
                scalars.append(float(value))
            elif (
                attribute.annotation is int and type(value) is int and LEAST_EXTENT <= value < 2**63
            ):
                scalars.append(value)  # the usual case of the next branch, without the text
                texts.append((name, _ANY_EXTENT))
            elif (read := attribute.parse(format_attribute(value))) is not None:
                scalars += registry.numbers_of(read)
                texts.append((name, _form(read, bool(mark and mark.is_size))))
            else:
                texts.append((name, "None"))
                continue
        except (TypeError, ValueError, OverflowError, MXNetError):
            operator.check_keywords(list(attributes))  # it may be missing because it is misspelt
            missing, form = value is inspect.Parameter.empty, expected_form(attribute.annotation)
            problem = "is required" if missing else f"must be {form}, not {value!r}"
            raise MXNetError(f"{operator.name}: the attribute {name} {problem}") from None
        if mark and mark.check:
            mark.check(scalars[-1])
    return tuple(texts), scalars


def _form(value: Any, is_size: bool) -> str:
    """A run-time attribute's text, with a stand-in for each number that arrives with the run."""
    if isinstance(value, tuple):
        return str(tuple([min(each, LEAST_EXTENT) if is_size else 1 for each in value]))
    return str(min(value, LEAST_EXTENT) if is_size else 1)


def instantiate(
    operator: Operator, texts: Texts, listed: int, named: tuple[str, ...]
) -> tuple[Instance, list[str]]:
    """The operator with its attributes parsed, and the names of the inputs as they were given."""
    attrs = _node_attributes(operator, texts)
    try:
        instance = operator.instantiate(attrs, listed + len(named))
    except MXNetError as error:
        raise MXNetError(f"{operator.name}: {error}") from None
    roles = dict(instance.inputs)
    given = [*list(roles)[:listed], *named]
    if listed > len(roles) or sorted(given) != sorted(roles):
        got = f"{listed + len(named)} arrays" if listed > len(roles) else ", ".join(given)
        raise MXNetError(
            f"{operator.name} with these attributes takes the inputs {', '.join(roles) or 'none'}, "
            f"but got {got or 'none'}"
        )
    return instance, given


@functools.lru_cache(maxsize=_CACHED_PROGRAMS)
def prepare(operator: Operator, texts: Texts, listed: int, named: tuple[str, ...]) -> Prepared:
    """The program for a call that gives the first `listed` inputs, and then the `named` ones."""
    instance, given = instantiate(operator, texts, listed, named)
    attrs, roles = _node_attributes(operator, texts), dict(instance.inputs)
    inputs = tuple(Entry(Node(VARIABLE, name)) for name in roles)
    node = Node(operator.name, _NODE_NAME, attrs, inputs)
    network = Network(Entry(node, index) for index in range(len(instance.outputs)))
    updated = tuple(index for index, name in enumerate(given) if Role.UPDATED in roles[name])
    has_state = any(role & (Role.AUXILIARY | Role.UPDATED) for role in roles.values())
    is_repeatable = not (has_state or network.has_sizes_from_data or operator.definer)
    is_taped = not is_repeatable or operator.name in _COSTLY_TO_REPEAT
    computation = Computation(network, given, is_taped, runtime_scalars=True)
    return Prepared(computation.forward(False, None), len(network.heads), updated, computation)


@functools.lru_cache(maxsize=_CACHED_PROGRAMS)
def source(operator: Operator, texts: Texts, device: Device) -> Program:
    """The program of an operator without inputs, which therefore cannot tell it where to run."""
    network = prepare(operator, texts, 0, ()).program.source.network
    return Program(network, [], runtime_scalars=True, device=device)


class Filler:
    """Overwrites arrays of any shape, which is left unknown to its programs."""

    def __init__(self, operator: Operator, texts: Texts) -> None:
        self._operator, self._attrs = operator, _node_attributes(operator, texts)
        dtype = Node(operator.name, _NODE_NAME, self._attrs).instance.output_dtypes(None)[0]
        self.default_dtype = FLOAT32 if dtype is None else dtype
        self._program = functools.cache(self._program_for)

    def fill(self, target: Array, scalars: list[float]) -> None:
        length = (math.prod(target.shape),)
        # Only the input's length is used. `target` in its place would be copied for overlapping.
        given = Array(length, UINT8, device=target.device)
        self._program(target.dtype).run([given], [target.view(length)], scalars)

    def _program_for(self, dtype: DType) -> Program:
        attrs = {**self._attrs, "shape": "(0,)", "dtype": dtype.name}
        node = Node(self._operator.name, _NODE_NAME, attrs)
        return Program(_tied(node, "length"), ["length"], runtime_scalars=True)


_filler = functools.lru_cache(maxsize=_CACHED_PROGRAMS)(Filler)


def _tied(node: Node, variable: str) -> Network:
    """A network in which inference gives the output of `node` and a variable one shape."""
    inputs = Entry(node), Entry(Node(VARIABLE, variable))
    return Network([Entry(Node("_identity_with_attr_like_rhs", _NODE_NAME, {}, inputs))])


def _node_attributes(operator: Operator, texts: Texts) -> dict[str, str]:
    operator.check_keywords([name for name, _ in texts])
    # The node needs some number for each scalar; the real ones arrive with each run.
    plain = (name for name, each in _varying(operator).items() if each.annotation is float)
    return {**dict.fromkeys(plain, "1"), **dict(texts)}


@functools.cache
def _varying(operator: Operator) -> dict[str, registry.Attribute]:
    return {name: each for name, each in operator.signature.attributes.items() if each.at_run_time}
