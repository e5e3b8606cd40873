"""Turns typed functions over primitives into operators.

The positional parameters of such a function are the operator's inputs, and their annotations give
their roles. The keyword-only ones are its attributes, parsed from text by their annotations. It
returns its outputs, followed by the new value of each `State` input.

Whatever else an operator must declare is a *rule*: a function whose parameter names say which
attributes (and, in shape rules, which inputs' shapes) it wants.
"""

from __future__ import annotations

import enum
import functools
import importlib
import inspect
import pkgutil
import typing
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError, did_you_mean
from glassnet._support.records import Record
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Parser, parser_for

Rule: TypeAlias = Callable[..., Any]


class Role(enum.Flag):
    """What an input is to its operator."""

    DATA = 0
    WEIGHT = enum.auto()  # expected to keep its shape and its values from call to call
    AUXILIARY = enum.auto()  # listed among the auxiliary states, not the arguments
    UPDATED = enum.auto()  # overwritten by every forward
    OWN_TYPE = enum.auto()  # need not have the operator's dtype
    WIDE = enum.auto()  # float32 where the operator's dtype is float16
    TYPED = enum.auto()  # has the `dtype` attribute's type, unless it is known to have another
    LABEL = enum.auto()  # does not affect the outputs, so inference may leave it out
    ENCLOSED = enum.auto()  # auxiliary inside a loop or branch, where MXNet lists it as an argument
    COUNTED = enum.auto()  # `call.unknown(0)` is its number of nonzero elements
    MEASURED = enum.auto()  # with COUNTED: that size is rather its one value
    EXPOSED = enum.auto()  # handed to the user's code, which may write to it
    INT8 = enum.auto()  # with OWN_TYPE: that type is int8
    FLOAT32 = enum.auto()  # with OWN_TYPE: that type is float32


Weight = Annotated[Value, Role.WEIGHT]
Index = Annotated[Value, Role.OWN_TYPE]
State = Annotated[Value, Role.AUXILIARY | Role.UPDATED]
Label = Annotated[Value | None, Role.LABEL]


class AtRunTime(NamedTuple):
    """Marks an attribute whose numbers arrive as float64 values of rank 0.

    A new number then compiles nothing. Only how many there are is part of the operator's form.
    """

    written_as: Any
    check: Callable[[float], None] | None = None
    is_size: bool = False
    """Whether they rather arrive as dimensions."""


LEAST_EXTENT = 2
"""A smaller size in an attribute may have a meaning of its own, and so is part of the form."""


# `Any` lets a default be a plain number, while its uses are still checked as those of a `Value`.
Scalar = Annotated[Value | Any, AtRunTime(float)]
OptionalScalar = Annotated[Value | None, AtRunTime(float | None)]
Extent = Annotated[Dim | Any, AtRunTime(int, is_size=True)]
Extents = Annotated[Sequence[Dim], AtRunTime(tuple[int, ...], is_size=True)]
Scalars = Annotated[Sequence[Value], AtRunTime(tuple[float, ...])]


def numbers_of(attribute: Any) -> tuple[Any, ...]:
    return attribute if isinstance(attribute, tuple) else (attribute,)


def each_number(attribute: Any, convert: Callable[[Any], Any]) -> Any:
    """A run-time attribute's value, with other things in the place of its numbers."""
    return tuple(map(convert, attribute)) if isinstance(attribute, tuple) else convert(attribute)


class Call(Protocol):
    """What an operator with a keyword parameter `call` may ask about the run."""

    @property
    def training(self) -> bool: ...

    @property
    def is_enclosed(self) -> bool:
        """Whether the node is inside a loop or a branch."""

    def random_bits(self, shape: Sequence[Dim]) -> Value:
        """Random int64 values, new in each run and at each use."""

    def after_backward(self, state: Value, value: Value) -> None:
        """Have the backward pass overwrite an auxiliary input with `value`."""

    def unknown(self, axis: int) -> Dim:
        """A size of this node's that inference must find from the rest of the graph."""

    def unknown_shape(self) -> tuple[Dim, ...]:
        """The shape that the rest of the graph gives the output of this node without inputs."""


class Slot(NamedTuple):
    """One input of an operator."""

    name: str
    role: Role


