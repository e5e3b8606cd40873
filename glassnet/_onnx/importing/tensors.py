"""The tensors of a model that is being imported, and how nodes are added to compute them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassnet._onnx.contents import Placed
from glassnet._support.errors import MXNetError, listing
from glassnet.graph import dims, dtypes, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import DType, code_of, is_real
from glassnet.graph.dtypes import Tensor as Array
from glassnet.graph.interpreter import interpret
from glassnet.graph.ir import Graph, Type, Value
from glassnet.graph.network.nodes import DECLARED_WEIGHT, VARIABLE, Entry, Node, reachable
from glassnet.graph.network.tracing import Tracer
from glassnet.graph.operators.attributes import format_attribute
from glassnet.graph.operators.registry import Instance, Role
from glassnet.graph.passes.precision import UNROUNDED

from . import folding
from .sizes import Axis, Element, Sizes, is_number, spelled

KnownShape: TypeAlias = tuple[int | None, ...]
Operand: TypeAlias = "Tensor | float"

_SCALAR_FORMS = {
    "broadcast_add": ("_plus_scalar", "_plus_scalar"),
    "broadcast_sub": ("_minus_scalar", "_rminus_scalar"),
    "broadcast_mul": ("_mul_scalar", "_mul_scalar"),
    "broadcast_div": ("_div_scalar", "_rdiv_scalar"),
    "broadcast_power": ("_power_scalar", "_rpower_scalar"),
    "broadcast_maximum": ("_maximum_scalar", "_maximum_scalar"),
    "broadcast_minimum": ("_minimum_scalar", "_minimum_scalar"),
}


_serials = itertools.count()


class Emitted(Node):
    """An operator's node. Its age tells whether it was made for the body of a loop or a branch."""

    serial: int

    def __init__(self, op: str, attrs: dict[str, str], operands: Sequence[Tensor] = ()) -> None:
        super().__init__(op, "", attrs, tuple(each.entry for each in operands))
        self.serial, self.operands = next(_serials), operands


class Stored(Node):
    """A variable whose value the model holds."""

    array: Array | Placed
    is_initializer = False
    is_pinned = False
    """Whether the import has built on that value, which therefore must not change."""

    def frozen(self) -> tuple[str, dict[str, str]]:
        """The operator and attributes of a constant with its value."""
        assert not isinstance(self.array, Placed)
        numbers = self.array if is_real(self.array.dtype) else self.array.astype(dtypes.INT64)
        attributes = {"values": numbers.ravel(), "shape": numbers.shape, "dtype": self.array.dtype}
        return "_onnx_constant", {key: format_attribute(each) for key, each in attributes.items()}


class DependsOnData(MXNetError):
    """Something that shapes the graph is only known once the model runs."""

    def __init__(self, what: str, *sources: Entry) -> None:
        variables = (node for node in reachable(sources) if node.is_variable)
        self.inputs = [node.name for node in variables if not isinstance(node, Stored)]
        source = f"the values of {listing(self.inputs)}" if self.inputs else "a long computation"
        super().__init__(
            f"{what} must follow from constants and shapes, but depends on {source}; "
            "that is unsupported"
        )


