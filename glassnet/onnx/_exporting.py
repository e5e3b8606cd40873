"""MXNet's `export_model`, and what it shares with `glassnet convert`."""

from __future__ import annotations

import itertools
import logging
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet import symbol
from glassnet._formats import files
from glassnet._formats.files import FileName
from glassnet._models import checkpoints
from glassnet._onnx import require_onnx
from glassnet._support.errors import ArgumentError, listing
from glassnet.executor._binding import variable_types
from glassnet.graph.dtypes import DType, Tensor, as_dtype
from glassnet.graph.network import partitions, queries
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.queries import Sizes
from glassnet.graph.operators.registry import Role
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

if TYPE_CHECKING:
    import onnx


def export_model(
    sym: Symbol | FileName,
    params: FileName | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: FileName = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> FileName:
    """Save a network and its weights as an ONNX file for inference, and return the file's name.

    Args:
        sym: a Symbol, or its file.
        params: a parameter file, a dict of arrays, or the two dicts of arguments and states.
        in_shapes: a shape for each variable that `params` lacks, in the order of `list_inputs`.
            Labels that the outputs do not depend on may be left out, and do not become inputs.
        in_types: the inputs' dtype, or one for each.
        verbose: log the model's inputs, outputs and nodes.
        dynamic: let every size vary that the network does not fix.
        dynamic_input_shapes: the shapes again, with None for just the sizes that may vary.
        run_shape_inference: also store the shapes that ONNX infers for the inner tensors.
        input_type, input_shape: the older names of `in_types` and `in_shapes`.
    """
    sources: list[Any] = [
        each for each in (sym, params) if isinstance(each, (str, bytes, os.PathLike))
    ]
    target = files.file_name(onnx_file_path)
    checkpoint = Checkpoint(sym if isinstance(sym, Symbol) else symbol.load(sym), _arrays(params))
    if os.path.exists(target) and any(os.path.samefile(target, each) for each in sources):
        raise ArgumentError(f"{target} is an input, and would be overwritten")

    given = in_shapes if input_shape is None else input_shape
    listed = {} if given is None else checkpoint.by_input("in_shapes", _several(given))
    shapes = {name: queries.as_sizes(name, shape) for name, shape in listed.items()}
    types = in_types if input_type is None else input_type
    if not isinstance(types, (list, tuple)):
        types = [types] * len(checkpoint.inputs)
    dtypes = {name: as_dtype(each) for name, each in checkpoint.by_input("in_types", types).items()}
    varying = None if dynamic else dict.fromkeys(checkpoint.inputs, range(0))
    if dynamic_input_shapes is not None:
        patterns = checkpoint.by_input("dynamic_input_shapes", _several(dynamic_input_shapes))
        asked = {name: _open_axes(name, each, shapes.get(name)) for name, each in patterns.items()}
        model = checkpoint.export(shapes, dtypes, asked)
        _warn_of_fixed(model, asked)
    else:
        model = checkpoint.export(shapes, dtypes, varying)

    if verbose:
        nodes = (f"{node.name}: {node.op_type}" for node in model.graph.node)
        logging.info("\n".join([*signature(model), *nodes]))
    save(model, target, run_shape_inference)
    return onnx_file_path


class Checkpoint:
    """A network with its weights. Its other variables are inputs, or labels that it can spare."""

    def __init__(self, sym: Symbol, arrays: Mapping[str, NDArray | Tensor]) -> None:
        require_onnx()
        from glassnet._onnx.exporting import refusals

        self.network = network = partitions.inlined(Network(sym._heads))
        refusals.require_known_operators(network)
        queries.require_understood(network)
        self.labels = network.variables_only_behind(Role.LABEL)
        self.unbound = [name for name in network.variables if name not in arrays]
        self.weights = {
            name: _as_numpy(name, arrays[name])
            for name in network.variables
            if name in arrays and name not in self.labels
        }
        self.inputs = [name for name in self.unbound if name not in self.labels]

    def by_input(self, what: str, values: Sequence[Any]) -> dict[str, Any]:
        """One of `values` for each input. Those for labels are dropped."""
        for names in (self.inputs, self.unbound):
            if len(values) == len(names):
                return {name: each for name, each in zip(names, values) if name not in self.labels}
        raise ArgumentError(
            f"{what} has {len(values)} items, but params leaves {len(self.inputs)} variables "
            f"without a value: {listing(self.inputs)}"
        )

    def absent_weights(self) -> list[str]:
        """The inputs that the network only uses as weights."""
        network = self.network
        weights = network.variables_only_behind(Role.WEIGHT).union(network.auxiliary_states)
        return [name for name in self.inputs if name in weights]

    def undetermined(self, shapes: Mapping[str, Sizes]) -> list[str]:
        """The inputs whose shape follows neither from `shapes` nor from the weights."""
        known = self._known_shapes(shapes)
        return [name for name in self.inputs if name not in known]

    def export(
        self,
        shapes: Mapping[str, Sizes],
        dtypes: Mapping[str, DType],
        dynamic_axes: Mapping[str, Collection[int]] | None = None,
    ) -> onnx.ModelProto:
        """The model, traced at the shapes and dtypes that follow. By default all axes may vary."""
        from glassnet._onnx.exporting import model

        stored = {name: array.dtype for name, array in self.weights.items()}
        types = variable_types(self.network, self._known_shapes(shapes), {**dtypes, **stored})
        inputs = {}
        for name in self.inputs:
            shape, dtype = types[name]
            axes = range(len(shape)) if dynamic_axes is None else dynamic_axes[name]
            inputs[name] = model.Input(shape, dtype, axes)
        return model.export(self.network, inputs, self.weights)

    def _known_shapes(self, shapes: Mapping[str, Sizes]) -> dict[str, Sizes]:
        stored = {name: array.shape for name, array in self.weights.items()}
        for name in shapes.keys() & stored.keys():
            if shapes[name] != stored[name]:
                raise ArgumentError(f"{name} has a saved value, of the shape {stored[name]}")
        return queries.known_shapes(self.network, {**shapes, **stored})


def save(model: onnx.ModelProto, path: FileName, with_shapes: bool = False) -> None:
    """Weights that one file cannot hold go to another, whose name has `.data` added."""
    from onnx.shape_inference import infer_shapes

    from glassnet._onnx.exporting.writing import detach_weights

    beside = f"{files.file_name(path)}.data"
    pieces = detach_weights(model, os.path.basename(beside))
    with files.saved_together():
        if (first := next(pieces, None)) is not None:
            with files.atomic_write(beside) as file:
                file.writelines(itertools.chain([first], pieces))
        with files.atomic_write(path) as file:
            file.write((infer_shapes(model) if with_shapes else model).SerializeToString())


def signature(model: onnx.ModelProto) -> list[str]:
    """A line for each input and output. A size that varies is shown by its name, or as `?`."""
    from onnx.helper import tensor_dtype_to_np_dtype

    lines = []
    for kind, ports in ("input", model.graph.input), ("output", model.graph.output):
        for port in ports:
            tensor = port.type.tensor_type
            sizes = (
                d.dim_value if d.HasField("dim_value") else d.dim_param or "?"
                for d in tensor.shape.dim
            )
            dtype = tensor_dtype_to_np_dtype(tensor.elem_type)
            lines.append(f"{kind:6}  {port.name}  {dtype}  ({', '.join(map(str, sizes))})")
    return lines


def _arrays(params: Any) -> dict[str, Any]:
    if isinstance(params, (str, bytes, os.PathLike)):
        params = checkpoints.load(params)
    parts = params if isinstance(params, (list, tuple)) else [params]
    if not all(isinstance(part, Mapping) for part in parts):
        raise ArgumentError("params must be a file name, a dict of arrays, or a list of such dicts")
    return {
        name.removeprefix("arg:").removeprefix("aux:"): array
        for part in parts
        for name, array in part.items()
    }


def _as_numpy(name: str, array: object) -> Tensor:
    if isinstance(array, NDArray):
        return array.asnumpy()
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{name} in params must be an array, not {type(array).__name__}")
    return np.asarray(array, as_dtype(array.dtype.name))


def _several(shapes: Any) -> Sequence[Any]:
    """A list of shapes, for which one bare shape may stand."""
    if not isinstance(shapes, (list, tuple)):
        raise ArgumentError(f"shapes are given as a list of tuples, not as {shapes!r}")
    is_bare = shapes and not any(isinstance(each, (list, tuple)) for each in shapes)
    return [shapes] if is_bare else shapes


def _open_axes(name: str, pattern: Sequence[Any], shape: Sizes | None) -> list[int]:
    if shape is None:
        raise ArgumentError("dynamic_input_shapes needs in_shapes, as an example of the sizes")
    axes = [axis for axis, size in enumerate(pattern) if size is None or isinstance(size, str)]
    if len(pattern) != len(shape) or any(
        pattern[i] != n for i, n in enumerate(shape) if i not in axes
    ):
        raise ArgumentError(
            f"{name} has the shape {shape}, which {tuple(pattern)} does not describe"
        )
    return axes


def _warn_of_fixed(model: onnx.ModelProto, asked: Mapping[str, Collection[int]]) -> None:
    for port, (name, axes) in zip(model.graph.input, asked.items()):
        for axis in axes:
            if (dim := port.type.tensor_type.shape.dim[axis]).HasField("dim_value"):
                message = (
                    f"axis {axis} of {name} cannot vary: the network fixes it at {dim.dim_value}"
                )
                warnings.warn(message, stacklevel=3)
