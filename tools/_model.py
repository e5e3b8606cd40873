"""Turns a command line's model options into a symbol with an array for each variable."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from tokenize import TokenError
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from glassnet._formats.files import HEAD_BYTES, Kind, reading, recognise
from glassnet._models import model_files
from glassnet._models.predictor import Predictor
from glassnet._models.saved import SavedModel
from glassnet._support.errors import MXNetError, listing, require_known
from glassnet.context import Context, _parse, _require_available
from glassnet.executor import _arrays, _binding
from glassnet.executor._programs import inferred
from glassnet.graph.dtypes import DType, Tensor, is_numeric, is_supported
from glassnet.graph.network import queries
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.queries import Sizes
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol
from glassnet.tools._options import ModelOptions, note

T = TypeVar("T")


class Model(NamedTuple):
    symbol: Symbol
    context: Context
    arrays: dict[str, NDArray]
    saved: Collection[str]
    """The variables whose values come with the model."""
    random: list[str]
    """Those whose values are made up."""


def load(options: ModelOptions, with_labels: bool = False) -> Model:
    """The model, with seeded random values for what no file provides. Notes say which."""
    context = _require_available(_parse(options.context))
    graph, saved, unread = _read(options, context)
    network = graph._runnable()
    labels = network.variables_only_behind(Role.LABEL)
    weights = network.variables_only_behind(Role.WEIGHT).union(network.auxiliary_states) - labels

    path = options.params
    inputs = [n for n in network.variables if not (n in saved or n in weights or n in labels)]
    shapes, values = given_inputs(options, network, inputs, unread)
    saved = {
        n: a for n, a in saved.items() if n not in values and shapes.get(n, a.shape) == a.shape
    }
    absent = [n for n in network.variables if n in weights and n not in saved and n not in values]
    if path and absent:
        raise MXNetError(f"{path} has no value for {listing(absent)}")

    given = shapes | {name: value.shape for name, value in (saved | values).items()}
    known = inferred(queries.known_shapes, network, given)
    _require_shapes(network, known, labels)
    dtypes = {name: array._array.dtype for name, array in saved.items()}
    dtypes |= {} if absent else _own_dtypes(network, dtypes, values)

    arrays, made_up, generator = dict(saved), [], np.random.default_rng(0)
    for name, (shape, dtype) in _binding.variable_types(network, known, dtypes).items():
        if name in saved or (name in labels and name not in given and not with_labels):
            continue
        arrays[name] = _arrays.blank(name, shape, dtype, context)
        if name not in values:
            made_up.append(name)
            values[name] = generator.random(shape, np.float32)
            if name in weights:
                values[name] = _as_weight(name, values[name])
        elif values[name].dtype != dtype:
            note(f"{name} is converted from {values[name].dtype} to {dtype}")
        _arrays.assign(arrays[name], values.pop(name))
    if absent:
        note(f"no parameter file is given or lies beside {options.symbol}: using random weights")
    if random_inputs := [name for name in made_up if name not in weights]:
        note(
            f"using random values for {listing(random_inputs)}; --input NAME=FILE.npy gives others"
        )
    return Model(graph, context, arrays, saved.keys(), made_up)


def read(options: ModelOptions, context: Context) -> tuple[Symbol, dict[str, NDArray]]:
    """The graph, and the saved values of its variables."""
    return _read(options, context)[:2]


def _read(options: ModelOptions, context: Context) -> tuple[Symbol, dict[str, NDArray], set[str]]:
    """And the inputs that the file declares, but never reads."""
    model = SavedModel.read(model_files.Files(options.symbol, options.params))
    variables = model.symbol._network().variables
    saved = {name: x.on(context._device) for name, x in model.arrays.items() if name in variables}
    unread = set(model.imported.inputs if model.imported else ()).difference(variables)
    return model.symbol, {name: NDArray._wrap(x, context) for name, x in saved.items()}, unread


def given_inputs(
    options: ModelOptions, network: Network, inputs: list[str], unread: Collection[str] = ()
) -> tuple[dict[str, Sizes], dict[str, Tensor]]:
    """What `--shape` and `--input` say, by name."""
    shapes = with_names("--shape", options.shapes, network, inputs, unread)
    values = with_names("--input", given_values(options), network, inputs, unread)
    for name in (name for name in values if shapes.get(name) not in (None, values[name].shape)):
        has = f"{options.inputs.get(name) or options.inputs[None]} has {values[name].shape}"
        raise MXNetError(f"--shape gives {name} the shape {shapes[name]}, but {has}")
    return shapes, values


def inputs_for(model: Predictor, options: ModelOptions) -> dict[str, Tensor]:
    """What the files give, or if they lack an input, the values that `load` has for all."""
    given = given_values(options)
    if None in given and len(model.inputs) == len(given) == 1:
        return {model.inputs[0]: given[None]}
    named = {name: values for name, values in given.items() if name is not None}
    if len(named) == len(given) and named.keys() >= set(model.inputs) and not options.shapes:
        return named
    arrays = load(options).arrays
    return named | {name: arrays[name].asnumpy() for name in model.inputs}


def given_values(options: ModelOptions) -> dict[str | None, Tensor]:
    """Those of `--input`. An .npz file names its own."""
    values: dict[str | None, Tensor] = {}
    for name, path in options.inputs.items():
        found = arrays_in(path)
        if name is not None and None not in found:
            raise MXNetError(f"{path} is not a .npy file; give an .npz file without {name}=")
        for key, array in found.items():
            if values.setdefault(name or key, array) is not array:
                raise MXNetError(f"--input is given twice for {name or key}")
    return values


def arrays_in(path: str) -> dict[str | None, Tensor]:
    """Those of an .npz file by name, or that of a .npy file under None."""
    from glassnet._inspection.monitors import recording

    found: dict[str | None, Tensor]
    with reading(os.path.expanduser(path)) as file:
        if (kind := recognise(file.peek(HEAD_BYTES))) is Kind.NUMPY:
            found = {None: _read_npy(file, path)}
        elif kind is Kind.ARCHIVE:
            with recording.opened(os.path.expanduser(path)) as archive:
                found = {name: archive.read(name) for name in archive.nodes}
        else:
            what = f": it is {kind}" if kind else ""
            raise MXNetError(f"{path} is not a .npy file or an .npz file{what}")
    return {
        name: np.atleast_1d(x).astype(x.dtype.newbyteorder("="), copy=False)
        for name, x in found.items()
    }


def with_names(
    option: str,
    given: Mapping[str | None, T],
    network: Network,
    inputs: list[str],
    unread: Collection[str] = (),
) -> dict[str, T]:
    """`given`, where a value without a name belongs to the network's only input."""
    if None in given and len(inputs) != 1:
        raise MXNetError(f"{option} needs NAME= before its value; the inputs are {listing(inputs)}")
    named = {inputs[0] if name is None else name: value for name, value in given.items()}
    if len(named) < len(given):
        raise MXNetError(f"{option} is given twice for {inputs[0]}")
    named = {name: value for name, value in named.items() if name not in unread}
    require_known([name for name in named if name not in network.variables], inputs, "input")
    return named


