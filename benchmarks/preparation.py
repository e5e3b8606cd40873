"""Writes the files from which every engine loads the same network and the same weights."""

from __future__ import annotations

import ast
import json
from pathlib import Path
from typing import Any

import numpy as np
import seeded
from layers import Layer, Model, Shape
from networks import NETWORKS
from workloads import Workload

import glassnet as mx
from glassnet.symbol import Symbol


def prepare(workload: Workload, folder: Path) -> Model:
    """Workloads of one network share its files in `folder`."""
    symbol = NETWORKS[workload.network]()
    internals = symbol.get_internals()
    names = [name.removesuffix("_output") for name in internals.list_outputs()]
    shapes = dict(zip(names, internals.infer_shape(data=workload.shape)[1]))
    prefix = folder / workload.network
    if not prefix.with_suffix(".npz").exists():
        _save(symbol, shapes, prefix)
    size = "any" if workload.kind == "rebind" else "x".join(map(str, workload.shape))
    return Model(workload, _layers(symbol), shapes, prefix, Path(f"{prefix}-{size}.onnx"))


def export(model: Model) -> None:
    """Sizes are fixed unless the workload changes them, which gives the peers their best case."""
    shape, files = (
        model.workload.shape,
        (f"{model.prefix}-symbol.json", f"{model.prefix}-0000.params"),
    )
    varying = [(None, shape[1], None, None)] if model.workload.kind == "rebind" else None
    mx.onnx.export_model(*files, [shape], onnx_file_path=model.onnx, dynamic_input_shapes=varying)


def _save(symbol: Symbol, shapes: dict[str, Shape], prefix: Path) -> None:
    arguments, states = (
        {name: seeded.weight(name, shapes[name]) for name in names if name != "data"}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    arrays = ({name: mx.nd.array(v) for name, v in part.items()} for part in (arguments, states))
    mx.model.save_checkpoint(str(prefix), 0, symbol, *arrays)
    np.savez(prefix.with_suffix(".npz"), **arguments, **states)


def _layers(symbol: Symbol) -> list[Layer]:
    nodes = json.loads(symbol.tojson())["nodes"]
    return [
        Layer(
            node["op"],
            node["name"],
            [nodes[index]["name"] for index, *_ in node["inputs"]],
            {key: _parsed(text) for key, text in node.get("attrs", {}).items()},
        )
        for node in nodes
        if node["op"] != "null"
    ]


def _parsed(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
