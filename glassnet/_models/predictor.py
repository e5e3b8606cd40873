"""`glassnet.load`: a saved model as a function of NumPy arrays."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from glassnet._formats.files import FileName, file_name
from glassnet._models import model_files
from glassnet._models.outlines import Choice
from glassnet._models.parts import KEPT, Part, as_values
from glassnet._models.saved import SavedModel
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.codegen.options import Precision
from glassnet.context import Context, _parse, _require_available, _Spec
from glassnet.graph.dtypes import Tensor
from glassnet.runtime.programs.program import Listener

if TYPE_CHECKING:
    from glassnet.ndarray import NDArray
    from glassnet.symbol import Symbol

Names: TypeAlias = str | Sequence[str] | None
_Frozen: TypeAlias = str | tuple[str, ...] | None
_Parts: TypeAlias = Callable[[Choice], Part]

_KEPT_SHAPES = 1024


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
        precision: `"bfloat16"` rounds the factors of float32 products to it, and `"tf32"` does the
            like on a GPU; sums stay in float32. `"float32"` forbids both. `"float16"` has an ONNX
            model of that dtype round after each operator, which on a CPU it otherwise does not.
    """
    context = _require_available(_parse(context))
    require_precision(precision, context)
    files = model_files.locate(path)
    if params is not None:
        files = files._replace(parameters=os.path.expanduser(file_name(params)))
    return Predictor(files, context, outputs, precision)


def require_precision(precision: object, context: Context) -> None:
    if precision not in (None, *get_args(Precision)):
        raise ArgumentError(f"precision must be one of {get_args(Precision)}, not {precision!r}")
    if precision == "tf32" and context.device_type != "gpu":
        raise ArgumentError(f"precision='tf32' needs a GPU, but the context is {context}")