def _read_npy(file: BinaryIO, path: str) -> Tensor:
    try:
        value: Tensor = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        raise MXNetError(f"{path} cannot be read as an array: {error}") from None
    if not is_numeric(value.dtype):
        raise MXNetError(f"{path} holds values of type {value.dtype}, not real numbers")
    return value


def _require_shapes(network: Network, known: Collection[str], labels: Collection[str]) -> None:
    if unknown := [name for name in network.variables if name not in known and name not in labels]:
        names = queries.inputs_among(network, unknown)
        raise MXNetError(
            f"these inputs need a shape: {listing(names, most=40)}\n"
            "give each as --shape NAME=SIZES (such as 1,3,224,224) or as --input NAME=FILE.npy"
        )


def _own_dtypes(
    network: Network, dtypes: Mapping[str, DType], values: Mapping[str, Tensor]
) -> dict[str, DType]:
    """The dtypes of the input files, or those that the network asks for instead."""
    supported = {name: value for name, value in values.items() if is_supported(value.dtype)}
    return _arrays.dtypes_for(network, dtypes, supported)


def _as_weight(name: str, values: Tensor) -> Tensor:
    """`values` from 0 to 1, scaled so that a deep network stays finite."""
    if name.endswith(("var", "gamma")):
        return values + 0.5
    spread = math.sqrt(12 / max(1, math.prod(values.shape[1:]))) if values.ndim > 1 else 0.2
    return (values - 0.5) * spread