def _binary(op: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: combine(op, *((other, self) if reflected else (self, other)))


def _comparison(op: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: combine(op, self, other).astype(dtypes.BOOL)


@dataclasses.dataclass(frozen=True, eq=False)
class Tensor:
    """An output of a node, with what is known of it before any run."""

    entry: Entry
    shape: KnownShape
    """The sizes that the model's declarations settle. Formulas use `axes`, which always hold."""
    dtype: DType
    contents: Array | None = None
    """Its elements, if they are few and known: numbers, or objects that are `Element`s."""
    sources: frozenset[Stored] = frozenset()
    """The variables whose values in the file `contents` follows from."""
    parts: Sequence[Tensor] = ()
    """What it was concatenated from. Some of those may be known where the whole is not."""
    has_four_bits: bool = False
    """Whether it is one of the model's tensors of int4 or uint4, whatever holds it here."""
    is_cast: bool = False
    """Whether it comes from one of the model's own `Cast` nodes."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> list[Element]:
        if self.contents is not None:
            return list(self.contents.shape)
        if isinstance(self.entry.node, Stored):
            return list(self.entry.node.array.shape)
        return [Axis(self, index) for index in range(self.ndim)]

    def type(self) -> Type:
        return _type(self.shape, self.dtype)

    def size(self, axis: int, what: str) -> int:
        """A size that an operator needs as a number, and checks when it is traced."""
        size = self.shape[p.normalize_axis(axis, self.ndim)]
        if size is None:
            if measured := [node for node in reachable([self.entry]) if node.op == "_onnx_extent"]:
                raise DependsOnData(what, *map(Entry, measured))
            raise MXNetError(f"{what} must be known from the model's declared shapes")
        return size

    def elements(self, what: str) -> list[Element]:
        """To ask for them pins their sources."""
        if self.contents is None:
            raise DependsOnData(what, self.entry)
        _pin(self.sources)
        return list(self.contents.astype(object).flat)

    def numbers(self, what: str) -> list[Any]:
        elements = self.elements(what)
        if not all(map(is_number, elements)):
            raise MXNetError(f"{what} must be constant, but depends on shapes; that is unsupported")
        return elements

    def number(self, what: str) -> Any:
        return only(self.numbers(what), what)

    @property
    def literal(self) -> float | None:
        """Its value, if it is a constant without axes."""
        is_literal = self.contents is not None and folding.is_numeric(self.contents)
        return self.number("it") if is_literal and not self.ndim and not self.sources else None

    def astype(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else emit("Cast", self, dtype=dtype)

    __add__, __radd__ = _binary("broadcast_add"), _binary("broadcast_add", True)
    __sub__, __rsub__ = _binary("broadcast_sub"), _binary("broadcast_sub", True)
    __mul__, __rmul__ = _binary("broadcast_mul"), _binary("broadcast_mul", True)
    __truediv__, __rtruediv__ = _binary("broadcast_div"), _binary("broadcast_div", True)
    __pow__ = _binary("broadcast_power")
    __and__, __or__ = _binary("broadcast_logical_and"), _binary("broadcast_logical_or")
    __lt__, __le__ = _comparison("broadcast_lesser"), _comparison("broadcast_lesser_equal")
    __gt__, __ge__ = _comparison("broadcast_greater"), _comparison("broadcast_greater_equal")
    equals = _comparison("broadcast_equal")


def _type(shape: KnownShape, dtype: DType) -> Type:
    return Type(tuple(dims.symbol("?") if size is None else size for size in shape), dtype)


def _pin(sources: frozenset[Stored]) -> None:
    for source in sources:
        source.is_pinned = True


def only(items: Sequence[Any], what: str) -> Any:
    if len(items) != 1:
        raise MXNetError(f"{what} should be one number, but is {len(items)}")
    return items[0]


def _declarations(shape: KnownShape, dtype: DType) -> dict[str, str]:
    sized = format_attribute(tuple(size or 0 for size in shape))
    return {"__shape__": sized, "__dtype__": str(code_of(dtype))}


def variable(name: str, shape: KnownShape, dtype: DType) -> Tensor:
    return Tensor(Entry(Node(VARIABLE, name, _declarations(shape, dtype))), shape, dtype)


def scalar(value: float, dtype: DType) -> Tensor:
    contents = dtypes.convert(np.asarray(value), dtype)
    text = repr(float(contents) if is_real(dtype) else int(contents))
    return Tensor(
        Entry(Emitted("_onnx_scalar", {"value": text, "dtype": dtype.name})), (), dtype, contents
    )


def initializer(array: Array | Placed, name: str, is_input: bool, is_followed: bool) -> Tensor:
    """A parameter that users know by `name`. One without axes gets one, if it may be fed."""
    if isinstance(array, Placed):
        return _parameter(array, name, is_followed, is_trained=is_real(array.dtype))
    if is_input and not array.ndim:
        vector = _parameter(array.reshape(1), name, is_followed, is_trained=False)
        return emit("_onnx_reshape", vector, shape=Sizes(), allow_zero=True)
    if not array.ndim or not array.size:
        return stored(array)
    return _parameter(array, name, is_followed, is_trained=is_real(array.dtype))


def of_four_bits(packed: Tensor, shape: Sequence[int], dtype: DType) -> Tensor:
    """The integers of a tensor that has two in each byte, as int8 or uint8."""
    flat = emit("_onnx_unpack", packed, bits=4, length=math.prod(shape), dtype=dtype)
    shaped = emit("_onnx_reshape", flat, shape=Sizes(shape), allow_zero=True)
    return dataclasses.replace(shaped, has_four_bits=True)


def stored(array: Array | Placed) -> Tensor:
    """A constant. What MXNet's files cannot hold, for lack of axes or elements, is a node."""
    if isinstance(array, Placed):
        return _parameter(array, "", is_followed=False, is_trained=False)
    if not array.ndim:
        return scalar(array.item(), array.dtype)
    if not array.size:
        empty = _node("_onnx_expand", [scalar(0, array.dtype)], {"shape": Sizes(array.shape)})[0]
        return Tensor(Entry(empty), array.shape, array.dtype, array)
    return _parameter(array, "", is_followed=True, is_trained=False)


def _parameter(array: Array | Placed, name: str, is_followed: bool, is_trained: bool) -> Tensor:
    attrs = {**_declarations(array.shape, array.dtype), DECLARED_WEIGHT: "True"}
    if not is_trained:
        attrs |= {"__lr_mult__": "0", "__wd_mult__": "0"}
    node = Stored(VARIABLE, name, attrs)
    node.array, node.is_initializer = array, bool(name)
    if isinstance(array, Placed) or not is_followed or array.size > folding.LARGEST:
        return Tensor(Entry(node), array.shape, array.dtype)
    return Tensor(Entry(node), array.shape, array.dtype, array, frozenset([node]))


def from_elements(elements: Array | Sequence[Element] | Element, dtype: DType) -> Tensor:
    """A tensor of integers, some of which may be formulas."""
    contents = np.asarray(elements, object)
    if all(map(is_number, contents.flat)):
        return stored(contents.astype(dtype))
    attributes = {"values": Sizes(contents.flat), "shape": contents.shape, "dtype": dtype}
    return Tensor(Entry(_node("_onnx_sizes", [], attributes)[0]), contents.shape, dtype, contents)


def as_tensor(operand: Operand, dtype: DType) -> Tensor:
    return operand if isinstance(operand, Tensor) else scalar(operand, dtype)


def combine(op: str, left: Operand, right: Operand) -> Tensor:
    """One of MXNet's broadcasting operators, in its form for a plain number where that serves."""
    dtype = next(each.dtype for each in (left, right) if isinstance(each, Tensor))
    pair = as_tensor(left, dtype), as_tensor(right, dtype)
    for form, (data, other) in zip(_SCALAR_FORMS.get(op, ()), (pair, pair[::-1])):
        is_plain = is_real(dtype) and other.dtype == data.dtype and data.contents is None
        if is_plain and other.literal is not None:
            return emit(form, data, scalar=other.literal)
    return emit(op, *pair)


def emit(op: str, *operands: Tensor, **attributes: Any) -> Tensor:
    return emit_all(op, *operands, **attributes)[0]


def emit_all(op: str, *operands: Tensor, **attributes: Any) -> list[Tensor]:
    """The outputs of a new node. The walk over the model names it later."""
    node, inputs = _node(op, operands, attributes)
    types = _result_types(node.instance, tuple([(each.shape, each.dtype) for each in inputs]))
    if any(dtype == dtypes.FLOAT16 for _, dtype in types):
        node.attrs[UNROUNDED] = "True"
    known = [each.contents for each in inputs if each.contents is not None]
    counts = [None if None in shape else math.prod(filter(None, shape)) for shape, _ in types]
    folded: list[Array] = []
    is_small = all(count is not None and count <= folding.LARGEST for count in counts)
    if is_small and len(known) == len(inputs) and not node.instance.operator.signature.takes_call:
        every_dtype = [*(each.dtype for each in inputs), types[0][1]]
        folded = folding.fold(node, known, every_dtype, lambda arrays: _run(node, arrays))
    if not folded:
        return [Tensor(entry, *type) for entry, type in zip(node.outputs, types)]
    sources = frozenset[Stored]().union(*(each.sources for each in inputs))
    return [
        _simplified(Tensor(entry, contents.shape, dtype, contents, sources), contents)
        for entry, contents, (_, dtype) in zip(node.outputs, folded, types)
    ]


def _simplified(result: Tensor, contents: Array) -> Tensor:
    """Sizes, integers and single numbers replace their computation, unless it reads parameters."""
    if not folding.is_numeric(contents):
        is_replaced = not is_real(result.dtype)
    else:
        is_live = any(source.is_initializer for source in result.sources)
        is_replaced = not is_live and (not is_real(result.dtype) or not contents.ndim)
    if not is_replaced:
        return result
    _pin(result.sources)
    return from_elements(contents, result.dtype)


def _node(
    op: str, operands: Sequence[Tensor], attributes: dict[str, Any]
) -> tuple[Node, list[Tensor]]:
    inputs = list(operands)
    attrs = {
        name: spelled(value, inputs) if isinstance(value, Sizes) else format_attribute(value)
        for name, value in attributes.items()
    }
    return Emitted(op, attrs, inputs), inputs


@functools.lru_cache(maxsize=2048)
def _result_types(
    instance: Instance, inputs: tuple[tuple[KnownShape, DType], ...]
) -> list[tuple[KnownShape, DType]]:
    """Trace an operator, with an unknown for every size that the model leaves open."""
    given, node = [dtype for _, dtype in inputs], _alone(instance)
    shared = {
        dtype for dtype, role in zip(given, node.roles()) if not role & (Role.OWN_TYPE | Role.WIDE)
    }
    if len(shared) > 1:
        raise MXNetError(f"its inputs have different dtypes: {listing(map(str, given))}")
    with sizes.Assumptions().active():
        try:
            results = Tracer().trace(node, [p.placeholder("", _type(*each)) for each in inputs])
        except sizes.Undecided:
            raise MXNetError("it needs sizes that the model does not declare") from None
        shapes = [tuple(map(sizes.current().hint, each.shape)) for each in results]
    found = node.instance.output_dtypes(next(iter(shared), None), given)
    return [(shape, np.dtype(dtype)) for shape, dtype in zip(shapes, found)]


def _alone(instance: Instance) -> Node:
    vars(node := Node(instance.operator.name, "")).update(instance=instance)
    return node


def _run(node: Node, arrays: Sequence[Array]) -> list[Array]:
    if any(each.size > 64 for each in arrays):
        return _interpreted(node, arrays)
    return _run_once(node.instance, *[(x.tobytes(), x.dtype, x.shape) for x in arrays])


@functools.lru_cache(maxsize=2048)
def _run_once(instance: Instance, *arrays: tuple[bytes, DType, tuple[int, ...]]) -> list[Array]:
    """Each layer of a model repeats the same arithmetic on a few sizes."""
    operands = [np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in arrays]
    return _interpreted(_alone(instance), operands)


def _interpreted(node: Node, arrays: Sequence[Array]) -> list[Array]:
    with sizes.Assumptions().active():
        inputs: list[Value] = [p.placeholder("", Type(each.shape, each.dtype)) for each in arrays]
        results = Tracer().trace(node, inputs)
        pairs = zip(arrays, node.roles())
        common = next((each.dtype for each, role in pairs if Role.OWN_TYPE not in role), None)
        wanted = node.instance.output_dtypes(common, [each.dtype for each in arrays])
        outputs = tuple(each.astype(np.dtype(dtype)) for each, dtype in zip(results, wanted))
        return list(map(np.asarray, interpret(Graph(tuple(inputs), outputs), arrays)))