class Definition(Protocol):
    """The form of a node that its operator's signature cannot tell, such as a loop's.

    A node's *ports* are its inputs, its outputs, and then each subgraph's variables and outputs.
    Inference hands over what it knows of each, and takes what follows, by position.
    """

    @property
    def inputs(self) -> Sequence[Slot]: ...

    @property
    def outputs(self) -> Sequence[str]: ...

    def shapes(self, known: Sequence[Shape | None]) -> Iterable[tuple[int, Shape]]: ...

    def dtypes(self, known: Sequence[DType | None]) -> Iterable[tuple[int, DType]]: ...


class Attribute(NamedTuple):
    parse: Parser
    default: Any
    at_run_time: AtRunTime | None
    annotation: Any


class Signature(NamedTuple):
    inputs: tuple[Slot, ...]
    variadic: bool
    attributes: dict[str, Attribute]
    takes_call: bool


@dataclass(eq=False)
class Operator:
    """An operator's function and what it declares beside it. See `operator` for the fields."""

    function: Callable[..., Value | Sequence[Value]]
    names: tuple[str, ...]
    optional: Mapping[str, Rule]
    input_names: Rule | None
    outputs: Sequence[str] | Rule
    output_types: Rule | None
    same_shape: bool
    moves_data: bool
    numbered_inputs: bool
    ignored: Sequence[str]
    initializers: Mapping[str, str]
    monitored: Rule | None
    required_shapes: list[Rule] = field(default_factory=list)
    suggested_shapes: list[Rule] = field(default_factory=list)
    definer: Rule | None = None
    is_defined_for: Callable[[Mapping[str, str]], bool] = lambda texts: True
    """Whether a node with these attributes is of a kind that can run."""

    @property
    def name(self) -> str:
        return self.names[0]

    def requires(self, rule: Rule) -> Rule:
        """Add a shape rule: it returns the shapes that some inputs must have, by name.

        It runs once the inputs that it names have known ranks. `output` names the first output.
        """
        self.required_shapes.append(rule)
        return rule

    def suggests(self, rule: Rule) -> Rule:
        """Add a shape rule that only applies to inputs whose shape is not known otherwise."""
        self.suggested_shapes.append(rule)
        return rule

    def defined_by(self, rule: Rule) -> Rule:
        """Set the rule that makes each node's `Definition`, which the function gets by that name.

        It may ask for the `count` of inputs, the `subgraphs`, and the `texts` of all attributes.
        """
        self.definer = rule
        return rule

    @cached_property
    def signature(self) -> Signature:
        parameters = inspect.signature(self.function, eval_str=True).parameters
        inputs, attributes = [], {}
        for name, parameter in parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY:
                inputs.append(Slot(name, _role(parameter.annotation)))
            elif name not in ("call", "definition"):
                (mark,) = getattr(parameter.annotation, "__metadata__", [None])
                kind = mark.written_as if mark else parameter.annotation
                attributes[name] = Attribute(parser_for(kind), parameter.default, mark, kind)
        variadic = any(each.kind is each.VAR_POSITIONAL for each in parameters.values())
        return Signature(tuple(inputs), variadic, attributes, "call" in parameters)

    def check_keywords(self, keywords: Sequence[str]) -> None:
        """Refuse a keyword that means nothing to this operator. Files are read more leniently."""
        known = [*self.signature.attributes, *self.ignored]
        known += ["num_args"] * self.signature.variadic
        for keyword in keywords if self.definer is None else ():
            if keyword not in known:
                hint = did_you_mean(keyword, [*known, *(s.name for s in self.signature.inputs)])
                complaint = f"{self.name} has no argument {keyword!r}{hint}"
                if known:
                    raise MXNetError(complaint)
                # MXNet lets an operator without attributes take any, and Keras relies on that.
                warnings.warn(f"{complaint}; it has no effect", stacklevel=1)

    def instantiate(
        self, attrs: Mapping[str, str], given_inputs: int, subgraphs: Sequence[object] = ()
    ) -> Instance:
        """Parse `attrs`. `given_inputs` only matters to an operator that takes any number."""
        known = tuple((key, attrs[key]) for key in self.signature.attributes if key in attrs)
        if self.definer is None:
            return _instantiate(self, known, given_inputs if self.signature.variadic else 0)
        values = _instantiate(self, known, 1).attributes
        facts = {**values, "count": given_inputs, "subgraphs": subgraphs, "texts": attrs}
        made: Definition = ask(self.definer, facts)
        inputs, outputs = tuple(made.inputs), tuple(made.outputs)
        return Instance(self, {**values, "definition": made}, inputs, outputs)


