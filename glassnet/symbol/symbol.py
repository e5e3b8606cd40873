"""Symbols: the outputs of an operator graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from glassnet._formats import files, symbol_json
from glassnet._operators import binary, functions
from glassnet._support.collection import without_collections
from glassnet._support.errors import (
    ArgumentError,
    MXNetError,
    did_you_mean,
    listing,
    not_supported_yet,
)
from glassnet._support.semantics import semantics
from glassnet.attribute import _require_text
from glassnet.base import NotImplementedForSymbol
from glassnet.graph.network import editing, partitions, queries
from glassnet.graph.network.nodes import Entry, Network, Node, reachable
from glassnet.graph.network.queries import Found, Nothing, Sizes
from glassnet.graph.operators import registry
from glassnet.symbol import _nodes, _passes

if TYPE_CHECKING:
    from glassnet.context import _Spec
    from glassnet.executor import Executor
    from glassnet.executor._binding import Arrays, Requests
    from glassnet.executor._programs import Programs
    from glassnet.ndarray import NDArray

__all__ = ["Symbol"]


def _for_arrays_only(name: str) -> Callable[..., NoReturn]:
    def method(*args: Any, **kwargs: Any) -> NoReturn:
        """Raises NotImplementedForSymbol, as in a block that was hybridized and should not be."""
        raise NotImplementedForSymbol(method, name)

    return method


def _method(operation: binary.Binary, reflected: bool = False) -> Callable[[Any, Any], Symbol]:
    def method(self: Symbol, other: Any) -> Symbol:
        return _combine(operation, other, self) if reflected else _combine(operation, self, other)

    return method


class Symbol:
    """One or more outputs of a graph of operators and variables."""

    __array_priority__ = 1000.0  # so that a NumPy scalar on the left defers to this class

    _edits: ClassVar[int] = 0
    """How often any node has been changed. Nodes are shared, so one change outdates all copies."""
    _is_numpy: ClassVar[bool] = False
    """Whether it is one of `mx.sym.np`. A result has the class of its first input."""
    _frozen: tuple[object, Network] | None = None
    _last_bound: tuple[object, Programs] | None = None

    def __init__(self, heads: Iterable[Entry]) -> None:
        self._heads = tuple(heads)

    def __repr__(self) -> str:
        if self.name is not None:
            return f"<{type(self).__name__} {self.name}>"
        return (
            f"<{type(self).__name__} group [{', '.join(each.node.name for each in self._heads)}]>"
        )

    # Outputs

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        return (type(self)([head]) for head in self._heads)

    def __getitem__(self, index: int | str | slice) -> Symbol:
        """Some of the outputs, by position or by name."""
        if isinstance(index, slice):
            if not (heads := self._heads[index]):
                raise IndexError(f"{index} selects none of the {len(self)} outputs of {self}")
            return type(self)(heads)
        if isinstance(index, str):
            names = self.list_outputs()
            if index not in names:
                near = [name for name in names if name.startswith(f"{index}_output")] or names
                hint = did_you_mean(index, near) or f"; it has {listing(near)}"
                raise ArgumentError(f"the symbol has no output {index!r}{hint}")
            if names.count(index) > 1:
                raise ArgumentError(f"several outputs are called {index!r}; select one by position")
            index = names.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no output {index} among {len(self)}")
        return type(self)([self._heads[index]])

    def get_internals(self) -> Symbol:
        """A group of all the variables and all the operators' outputs."""
        counts = editing.output_counts(self._network())
        return Symbol(Entry(node, index) for node in counts for index in range(counts[node]))

    def get_children(self) -> Symbol | None:
        """A group of the direct inputs of the outputs' nodes, or None if they have none."""
        nodes = dict.fromkeys(head.node for head in self._heads)
        children = [entry for node in nodes for entry in node.inputs]
        return Symbol(children) if children else None

    def list_outputs(self) -> list[str]:
        return list(map(editing.entry_name, self._heads))

    def list_inputs(self) -> list[str]:
        """The names of the arguments and the auxiliary states."""
        return list(self._network().variables)

    def list_arguments(self) -> list[str]:
        return self._network().arguments

    def list_auxiliary_states(self) -> list[str]:
        """The variables that operators update themselves, such as BatchNorm's statistics."""
        return self._network().auxiliary_states

    def _network(self) -> Network:
        return partitions.inlined(Network(self._heads))

    @without_collections()
    def _runnable(self, backend: str | None = None) -> Network:
        """A checked copy of the graph for executors, which later `_set_attr` calls do not reach."""
        backend = os.environ.get("MXNET_SUBGRAPH_BACKEND") if backend is None else backend
        state = Symbol._edits, backend and (backend, _passes.registered.get(backend))
        if self._frozen is None or self._frozen[0] != state:
            if backend:
                network = _passes.for_binding(self, backend)
            else:
                network = partitions.inlined(Network(editing.rebuild(self._heads)))
            queries.require_understood(network)
            if network.runs_user_code:
                return network  # an `op_type` may be registered again before the next bind
            self._frozen = state, network
        return self._frozen[1]

    def _entry(self) -> Entry:
        """The one output, for use as an input."""
        if len(self._heads) != 1:
            names = listing(self.list_outputs())
            raise MXNetError(f"an input must be one output, not several ({names}); pick one")
        return self._heads[0]

    # Attributes

    @property
    def name(self) -> str | None:
        """The name of the node, or None for a group."""
        node = self._node()
        return node.name if node else None

    def attr(self, key: str) -> str | None:
        node = self._node()
        return node.attrs.get(symbol_json.stored_key(key)) if node else None

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes of the node. Those of the whole graph are in `attr_dict`."""
        if recursive:
            raise ArgumentError("list_attr cannot be recursive; use attr_dict")
        node = self._node()
        return _visible_attributes(node) if node else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has some, by its name."""
        found: dict[str, dict[str, str]] = {}
        for node in self._network().nodes:
            if node.attrs:
                found.setdefault(node.name, {}).update(_visible_attributes(node))
        return found

    def _set_attr(self, **kwargs: str) -> None:
        """Change the node's attributes, or with `name=` its name, in every graph that has it."""
        node = self._node()
        if node is None:
            raise MXNetError(f"the attributes of {self} cannot be set; pick one of its outputs")
        node.name = _require_text(kwargs).pop("name", node.name)
        node.attrs.update({symbol_json.stored_key(key): text for key, text in kwargs.items()})
        vars(node).pop("instance", None)
        Symbol._edits += 1

    def _node(self) -> Node | None:
        first = self._heads[0].node
        return first if all(head.node is first for head in self._heads) else None

    # Composition and copying

    def __call__(self, /, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> Symbol:
        """A copy with symbols in the place of the named variables. `name` renames its output."""
        given = queries.by_name(self._network(), args, kwargs)
        for key, value in given.items():
            if not isinstance(value, Symbol):
                raise ArgumentError(f"{key} must be given a Symbol, not {type(value).__name__}")
        entries = {key: [value._entry()] for key, value in given.items()}
        heads = editing.rebuild(
            self._heads, lambda node, _: entries.get(node.name) if node.is_variable else None
        )
        if name is not None and not self._heads[0].node.is_variable:
            heads[0].node.name = name
        return type(self)(heads)

    def __copy__(self) -> Symbol:
        return type(self)(editing.rebuild(self._heads))

    def __deepcopy__(self, memo: object) -> Symbol:
        return self.__copy__()

    def __getstate__(self) -> dict[str, str]:
        return {"handle": self.tojson(remove_amp_cast=False)}  # the state that MXNet pickles

    def __setstate__(self, state: Mapping[str, str]) -> None:
        self._heads = tuple(symbol_json.loads(state["handle"], "a pickled symbol"))

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph as the JSON that MXNet reads, by default without mixed-precision casts."""
        return symbol_json.dumps(
            _without_amp_casts(self._heads) if remove_amp_cast else self._heads, semantics.shape
        )

    def save(self, fname: files.FileName, remove_amp_cast: bool = True) -> None:
        """Write `tojson()` to a file. An earlier file stays whole if that fails."""
        content = self.tojson(remove_amp_cast).encode(errors="backslashreplace")
        with files.atomic_write(fname) as file:
            file.write(content)

    def debug_str(self) -> str:
        """A line for each node, with what is known of its shape before any is given."""
        from glassnet._inspection.dumps import stages

        return stages.symbol_text(self._network())

    def _repr_html_(self) -> str:
        """The viewer, for notebooks."""
        from glassnet._inspection.dumps import stages

        return stages.symbol_html(self._network())

    # Inference

    def infer_shape(self, *args: Any, **kwargs: Any) -> Found[Sizes] | Nothing:
        """The shapes of the arguments, the outputs and the auxiliary states, from some of them.

        If any stays unknown, a warning says what is missing and the result is three Nones.
        """
        network = self._network()
        return queries.shapes(network, queries.by_name(network, args, kwargs))

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Found[Sizes]:
        """Like `infer_shape`, with 0 for an unknown size and `()` for an unknown rank."""
        network = self._network()
        return queries.partial_shapes(network, queries.by_name(network, args, kwargs))

    def infer_type(self, *args: Any, **kwargs: Any) -> Found[Any] | Nothing:
        """What `infer_shape` is for shapes, for dtypes."""
        network = self._network()
        return queries.dtypes(network, queries.by_name(network, args, kwargs), partial=False)

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Found[Any] | Nothing:
        """Like `infer_type`, with None for an unknown dtype."""
        network = self._network()
        return queries.dtypes(network, queries.by_name(network, args, kwargs), partial=True)

    # Execution. The compiler is imported on use: building and saving graphs does not need it.

    def bind(
        self,
        ctx: _Spec,
        args: Arrays,
        args_grad: Arrays | None = None,
        grad_req: Requests = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, _Spec] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor that works on the given arrays. Labels may be left out of `args`.

        A NumPy array among `args` or `aux_states` is copied, so later writes to it go unseen.
        `shared_exec` has no effect, as executors hold no scratch memory that could be shared.
        """
        from glassnet.executor import _binding

        return _binding.bind(self, ctx, args, args_grad, grad_req, aux_states, group2ctx)

    def simple_bind(
        self,
        ctx: _Spec,
        grad_req: Requests = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, _Spec] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An executor with new arrays of zeros, whose shapes follow from those in `kwargs`.

        The arguments in `shared_arg_names`, and the auxiliary states, are those of `shared_exec`.
        Other arguments reuse the memory in `shared_buffer`, which gains the ones that it lacks.
        """
        from glassnet.executor import _binding

        shared = _binding.Shared(shared_exec, shared_arg_names or (), shared_buffer)
        return _binding.simple_bind(
            self, ctx, kwargs, type_dict or {}, stype_dict or {}, grad_req, group2ctx, shared
        )

    def eval(self, ctx: _Spec = None, **kwargs: Any) -> list[NDArray]:
        """The outputs for the given values of the variables."""
        return self.bind(ctx, kwargs, aux_states=kwargs).forward()

    gradient = not_supported_yet("Symbol.gradient", "bind the symbol and call backward")

    # Passes

    def optimize_for(
        self,
        backend: str,
        args: Arrays | None = None,
        aux: Arrays | None = None,
        ctx: _Spec = None,
        shape_dict: Mapping[str, Sequence[int]] | None = None,
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        skip_infer: bool = False,
        **kwargs: Any,
    ) -> Symbol:
        """The result of a pass or back end of `glassnet.passes`. `args` and `aux` are updated.

        The pass gets `kwargs`, and those of the four arguments before that it has parameters for.
        `skip_infer` has no effect, as a pass infers what it needs by itself.
        """
        dicts = {"shape_dict": shape_dict, "type_dict": type_dict, "stype_dict": stype_dict}
        kwargs.update(item for item in {"ctx": ctx, **dicts}.items() if item[1] is not None)
        return _passes.optimize_for(self, backend, args, aux, kwargs)

    def get_backend_symbol(self, backend: str) -> Symbol:
        """`optimize_for`, without parameters."""
        return self.optimize_for(backend)

    # Arithmetic

    __add__, __radd__ = _method(binary.ADD), _method(binary.ADD, True)
    __sub__, __rsub__ = _method(binary.SUBTRACT), _method(binary.SUBTRACT, True)
    __mul__, __rmul__ = _method(binary.MULTIPLY), _method(binary.MULTIPLY, True)
    __truediv__, __rtruediv__ = _method(binary.DIVIDE), _method(binary.DIVIDE, True)
    __div__, __rdiv__ = __truediv__, __rtruediv__
    __mod__, __rmod__ = _method(binary.MODULO), _method(binary.MODULO, True)
    __pow__ = _method(binary.POWER)
    __gt__, __ge__ = _method(binary.GREATER), _method(binary.GREATER_EQUAL)
    __lt__, __le__ = _method(binary.LESSER), _method(binary.LESSER_EQUAL)

    def __rpow__(self, base: float) -> Symbol:
        # MXNet names this node otherwise than that of `power(base, self)`.
        return _apply("_rpower_scalar", self, scalar=_number(base))

    def __eq__(self, other: object) -> Symbol:  # type: ignore[override]
        return _combine(binary.EQUAL, self, other)

    def __ne__(self, other: object) -> Symbol:  # type: ignore[override]
        return _combine(binary.NOT_EQUAL, self, other)

    def __neg__(self) -> Symbol:
        return _combine(binary.MULTIPLY, self, -1.0)

    def __abs__(self) -> Symbol:
        return _apply("abs", self)

    def __bool__(self) -> NoReturn:
        raise NotImplementedForSymbol(self.__bool__, "a truth value (`is None` tests for None)")

    def astype(self, dtype: Any, **kwargs: Any) -> Symbol:
        return _apply("cast", self, dtype=dtype, **kwargs)

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs, with MXNet's classic operators and methods."""
        return Symbol(self._heads) if self._is_numpy else self

    def as_np_ndarray(self) -> Any:
        """The same outputs, with NumPy's operators and methods."""
        return self if self._is_numpy else functions.numpy()._Symbol(self._heads)

    as_in_context = _for_arrays_only("as_in_context")
    asnumpy = _for_arrays_only("asnumpy")
    asscalar = _for_arrays_only("asscalar")
    backward = _for_arrays_only("backward")
    copy = _for_arrays_only("copy")
    detach = _for_arrays_only("detach")
    wait_to_read = _for_arrays_only("wait_to_read")

    if TYPE_CHECKING:  # the operators' methods are added below

        def __getattr__(self, name: str) -> Callable[..., Symbol]: ...


def _function(spelling: str, operator: registry.Operator, hint: str = "") -> functions.Function:
    """The function that adds `operator` to a graph. Automatic names start with `hint`."""
    hint = (hint or spelling).lower()

    def function(*args: Any, **kwargs: Any) -> Symbol:
        arguments = functions.Arguments(operator, args, kwargs, Symbol)
        try:
            listed = [symbol._entry() for symbol in arguments.listed]
            named = {slot: symbol._entry() for slot, symbol in arguments.named.items()}
        except MXNetError as error:
            raise MXNetError(f"{operator.name} ({_nodes.callers_line()}): {error}") from None
        first = next(iter([*arguments.listed, *arguments.named.values()]), None)
        kind = type(first) if first is not None and first._is_numpy else Symbol
        return kind(_nodes.apply(operator, hint, listed, named, arguments.attributes))

    return function


def _apply(spelling: str, /, *args: Any, _hint: str = "", **kwargs: Any) -> Symbol:
    """Add the operator of that spelling to a graph."""
    found = registry.find(spelling)
    if found is None:
        raise MXNetError(f"the operator {spelling} is not supported yet")
    symbol: Symbol = _function(spelling, found, _hint)(*args, **kwargs)
    return symbol


def _combine(operation: binary.Binary, left: Any, right: Any) -> Symbol:
    """`operation` of two symbols, or of a symbol and a number."""
    if not isinstance(left, Symbol):
        spelling, inputs, attributes = operation.right, [right], {"scalar": _number(left)}
    elif not isinstance(right, Symbol):
        spelling, inputs, attributes = operation.left, [left], {"scalar": _number(right)}
    else:
        spelling, inputs, attributes = operation.symbols, [left, right], {}
    # MXNet calls `x + 1` `_plusscalar0`, but `x > 1` `_greater_scalar0`.
    is_comparison = any(word in spelling for word in ("equal", "greater", "lesser"))
    hint = spelling if is_comparison else spelling.replace("_scalar", "scalar")
    return _apply(spelling, *inputs, _hint=hint, **attributes)


def _number(value: Any) -> Any:
    if isinstance(value, (bool, np.bool_)):
        return int(value)
    if isinstance(value, (int, float, np.integer, np.floating)):
        return value
    raise TypeError(f"a Symbol combines with a Symbol or a number, not {type(value).__name__}")


def _visible_attributes(node: Node) -> dict[str, str]:
    """A node's attributes, with the reserved ones under both of their keys."""
    plain = {key: node.attrs.get(symbol_json.stored_key(key)) for key in symbol_json.RESERVED_KEYS}
    return {**node.attrs, **{key: text for key, text in plain.items() if text is not None}}


def _without_amp_casts(heads: Sequence[Entry]) -> Sequence[Entry]:
    """The graph without its mixed-precision casts, except for those that are its outputs."""
    casts = {node for node in reachable(heads) if node.op in ("amp_cast", "amp_multicast")}
    casts = set(filter(editing.is_understood, casts)) - {head.node for head in heads}
    if not casts:
        return heads
    return editing.rebuild(heads, lambda node, inputs: inputs if node in casts else None)
