"""Blocks that run either eagerly or as one compiled graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassnet import ndarray, symbol
from glassnet._formats import files
from glassnet._support.errors import BlockError, MXNetError
from glassnet.ndarray import NDArray
from glassnet.runtime.programs.program import Listener
from glassnet.symbol import Symbol
from glassnet.symbol._passes import MXNET_BACKENDS

from . import _naming, _numpy_inputs, _structure
from ._block import Block
from ._for_libraries import HybridBlockNames
from ._rewriting import Backend
from ._traces import Hook, Trace
from .parameter import DeferredInitializationError, Parameter, ParameterDict, _first_call

_MOST_TRACES = 16


class HybridBlock(Block, HybridBlockNames):
    """A block that can be compiled. A subclass defines `hybrid_forward(F, x, ...)`.

    `F` is `mx.nd` or `mx.sym`. The block's own parameters arrive as keywords.
    """

    _backend: Backend | None = None
    _listener: Listener | None = None
    """A monitor of `glassnet.debug`, which the hook gives way to."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._active = False
        self._hook: Hook | None = None
        self._traces: dict[_structure.Form, Trace] = {}
        self._latest: Trace | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Parameter):
            self._clear_cached_op()

    def __getstate__(self) -> dict[str, Any]:
        """Machine code is not copied."""
        return {**vars(self), "_traces": {}, "_latest": None}

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ValueError(
                f"the children of a HybridBlock must be HybridBlocks, but {type(block).__name__} "
                "is not; in place of Sequential, use HybridSequential"
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """From the next call on, run as one compiled graph; or with `active=False`, eagerly.

        `static_alloc` and the arguments after it tune MXNet's scheduler, and change no result.
        Nor does a `backend` of MXNet's own, as every hybridized block is fused. Any other names a
        pass of `glassnet.passes`, which gets `kwargs`.
        """
        is_idle = backend is None or backend in MXNET_BACKENDS
        self._backend = None if is_idle else Backend(str(backend), kwargs)
        self._active = active
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **(kwargs if is_idle else {}))

    def optimize_for(
        self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any
    ) -> None:
        """`hybridize`, and make the graph for these inputs at once, so that `export` has it."""
        self.hybridize(True, backend, clear, **kwargs)
        self._ready(_numpy_inputs.converted(self, (x, *args)))

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        self._hook = None if callback is None else Hook(callback, bool(monitor_all))
        super().register_op_hook(callback, monitor_all)

    def _clear_cached_op(self) -> None:
        self._traces, self._latest = {}, None

    @property
    def _cached_graph(self) -> tuple[Any, ...]:
        """The inputs and the outputs of the latest graph, which programs read by this name."""
        return () if self._latest is None else (self._latest.inputs, self._latest.output)

    def _trace(self, args: Sequence[Any]) -> Trace:
        """The graph for arguments that are nested like these."""
        form = _structure.form_of(args)
        if (trace := self._traces.get(form)) is None:
            with _first_call:
                if len(self._traces) == _MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
                trace = self._traces[form] = self._traces.get(form) or self._new_trace(args)
        return trace

    def _new_trace(self, args: Sequence[Any]) -> Trace:
        leaves = _structure.leaves(args)
        inputs = [symbol.var(f"data{i}" if leaves[1:] else "data") for i in range(len(leaves))]
        inputs = [x.as_np_ndarray() if leaf._is_numpy else x for x, leaf in zip(inputs, leaves)]
        with _naming.one_graph():
            result = self._symbolic(*_structure.filled(_structure.form_of(args), inputs))
        return Trace(inputs, result, self.collect_params())

    def _symbolic(self, *args: Any) -> Any:
        variables = {name: each.var() for name, each in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **variables)

    def infer_shape(self, *args: Any) -> None:
        """Complete the parameters' shapes from those of the inputs."""
        self._trace(args).infer_shapes(_structure.leaves(args))

    def infer_type(self, *args: Any) -> None:
        """Give the parameters the dtypes that follow from those of the inputs."""
        self._trace(args).infer_dtypes(_structure.leaves(args))

    def _deferred_infer_shape(self, *args: Any) -> None:
        try:
            self.infer_shape(*args)
        except MXNetError as error:
            raise BlockError(f"cannot infer the shapes of {self.name}: {error}") from None

    def _values(
        self, parameters: Sequence[Parameter], args: Sequence[Any], like: NDArray
    ) -> list[NDArray]:
        """The arrays of `parameters` on the context of `like`, made now if they were deferred."""
        context = like._context
        try:
            return [each.data(context) for each in parameters]
        except DeferredInitializationError:
            pass
        with _first_call:
            if any(each._deferred_init for each in parameters):
                self._deferred_infer_shape(*args)
            for each in parameters:
                each._finish_deferred_init()
        return [each.data(context) for each in parameters]

    def forward(self, x: Any, *args: Any) -> Any:
        """`hybrid_forward` on arrays or on symbols, or else its compiled graph."""
        given = (x, *args)
        is_plain = isinstance(x, NDArray) and not args
        if not is_plain and self._takes_as_arrays(given):
            given = tuple(_numpy_inputs.converted(self, given))
        leaves = given if is_plain else _structure.leaves(given)
        kinds = {isinstance(each, Symbol) for each in leaves}
        if len(kinds) != 1:
            got = ", ".join(type(each).__name__ for each in given)
            raise BlockError(f"{self.name} takes either NDArrays or Symbols, but got {got}")
        if True in kinds:
            return self._symbolic(*given)
        if self._active:
            return self._call_cached_op(*given)
        if not (own := self._reg_params):
            return self.hybrid_forward(ndarray, *given)
        values = self._values(list(own.values()), given, leaves[0])
        return self.hybrid_forward(ndarray, *given, **dict(zip(own, values)))

    def _takes_as_arrays(self, args: Sequence[Any]) -> bool:
        """Whether `args` has NumPy arrays that are data.

        Behind an NDArray, a user's own block that runs eagerly may want them as they are.
        """
        is_ours = self.hybrid_forward.__module__.startswith("glassnet.")
        return _numpy_inputs.are_among(args if self._active or is_ours else args[0])

    def _call_cached_op(self, *args: Any) -> Any:
        trace, arrays, values = self._ready(args)
        return trace.run(arrays, values, self._hook, self._listener)

    def _ready(self, args: Sequence[Any]) -> tuple[Trace, list[NDArray], list[NDArray]]:
        """The graph to run, with its inputs and the values of its parameters."""
        trace, arrays = self._trace(args), _structure.leaves(args)
        values = self._values(trace.parameters, args, arrays[0])
        if self._backend:
            trace = self._backend.rewritten(trace, arrays)
            values = self._values(trace.parameters, args, arrays[0])
        vars(self)["_latest"] = trace
        return trace, arrays, values

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs with the functions of `F`."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward")

    def export(self, path: files.FileName, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Write `path-symbol.json` and `path-0000.params`, for Module or `SymbolBlock.imports`."""
        if (trace := self._latest) is None:
            raise MXNetError("export needs a graph: call hybridize(), and run the block once")
        if trace.is_stale():
            raise MXNetError("the parameters have changed since the pass ran; run the block again")
        prefix, states = files.file_name(path), set(trace.output.list_auxiliary_states())
        arrays = {
            f"{'aux' if each.name in states else 'arg'}:{each.name}": each._reduce()
            for each in trace.parameters
        }
        with files.saved_together():
            trace.current().save(f"{prefix}-symbol.json", remove_amp_cast)
            ndarray.save(f"{prefix}-{epoch:04d}.params", arrays)

    def _description(self) -> dict[str, Any]:
        description = super()._description() | {"hybridized": False}
        for form, trace in list(self._traces.items())[-1:] if self._active else ():
            description |= {
                "hybridized": True,
                "in_format": _structure.as_saved(form),
                "out_format": _structure.as_saved(trace._form),
                "inputs": [each.tojson() for each in trace.inputs],
                "symbol": trace.current().tojson(),
            }
        return description

    def _restore(self, description: dict[str, Any]) -> None:
        self._active = self._active or bool(description.get("hybridized"))
