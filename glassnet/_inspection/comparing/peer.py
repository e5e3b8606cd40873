"""Runs a model's file in ONNX Runtime."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from glassnet._formats import files
from glassnet._inspection.comparing.runs import Run, Seen
from glassnet._models.model_files import is_onnx
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import Tensor, exactly

if TYPE_CHECKING:
    from glassnet._onnx.messages import GraphProto

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_ONLY_FATAL_MESSAGES = 4


def in_onnxruntime(own: Run) -> Run:
    """The same model on the same inputs, with every tensor of `own` made an output."""
    assert own.model is not None
    path, parameters = own.model._files
    if not is_onnx(path) or parameters is not None:
        raise ArgumentError(
            "ONNX Runtime takes an .onnx file with its own weights; `glassnet convert` makes one"
        )
    try:
        import onnxruntime  # type: ignore[import-untyped]
    except ImportError:
        raise MXNetError("this needs ONNX Runtime: pip install onnxruntime") from None
    from glassnet._onnx.messages import ModelProto

    with files.reading(path) as file:
        graph = (model := ModelProto.FromString(file.read())).graph
    outputs = [each.name for each in graph.output]
    wanted = {name for seen in own.tensors for name in seen.names}.difference(outputs)
    for name in (name for node in graph.node for name in node.output if name in wanted):
        graph.output.add(name=name)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(_DATA_FOLDER, os.path.dirname(os.path.abspath(path)))
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    try:
        content = model.SerializeToString()
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        results = session.run(None, _typed(own, graph))
    except Exception as error:  # its own classes share no other base
        raise MXNetError(f"ONNX Runtime cannot run {path}: {error}") from None
    found = {port.name: Seen([port.name], x, port.name) for port, x in zip(graph.output, results)}
    return Run(list(found.values()), {name: found[name] for name in outputs})


def _typed(own: Run, graph: GraphProto) -> dict[str, Tensor]:
    """The inputs in their declared dtypes, as glassnet takes them."""
    from glassnet._onnx.importing.reading import dtype_of

    return {
        port.name: exactly(
            port.name, own.inputs[port.name], dtype_of(port.type.tensor_type.elem_type)
        )
        for port in graph.input
        if port.name in own.inputs
    }
