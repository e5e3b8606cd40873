"""MXNet's functions for reading ONNX files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from glassnet import symbol
from glassnet._formats import files
from glassnet._onnx import require_onnx
from glassnet.context import _Spec
from glassnet.graph.network.nodes import Entry
from glassnet.ndarray import NDArray
from glassnet.ndarray._creation import adopted
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    from glassnet._onnx.importing import Imported
    from glassnet.gluon import SymbolBlock


def read(
    model_file: files.FileName, shapes: Mapping[str, tuple[int, ...]] | None = None
) -> Imported:
    require_onnx()
    from glassnet._onnx import importing

    return importing.load(model_file, shapes)


def import_model(
    model_file: files.FileName,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """The symbol, the arguments and the auxiliary states of the model in an ONNX file."""
    network, parameters, *_ = read(model_file)
    values = {name: adopted(each) for name, each in parameters.items()}
    states = {name: values.pop(name) for name in network.auxiliary_states if name in values}
    return Symbol(network.heads), values, states


def get_model_metadata(
    model_file: files.FileName,
) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The names and shapes under `input_tensor_data` and `output_tensor_data`. 0 is any size."""
    require_onnx()
    from glassnet._onnx import importing

    return importing.metadata(model_file)


def import_to_gluon(model_file: files.FileName, ctx: _Spec) -> SymbolBlock:
    """The model in an ONNX file as a block on `ctx`, which takes its inputs in their order."""
    from glassnet.gluon import SymbolBlock

    network, parameters, names, *_ = read(model_file)
    variables = network.variables
    inputs = [
        Symbol([Entry(variables[name])]) if name in variables else symbol.var(name)
        for name in names
    ]
    block = SymbolBlock(Symbol(network.heads), inputs)
    block.params.load_dict({name: adopted(each) for name, each in parameters.items()}, ctx)
    return block
