"""Imports go one way: tools, frontend, runtime, codegen, graph."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["graph", "codegen", "runtime", "frontend", "tools"]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, part, *_ in ([*name.split("."), ""] for name in names):
            if package == "glassnet":
                yield part if part in LAYERS else "frontend"


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    paths = list((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        assert set(imported_layers(path)) <= allowed, path
