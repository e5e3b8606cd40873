"""MXNet's functions for reading ONNX files."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from glassnet import symbol
from glassnet._formats import files
from glassnet._onnx import forms
from glassnet.context import _Spec, cpu
from glassnet.graph.network.nodes import Entry, Network
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet.gluon import SymbolBlock


def _read(model_file: files.FileName) -> tuple[Network, dict[str, NDArray], Collection[str]]:
    """The network, its parameters, and the names of the model's inputs."""
    form = forms.form_of(forms.read(model_file), {})
    values = {name: NDArray._wrap(each, cpu()) for name, each in form.arrays.items()}
    return form.network(), values, form.imported.inputs


def import_model(
    model_file: files.FileName,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """The symbol, the arguments and the auxiliary states of the model in an ONNX file."""
    network, values, _ = _read(model_file)
    states = {name: values.pop(name) for name in network.auxiliary_states if name in values}
    return Symbol(network.heads), values, states


def get_model_metadata(
    model_file: files.FileName,
) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The names and shapes under `input_tensor_data` and `output_tensor_data`. 0 is any size."""
    from glassnet._onnx import importing

    return importing.metadata(model_file)


def import_to_gluon(model_file: files.FileName, ctx: _Spec) -> SymbolBlock:
    """The model in an ONNX file as a block on `ctx`, which takes its inputs in their order."""
    from glassnet.gluon import SymbolBlock

    network, parameters, names = _read(model_file)
    variables = network.variables
    inputs = [
        Symbol([Entry(variables[name])]) if name in variables else symbol.var(name)
        for name in names
    ]
    block = SymbolBlock(Symbol(network.heads), inputs)
    block.params.load_dict(parameters, ctx)
    return block
