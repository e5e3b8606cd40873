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
from glassnet._models.parts import KEPT, Part, as_values
from glassnet._models.saved import SavedModel
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.codegen.options import Precision
from glassnet.context import Context, _parse, _require_available, _Spec
from glassnet.graph.dtypes import Tensor

if TYPE_CHECKING:
    from glassnet.ndarray import NDArray
    from glassnet.symbol import Symbol

Names: TypeAlias = str | Sequence[str] | None
_Frozen: TypeAlias = str | tuple[str, ...] | None
_Parts: TypeAlias = Callable[[_Frozen], Part]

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
        model = self._model = SavedModel.read(files)
        self._part, self._outputs = self._parts_of(model), _frozen(outputs)
        self._has_other_forms = bool(model.imported and model.imported.has_other_forms)
        self._forms = collections.deque([self._part], maxlen=KEPT)
        self._form_at: dict[object, _Parts] = {}
        self._part(self._outputs)  # so that a mistake shows now

    @functools.cached_property
    def symbol(self) -> Symbol:
        """The whole network."""
        return self._model.symbol.__copy__()

    @functools.cached_property
    def params(self) -> Mapping[str, NDArray]:
        """Its weights and auxiliary states. The next call sees what is written into them."""
        from glassnet.ndarray import NDArray

        arrays, known = self._model.arrays, self._part(self._outputs).outline.known
        wrapped = {n: NDArray._wrap(x, self.context) for n, x in arrays.items() if n in known}
        return MappingProxyType(wrapped)

    def __repr__(self) -> str:
        return f"<Predictor ({listing(self.inputs)}) -> {listing(self.outputs)} @{self.context}>"

    @property
    def inputs(self) -> list[str]:
        """The names of what a call must be given."""
        return self._part(self._outputs).outline.inputs.copy()

    @property
    def outputs(self) -> list[str]:
        """The names of what a call returns."""
        return self._part(self._outputs).outline.outputs.copy()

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
                f"give the model its inputs by name: {listing(part.outline.inputs, most=40)}"
            )
        if data is not None:
            given = data if isinstance(data, Mapping) else {self._only_input(part): data}
            if twice := given.keys() & inputs.keys():
                raise ArgumentError(f"two values are given for {listing(twice)}")
            inputs.update(given)
        results = self._run_any_form(names, inputs) if self._has_other_forms else part.run(inputs)
        return results if isinstance(names, tuple) or len(results) > 1 else results[0]

    def _parts_of(self, model: SavedModel) -> _Parts:
        model.arrays = {name: x.on(self.context._device) for name, x in model.arrays.items()}
        make = functools.partial(Part, self._files, model, self.context, self._precision)
        return functools.lru_cache(KEPT)(make)

    def _run_any_form(self, names: _Frozen, inputs: Mapping[str, Any]) -> list[Tensor]:
        """Each form of the model refuses the sizes that need another, which is then imported."""
        shapes = {name: as_values(name, x).shape for name, x in inputs.items()}
        if form := self._form_at.get(key := (names, *shapes.items())):
            return form(names).run(inputs)
        for form in list(self._forms):
            with contextlib.suppress(MXNetError):
                results = form(names).run(inputs)
                break
        else:
            form = self._parts_of(self._model.form_for(shapes))
            results = form(names).run(inputs)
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


def _frozen(names: Names) -> _Frozen:
    if names is None or isinstance(names, str):
        return names
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise ArgumentError(f"outputs is a layer's name or a list of such names, not {names!r}")
    return tuple(names)
