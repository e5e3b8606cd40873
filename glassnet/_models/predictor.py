"""`glassnet.load`: a saved model as a function of NumPy arrays."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias, get_args

import numpy as np

from glassnet import symbol
from glassnet._formats.files import FileName, file_name
from glassnet._models import model_files
from glassnet._support import forking
from glassnet._support.errors import ArgumentError, MXNetError, listing, require_known
from glassnet.codegen.options import Precision
from glassnet.context import Context, _parse, _require_available, _Spec
from glassnet.executor import Executor, _arrays, _binding
from glassnet.graph.dtypes import DType, Tensor
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

Names: TypeAlias = str | Sequence[str] | None
_Frozen: TypeAlias = str | tuple[str, ...] | None
_Parts: TypeAlias = Callable[[_Frozen], "_Part"]

_KEPT_SHAPES = 1024
_KEPT = 16
"""How many choices of outputs a predictor keeps compiled, and for each how many of input types."""


def load(
    path: FileName,
    context: _Spec = None,
    *,
    outputs: Names = None,
    params: FileName | None = None,
    precision: Precision | None = None,
) -> Predictor:
    """A saved model, ready to be called on NumPy arrays of any shape.

    Args:
        path: a checkpoint's prefix, its symbol file, its parameter file, or an .onnx file.
        context: the device that it runs on.
        outputs: the layers whose values a call returns, unless it names others.
        params: the parameter file, in any format. By default it is that of the highest epoch.
        precision: `"tf32"` lets a GPU round the factors of float32 products to 11 significant
            bits, and `"float32"` forbids that. By default `GLASSNET_PRECISION` decides.
    """
    context = _require_available(_parse(context))
    if precision not in (None, *get_args(Precision)):
        raise ArgumentError(f"precision must be one of {get_args(Precision)}, not {precision!r}")
    if precision == "tf32" and context.device_type != "gpu":
        raise ArgumentError(f"precision='tf32' needs a GPU, but the context is {context}")
    files = model_files.locate(path)
    if params is not None:
        files = files._replace(parameters=os.path.expanduser(file_name(params)))
    return Predictor(files, context, outputs, precision)


class Predictor:
    """A network with its weights, in inference mode. Any number of threads may call it at once.

    Attributes:
        symbol: the whole network.
        params: its weights and auxiliary states. The next call sees what is written into them.
        context: the device that it runs on.
    """

    def __init__(
        self,
        files: model_files.Files,
        context: Context,
        outputs: Names,
        precision: Precision | None,
    ) -> None:
        """`glassnet.load` makes one."""
        self._files, self.context, self._precision = files, context, precision
        model = model_files.read(files)
        self.symbol, self._outputs = model.symbol, _frozen(outputs)
        self.params = MappingProxyType(
            {n: a.as_in_context(context) for n, a in model.arrays.items()}
        )
        self._part = self._parts_of(model, self.params)
        self._has_other_forms = bool(model.imported and model.imported.has_other_forms)
        self._forms = collections.deque([self._part], maxlen=_KEPT)
        self._form_at: dict[object, _Parts] = {}
        self._part(self._outputs)  # so that a mistake shows now

    def __repr__(self) -> str:
        return f"<Predictor ({listing(self.inputs)}) -> {listing(self.outputs)} @{self.context}>"

    @property
    def inputs(self) -> list[str]:
        """The names of what a call must be given."""
        return self._part(self._outputs).inputs.copy()

    @property
    def outputs(self) -> list[str]:
        """The names of what a call returns."""
        return self._part(self._outputs).symbol.list_outputs()

    def __call__(
        self, data: Any = None, /, *more: Any, outputs: Names = None, **inputs: Any
    ) -> Any:
        """Run the network, and return new NumPy arrays.

        Args:
            data: the only input, or a dict of inputs. Several may also be given as keywords.
            more: refused, as a graph does not record the order of its inputs.
            outputs: the name of a layer, for its value, or a list of names, for a list of values.
                Without any, the result is the network's output, or a list if it has several.
        """
        names = self._outputs if outputs is None else _frozen(outputs)
        part = self._part(names)
        if more:
            raise ArgumentError(
                f"give the model its inputs by name: {listing(part.inputs, most=40)}"
            )
        if data is not None:
            given = data if isinstance(data, Mapping) else {self._only_input(part): data}
            if twice := given.keys() & inputs.keys():
                raise ArgumentError(f"two values are given for {listing(twice)}")
            inputs.update(given)
        results = self._run_any_form(names, inputs) if self._has_other_forms else part.run(inputs)
        return results if isinstance(names, tuple) or len(results) > 1 else results[0]

    def _parts_of(self, model: model_files.Model, arrays: Mapping[str, NDArray]) -> _Parts:
        model = model._replace(arrays=dict(arrays))
        make = functools.partial(_Part, self._files, model, self.context, self._precision)
        return functools.lru_cache(_KEPT)(make)

    def _run_any_form(self, names: _Frozen, inputs: Mapping[str, Any]) -> list[Tensor]:
        """Each form of the model refuses the sizes that need another, which is then imported."""
        shapes = {name: _as_values(name, x).shape for name, x in inputs.items()}
        if form := self._form_at.get(key := (names, *shapes.items())):
            return form(names).run(inputs)
        for form in list(self._forms):
            with contextlib.suppress(MXNetError):
                results = form(names).run(inputs)
                break
        else:
            form = self._form_for(shapes)
            results = form(names).run(inputs)
            self._forms.append(form)
        if len(self._form_at) >= _KEPT_SHAPES:
            self._form_at.clear()
        self._form_at[key] = form
        return results

    def _form_for(self, shapes: Mapping[str, tuple[int, ...]]) -> _Parts:
        model = model_files.read(self._files, shapes)
        assert model.imported is not None
        shared = model.imported.initializers.intersection(self.params)
        arrays = {
            name: self.params[name] if name in shared else array.as_in_context(self.context)
            for name, array in model.arrays.items()
        }
        return self._parts_of(model, arrays)

    def _only_input(self, part: _Part) -> str:
        names = list(dict.fromkeys([*self.inputs, *part.inputs]))
        if len(names) != 1:
            raise ArgumentError(f"give the model its inputs by name: {listing(names, most=40)}")
        return names[0]


class _Part:
    """What computes some outputs. Each call takes an executor of its own; all share the weights."""

    def __init__(
        self,
        files: model_files.Files,
        model: model_files.Model,
        context: Context,
        precision: Precision | None,
        outputs: _Frozen,
    ) -> None:
        whole, arrays, imported = model
        self.symbol = whole[:] if outputs is None else _layers(whole, outputs)
        self._network = network = self.symbol._runnable()
        self._context, self._known = context, set(whole._network().variables)
        if imported is not None:  # it may declare inputs that it never reads
            self._known.update(imported.inputs, imported.unused_defaults)
        self._precision = precision
        labels = network.variables_only_behind(Role.LABEL)
        weights = network.variables_only_behind(Role.WEIGHT).union(network.auxiliary_states)
        needed = [name for name in network.variables if name not in labels]
        # Some checkpoints were saved with the executor's last batch.
        self._saved = {n: arrays[n] for n in needed if n in arrays and (imported or n != "data")}
        self.inputs = [name for name in needed if name not in self._saved]
        missing = [name for name in self.inputs if name in weights]
        if missing and imported is None:  # where they are declared inputs
            source = files.parameters or f"{files.graph}, beside which lies no parameter file,"
            raise MXNetError(f"{source} has no value for {listing(missing)}")
        self._idle: dict[frozenset[tuple[str, DType]], list[Executor]] = {}
        self._binding = forking.lock()

    def run(self, given: Mapping[str, Any]) -> list[Tensor]:
        if unknown := [name for name in given if name not in self._known]:
            require_known(unknown, self.inputs, "input")
        if missing := [name for name in self.inputs if name not in given]:
            raise ArgumentError(f"no value is given for {listing(missing, most=40)}")
        variables = self._network.variables
        values = {name: _as_values(name, x) for name, x in given.items() if name in variables}
        idle = self._idle_for(frozenset((name, each.dtype) for name, each in values.items()))
        try:
            executor = idle.pop()  # atomic, so no lock is needed
        except IndexError:
            executor = self._bind(values)
        else:
            executor = _fed(executor, values)
        executor._run(False)  # no other thread has it now
        results = [output.asnumpy() for output in executor.outputs]
        idle.append(executor)
        return results

    def _idle_for(self, types: frozenset[tuple[str, DType]]) -> list[Executor]:
        if types not in self._idle and len(self._idle) >= _KEPT:
            self._idle.clear()
        return self._idle.setdefault(types, [])

    def _bind(self, values: Mapping[str, Tensor]) -> Executor:
        arrays: dict[str, Any] = {**self._saved, **values}
        with self._binding:  # one after the other, executors come to share their compiled code
            return _binding.bind(
                self.symbol, self._context, arrays, None, "null", arrays, None, self._precision
            )


def _fed(executor: Executor, values: Mapping[str, Tensor]) -> Executor:
    """An executor that holds `values`: this one, unless they have other shapes."""
    bound = executor._bound
    for name, value in values.items():
        _arrays.require_representable(name, value, bound[name]._array.dtype)
    if shapes := {name: x.shape for name, x in values.items() if x.shape != bound[name].shape}:
        executor = executor._resized(shapes, overwritten=shapes)
    executor._assign(values)
    return executor


def _as_values(name: str, given: Any) -> Tensor:
    try:
        return np.asarray(given)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name} is not given an array: {error}") from None


def _frozen(names: Names) -> _Frozen:
    if names is None or isinstance(names, str):
        return names
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise ArgumentError(f"outputs is a layer's name or a list of such names, not {names!r}")
    return tuple(names)


def _layers(whole: Symbol, names: str | tuple[str, ...]) -> Symbol:
    """Outputs by their own names, such as `fc1_output`, or by those of their nodes."""
    internals = whole.get_internals()
    known = set(internals.list_outputs())

    def full(name: str) -> str:
        return f"{name}_output" if name not in known and f"{name}_output" in known else name

    return symbol.Group(
        [internals[full(n)] for n in ([names] if isinstance(names, str) else names)]
    )
