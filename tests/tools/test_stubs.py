"""What `help` and the generated stubs say of operators. `.ci/installs` has mypy read the latter."""

import ast
import importlib
import inspect
import pydoc
import shutil
from pathlib import Path

import pytest

import glassnet as mx
from glassnet._operators import functions
from glassnet.graph.operators import registry
from glassnet.tools import _stubs


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    root = tmp_path_factory.mktemp("stubs")
    for package in ("symbol", "ndarray"):
        shutil.copytree(Path(mx.__file__).parent / package, root / package)
    _stubs.write_all(root)
    return root


@pytest.mark.parametrize("package", ["symbol", "ndarray"])
@pytest.mark.parametrize("name", ["__init__", "op", "contrib", "image", "linalg", "random"])
def test_a_stub_declares_the_functions_that_its_module_makes(stubs, package, name):
    module = importlib.import_module(f"glassnet.{package}.{name}".removesuffix(".__init__"))
    tree = ast.parse((stubs / package / f"{name}.pyi").read_text("utf-8"))
    declared = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    assert "__getattr__" not in declared
    for key in functions.spellings("op" if name == "__init__" else name):
        function = getattr(module, key)
        if function.__module__ != module.__name__:  # one that is imported hides the operator
            assert key not in declared
            continue
        parameters = inspect.signature(function).parameters.values()
        positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        assert [each.arg for each in declared[key].args.args] == positional
        assert ast.get_docstring(declared[key]) == inspect.getdoc(function)


def test_help_names_types_defaults_and_choices():
    text = pydoc.render_doc(mx.sym.Convolution, renderer=pydoc.plaintext)
    for fact in (
        "Correlate `data`",
        "bias: a parameter; its presence depends on `no_bias`",
        "num_filter: an integer; required",
        "num_group: an integer; by default 1",
        "'NHWC'",
        "without effect on the result: workspace",
    ):
        assert fact in text


def test_every_operator_has_help_on_all_that_it_takes():
    for name in registry.names():
        module = mx.nd._internal if name.startswith("_") else mx.nd.op
        text, signature = getattr(module, name).__doc__, registry.find(name).signature
        assert len(text.partition("\n")[0]) > 10
        for each in (*(slot.name for slot in signature.inputs), *signature.attributes):
            assert f"\n    {each}" in text