class Instance(Record, eq=False):
    """An operator with values for its attributes."""

    operator: Operator
    attributes: Mapping[str, Any]
    inputs: tuple[Slot, ...]
    outputs: tuple[str, ...]

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return tuple(slot.role for slot in self.inputs)

    @cached_property
    def updated(self) -> tuple[int, ...]:
        """The positions of the inputs that every forward overwrites."""
        return tuple(position for position, role in enumerate(self.roles) if Role.UPDATED in role)

    @cached_property
    def scalars(self) -> dict[str, Any]:
        """The attributes whose numbers may arrive at run time, in the order in which they do."""
        declared = self.operator.signature.attributes
        given = (name for name in declared if self.attributes[name] is not None)
        return {name: self.attributes[name] for name in given if declared[name].at_run_time}

    @cached_property
    def extents(self) -> dict[str, Any]:
        """Those of the `scalars` that are sizes."""
        marks = {
            name: self.operator.signature.attributes[name].at_run_time for name in self.scalars
        }
        return {name: self.scalars[name] for name, mark in marks.items() if mark and mark.is_size}

    @cached_property
    def are_extents(self) -> list[bool]:
        """For each number among the `scalars`, whether it arrives as a dimension."""
        named = ((name, x) for name, value in self.scalars.items() for x in numbers_of(value))
        return [name in self.extents and number >= LEAST_EXTENT for name, number in named]

    @cached_property
    def definition(self) -> Definition | None:
        return self.attributes.get("definition")

    @cached_property
    def monitored(self) -> Sequence[str]:
        rule = self.operator.monitored
        return () if rule is None else ask(rule, self.attributes)

    def output_dtypes(
        self, common: DType | None, given: Sequence[DType | None] = ()
    ) -> list[DType | None]:
        """The outputs' dtypes, given the one that the inputs share, and each input's own."""
        if self.operator.output_types is not None:
            dtypes = {"common": common, "given": given or [common] * len(self.inputs)}
            return list(ask(self.operator.output_types, {**self.attributes, **dtypes}))
        chosen = self.attributes.get("dtype")
        return [common if chosen is None else chosen] * len(self.outputs)


def operator(
    *names: str,
    optional: Mapping[str, Rule] | None = None,
    input_names: Rule | None = None,
    outputs: Sequence[str] | Rule = ("output",),
    output_types: Rule | None = None,
    same_shape: bool = False,
    moves_data: bool = False,
    numbered_inputs: bool = False,
    ignored: Sequence[str] = (),
    initializers: Mapping[str, str] | None = None,
    monitored: Rule | None = None,
) -> Callable[[Callable[..., Value | Sequence[Value]]], Operator]:
    """Register a function as an operator. The first name is the one that files store.

    Args:
        optional: for each input that may be absent, a rule that says whether it is present.
        input_names: for a `*inputs` function, a rule that names them (it may ask for `count`).
            By default they are `arg0`, `arg1`, ... A `Slot` in place of a name gives a role too.
        outputs: the outputs' names, or a rule for them.
        output_types: a rule for the outputs' dtypes, which may ask for `common`, the inputs' dtype
            or None, and for `given`, that of each input. By default they have the `dtype`
            attribute, or else the common one. Results are cast to these.
        same_shape: all inputs and the first output have one shape.
        moves_data: it does no arithmetic, so float16 inputs are not widened to float32.
        numbered_inputs: monitors call the inputs `input0`, `input1`, ..., as MXNet's do.
        ignored: attributes that cannot change the result, and need not be in the signature.
        initializers: the `__init__` attribute of inputs that are created automatically.
        monitored: a rule that names further results, returned last, which only monitors see.
    """

    def register(function: Callable[..., Value | Sequence[Value]]) -> Operator:
        made = Operator(
            function, names, optional or {}, input_names, outputs, output_types, same_shape,
            moves_data, numbered_inputs, ignored, initializers or {}, monitored,
        )  # fmt: skip
        assert not _operators.keys() & names, f"{names} is registered twice"
        _operators.update(dict.fromkeys(names, made))
        return made

    return register