class Predictor:
    """A network with its weights, in inference mode. Any number of threads may call it at once.

    Attributes:
        context: the device that it runs on.
    """

    _listener: Listener | None = None
    """A monitor of `glassnet.debug`."""

    def __init__(
        self,
        files: model_files.Files,
        context: Context,
        outputs: Names,
        precision: Precision | None,
    ) -> None:
        """`glassnet.load` makes one."""
        model = SavedModel.read(files)
        if precision == "bfloat16":
            model.halve_weights()
        self._start(files, context, Choice(_frozen(outputs)), precision, model)
        if precision == "float16" and not model.has_float16:
            raise ArgumentError(
                f"precision='float16' is for models with float16 in them, unlike {files.graph}"
            )

    def _start(
        self,
        files: model_files.Files,
        context: Context,
        choice: Choice,
        precision: Precision | None,
        model: SavedModel,
    ) -> None:
        self._files, self.context, self._precision, self._model = files, context, precision, model
        self._part, self._choice = self._parts_of(model), choice
        self._has_other_forms = bool(model.imported and model.imported.has_other_forms)
        self._forms = collections.deque([self._part], maxlen=KEPT)
        self._form_at: dict[object, _Parts] = {}
        self._part(self._choice)  # so that a mistake shows now

    @functools.cached_property
    def symbol(self) -> Symbol:
        """The whole network."""
        return self._model.symbol.__copy__()

    @functools.cached_property
    def params(self) -> Mapping[str, NDArray]:
        """Its weights and auxiliary states. The next call sees what is written into them."""
        from glassnet.ndarray import NDArray

        arrays, known = self._model.arrays, self._part(self._choice).outline.known
        wrapped = {n: NDArray._wrap(x, self.context) for n, x in arrays.items() if n in known}
        return MappingProxyType(wrapped)

    def __repr__(self) -> str:
        return f"<Predictor ({listing(self.inputs)}) -> {listing(self.outputs)} @{self.context}>"

    @property
    def inputs(self) -> list[str]:
        """The names of what a call must be given."""
        return self._part(self._choice).outline.inputs.copy()

    @property
    def outputs(self) -> list[str]:
        """The names of what a call returns."""
        return self._part(self._choice).outline.outputs.copy()

    def __call__(
        self,
        data: Any = None,
        /,
        *more: Any,
        outputs: Names = None,
        replace: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> Any:
        """Run the network, and return new NumPy arrays.

        Args:
            data: the only input, or a dict of inputs. Several may also be given as keywords.
            more: refused, as a graph does not record the order of its inputs.
            outputs: the name of a layer, for its value, or a list of names, for a list of values.
                Without any, the result is the network's output, or a list if it has several.
            replace: for the names of some tensors, the values that later layers get in their place:
                an array or a number, which is broadcast, or a function of the tensor.
        """
        choice = self._choice if outputs is None else Choice(_frozen(outputs))
        if replace is not None:
            choice = choice._replace(replaced=_names_in(replace))
        part = self._part(choice)
        if more:
            raise ArgumentError(
                f"give the model its inputs by name: {listing(part.outline.inputs, most=40)}"
            )
        if data is not None:
            given = data if isinstance(data, Mapping) else {self._only_input(part): data}
            if twice := given.keys() & inputs.keys():
                raise ArgumentError(f"two values are given for {listing(twice)}")
            inputs.update(given)
        if replace:
            from glassnet._models import replacing

            with replacing.using(replace):
                results = self._run(part, choice, inputs)
        else:
            results = self._run(part, choice, inputs)
        return results if isinstance(choice.outputs, tuple) or len(results) > 1 else results[0]

    def _run(self, part: Part, choice: Choice, inputs: Mapping[str, Any]) -> list[Tensor]:
        watching = self._listener() if self._listener else (None, None)
        if self._has_other_forms:
            return self._run_any_form(choice, inputs, *watching)
        return part.run(inputs, *watching)

    def _in_precision(self, precision: Any) -> Predictor:
        """Another model on the very same weights."""
        require_precision(precision, self.context)
        other = object.__new__(Predictor)
        other._start(self._files, self.context, self._choice, precision, self._model)
        return other

    def _parts_of(self, model: SavedModel) -> _Parts:
        model.arrays = {name: x.on(self.context._device) for name, x in model.arrays.items()}
        make = functools.partial(Part, self._files, model, self.context, self._precision)
        return functools.lru_cache(KEPT)(make)

    def _run_any_form(
        self, choice: Choice, inputs: Mapping[str, Any], *watching: Any
    ) -> list[Tensor]:
        """Each form of the model refuses the sizes that need another, which is then imported."""
        shapes = {name: as_values(name, x).shape for name, x in inputs.items()}
        if form := self._form_at.get(key := (choice, *shapes.items())):
            return form(choice).run(inputs, *watching)
        for form in list(self._forms):
            with contextlib.suppress(MXNetError):
                results = form(choice).run(inputs, *watching)
                break
        else:
            form = self._parts_of(self._model.form_for(shapes))
            results = form(choice).run(inputs, *watching)
            self._forms.append(form)
        if len(self._form_at) >= _KEPT_SHAPES:
            self._form_at.clear()
        self._form_at[key] = form
        return results

    def _only_input(self, part: Part) -> str:
        names = list(dict.fromkeys([*self.inputs, *part.outline.inputs]))
        if len(names) != 1:
            raise ArgumentError(f"give the model its inputs by name: {listing(names, most=40)}")
        return names[0]


def _names_in(replace: Mapping[str, Any]) -> tuple[str, ...]:
    if not (isinstance(replace, Mapping) and all(isinstance(name, str) for name in replace)):
        raise ArgumentError(f"replace is a dict from the names of tensors, not {replace!r:.80}")
    return tuple(sorted(replace))


def _frozen(names: Names) -> _Frozen:
    if names is None or isinstance(names, str):
        return names
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise ArgumentError(f"outputs is a layer's name or a list of such names, not {names!r}")
    return tuple(names)
