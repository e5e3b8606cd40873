"""Every checkpoint exports to one ONNX file that gives all its recorded outputs on ONNX Runtime.

exports.py SHARED [NAME...]
"""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import glassnet as mx


def weights(recipes: Any, case: Any, folder: Path, symbol: mx.sym.Symbol) -> dict[str, Any]:
    """The trained weights, or else those with which the outputs were recorded."""
    if case["source"]["params_path"]:
        return mx.nd.load(folder / "model-0000.params")
    shapes = {name: tuple(each["shape"]) for name, each in case["runs"][0]["inputs"].items()}
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    argument_shapes, _, state_shapes = symbol.infer_shape(**shapes)
    argument_types, _, state_types = symbol.infer_type(**dict.fromkeys(shapes, np.float32))
    return {
        name: recipes.make_weight(name, shape, case["gamma_gain"]).astype(dtype)
        for name, shape, dtype in zip(
            names, argument_shapes + state_shapes, argument_types + state_types
        )
        if name not in shapes
    }


def check(recipes: Any, case: Any, folder: Path, file: Path) -> None:
    symbol, first = mx.sym.load(folder / "model-symbol.json"), case["runs"][0]["inputs"]
    shapes = [tuple(first[name]["shape"]) for name in symbol.list_inputs() if name in first]
    params = weights(recipes, case, folder, symbol)
    mx.onnx.export_model(symbol, params, shapes, np.float32, file, dynamic=True)
    onnx.checker.check_model(file, full_check=True)
    session, expected = onnxruntime.InferenceSession(file), np.load(folder / "expected.npz")
    for r, run in enumerate(case["runs"]):
        names = (each.name for each in session.get_inputs())
        feed = {n: recipes.make_input(n, run["inputs"][n]).astype(np.float32) for n in names}
        outputs = session.run(None, feed)
        assert len(outputs) == sum(key.startswith(f"run{r}_out") for key in expected.files)
        for i, output in enumerate(outputs):
            assert output.shape == tuple(expected[f"run{r}_shape{i}"]), f"run {r}, output {i}"
            wanted = expected[f"run{r}_out{i}"].astype(np.float64)
            error, limit = (
                np.abs(recipes.sample(output) - wanted).max(),
                case["tol"] * np.abs(wanted).max(),
            )
            assert error <= limit, f"run {r}, output {i}: error {error:.3g}, limit {limit:.3g}"


def main(shared: str, *names: str) -> int:
    sys.path.append(shared)
    recipes, root = importlib.import_module("check_checkpoints"), Path(shared, "checkpoints")
    cases = json.loads((root / "manifest.json").read_text("utf-8"))
    cases, failed = [case for case in cases if not names or case["name"] in names], 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            try:
                check(recipes, case, root / case["name"], Path(scratch, "model.onnx"))
            except Exception as error:
                failed += 1
                print(f"FAIL {case['name']}: {type(error).__name__}: {error}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
