"""A block made from a symbol."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet import symbol
from glassnet._formats import files
from glassnet._support.errors import BlockError, require_known
from glassnet.context import _Spec
from glassnet.graph.dtypes import FLOAT32, NAMES, as_dtype, is_half, named
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry
from glassnet.graph.operators.registry import Role
from glassnet.symbol import Symbol

from . import _numpy_inputs, _structure
from ._hybrid import HybridBlock
from ._naming import NameScope
from ._traces import Trace
from .parameter import ParameterDict


class SymbolBlock(HybridBlock):
    """Computes `outputs` from the variables `inputs`. All other variables become parameters.

    Those that `params` has are shared. The others take their dtypes from the symbol.
    """

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params = "", ParameterDict("", params)
        self._scope = NameScope("", self._params, is_transparent=False)
        self._inputs: list[Symbol] = _structure.leaves(inputs)
        if isinstance(outputs, (list, tuple)) and len(outputs) == 1:
            (outputs,) = outputs
        self._outputs = outputs
        if not all(isinstance(e, Symbol) and e._entry().node.is_variable for e in self._inputs):
            raise BlockError("the inputs of a SymbolBlock must be variables, from mx.sym.var")
        network = symbol.Group(_structure.leaves(outputs))._network()
        given = {str(each.name): each.attr("__dtype__") for each in self._inputs}
        declared = {
            n: named(NAMES[int(c)]) for n, c in given.items() if c and n in network.variables
        }
        dtypes = infer_dtypes(network, declared, complete=False)
        # An operator's attribute reaches its bias as well as its weight, and may be any text.
        inheriting = {
            source.name
            for node in network.nodes
            for source, _ in node.inputs
            if source.is_variable and source.attrs.get("__init__") == node.attrs.get("__init__")
        }
        for name in (*network.arguments, *network.auxiliary_states):
            if name not in given and self._params._find(name) is None:
                dtype = dtypes.get(Entry(network.variables[name]))
                self._params.get(
                    name,
                    dtype=(FLOAT32 if dtype is None else dtype).type,
                    init=None
                    if name in inheriting
                    else network.variables[name].attrs.get("__init__"),
                    allow_deferred_init=True,
                    differentiable=Role.AUXILIARY not in network.variable_roles[name],
                )
        columns = zip(*self._params)
        common = len(list(itertools.takewhile(lambda letters: len({*letters}) == 1, columns)))
        self._reg_params = {name[common:]: each for name, each in self._params.items()}
        self._clear_cached_op()

    @staticmethod
    def imports(
        symbol_file: files.FileName,
        input_names: str | Sequence[str],
        param_file: files.FileName | None = None,
        ctx: _Spec = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> SymbolBlock:
        """The block in the files of `export` or of a checkpoint, in the dtypes that were saved."""
        outputs = symbol.load(symbol_file)
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        require_known(names, outputs.list_inputs(), "input")
        block = SymbolBlock(outputs, list(map(symbol.var, names)))
        if param_file is not None:
            block.params.load(
                param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved"
            )
        return block

    def __repr__(self) -> str:
        counts = f"{len(self._inputs)} -> {len(_structure.leaves(self._outputs))}"
        return f"{type(self).__name__}(\n{self._outputs} : {counts}\n)"

    def _clear_cached_op(self) -> None:
        self._latest = trace = Trace(self._inputs, self._outputs, self._params)
        self._traces = {_structure.form_of(self._inputs): trace}

    def _nest_outputs(self, nest: Callable[[list[Symbol]], Any]) -> None:
        self._outputs = nest(_structure.leaves(self._outputs))
        self._clear_cached_op()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._clear_cached_op()

    def _trace(self, args: Sequence[Any]) -> Trace:
        if (count := len(_structure.leaves(args))) != len(self._inputs):
            raise BlockError(f"this SymbolBlock takes {len(self._inputs)} inputs, not {count}")
        (trace,) = self._traces.values()
        return trace

    def _symbolic(self, *args: Any) -> Any:
        return self._trace(args).composed(_structure.leaves(args))

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self.forward(x, *args)

    def forward(self, x: Any, *args: Any) -> Any:
        """It has no eager form, so it is compiled whether or not it is hybridized."""
        if _numpy_inputs.are_among((x, *args)):
            return self.forward(*_numpy_inputs.converted(self, (x, *args)))
        is_traced = any(isinstance(each, Symbol) for each in _structure.leaves((x, *args)))
        return self._symbolic(x, *args) if is_traced else self._call_cached_op(x, *args)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters. Beside float16 data, those of BatchNorm stay float32."""
        roles = symbol.Group(_structure.leaves(self._outputs))._network().variable_roles
        for name, parameter in self._params.items():
            is_wide = is_half(as_dtype(dtype)) and Role.WIDE in roles.get(name, Role.DATA)
            parameter.cast(FLOAT32.type if is_wide else dtype)

    def reset_ctx(self, ctx: _Spec) -> None:
        """Move all parameters to other contexts."""
        self._params.reset_ctx(ctx)