def find(name: str) -> Operator | None:
    if (usual := _usual_operators().get(name)) is None and name.startswith("_np"):
        name = importlib.import_module(f"{_NUMPY}.spellings").ALIASES.get(name, name)
        return _numpy_operators().get(name) if name.startswith("_np") else find(name)
    return usual or _all_operators().get(name)


def formula_of(name: str) -> Callable[..., Value]:
    """An operator's function, to write another operator on. It is looked up when it is called."""

    def formula(*inputs: Value, **attributes: Any) -> Any:
        found = _operators.get(name) or find(name)
        assert found is not None, name
        return found.function(*inputs, **attributes)

    return formula


def names() -> list[str]:
    """Every spelling of every operator, but for those of `mx.np` and of glassnet's own tools."""
    hidden = "_onnx_", "_debug_", "_parts_"
    public = (name for name in _all_operators().copy() if not name.startswith(hidden))
    return [name for name in public if _NUMPY not in str(_operators[name].function.__module__)]


@functools.cache
def wants(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


def ask(rule: Rule, facts: Mapping[str, Any]) -> Any:
    """Call a rule with the facts that its parameters name."""
    return rule(**{name: facts[name] for name in wants(rule)})


_operators: dict[str, Operator] = {}
_USUAL = ("nn", "tensor")
"""The packages whose own modules, without their subpackages, define the usual operators."""
_NUMPY = f"{__package__}.numpy"


@functools.cache
@without_collections()
def _usual_operators() -> dict[str, Operator]:
    """Those that most networks are made of. The others' import would only delay them."""
    modules = {
        importlib.import_module(module.name).__name__
        for family in (importlib.import_module(f"{__package__}.{each}") for each in _USUAL)
        for module in pkgutil.iter_modules(family.__path__, f"{family.__name__}.")
    }
    found = _operators.copy()  # where another thread may be in the middle of defining one
    return {name: each for name, each in found.items() if each.function.__module__ in modules}


@functools.cache
@without_collections()
def _all_operators() -> dict[str, Operator]:
    """All that are loaded, and at least those outside `mx.np`."""
    _load(name for name in _modules_in(__package__) if not name.startswith(_NUMPY))
    return _operators


@functools.cache
@without_collections()
def _numpy_operators() -> dict[str, Operator]:
    _load(_modules_in(_NUMPY))
    return _operators


def _modules_in(package: str) -> list[str]:
    """Their names. Only the packages among them are imported to tell."""
    folders = importlib.import_module(package).__path__
    return [module.name for module in pkgutil.walk_packages(folders, f"{package}.")]


def _load(modules: Iterable[str]) -> None:
    for name in modules:
        importlib.import_module(name)


def _role(annotation: Any) -> Role:
    """The role in an annotation such as `Weight` or `Weight | None`."""
    if isinstance(annotation, Role):
        return annotation
    return functools.reduce(Role.__or__, map(_role, typing.get_args(annotation)), Role.DATA)


@functools.lru_cache(maxsize=4096)
def _instantiate(operator: Operator, attrs: tuple[tuple[str, str], ...], count: int) -> Instance:
    signature, texts = operator.signature, dict(attrs)
    values = {}
    for name, attribute in signature.attributes.items():
        if name in texts:
            try:
                values[name] = attribute.parse(texts[name])
            except MXNetError as error:
                raise MXNetError(f"attribute {name}: {error}") from None
            if attribute.at_run_time and attribute.at_run_time.check:
                attribute.at_run_time.check(values[name])
        elif attribute.default is inspect.Parameter.empty:
            raise MXNetError(f"the attribute {name} is required")
        else:
            values[name] = attribute.default
    if signature.variadic:
        names: Sequence[str | Slot] = [f"arg{index}" for index in range(count)]
        if operator.input_names is not None:
            names = ask(operator.input_names, {**values, "count": count})
        if not names:
            raise MXNetError("at least one input is required")
        role = signature.inputs[0].role
        inputs = [each if isinstance(each, Slot) else Slot(each, role) for each in names]
    else:
        present = {name: ask(rule, values) for name, rule in operator.optional.items()}
        inputs = [slot for slot in signature.inputs if present.get(slot.name, True)]
    outputs = ask(operator.outputs, values) if callable(operator.outputs) else operator.outputs
    return Instance(operator, values, tuple(inputs), tuple(outputs))
