import importlib
import subprocess
import sys

import pytest

import glassnet as mx


def modules_after(statement):
    script = f"import sys\n{statement}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_importing_the_package_imports_nothing_else():
    modules = modules_after("import glassnet")
    assert not {name for name in modules if name.startswith(("glassnet.", "numpy", "llvmlite"))}


def test_building_a_graph_does_not_import_the_compiler():
    modules = modules_after("from glassnet import sym; sym.relu(sym.var('x')).infer_shape(x=(1,))")
    assert "glassnet.symbol" in modules and "llvmlite" not in modules


@pytest.mark.parametrize("name", mx.__all__)
def test_every_listed_name_resolves(name):
    assert getattr(mx, name) is not None and name in dir(mx)


def test_short_names_are_the_modules():
    for short, full in {
        "nd": "ndarray",
        "sym": "symbol",
        "mod": "module",
        "mon": "monitor",
    }.items():
        assert getattr(mx, short) is importlib.import_module(f"glassnet.{full}")


def test_a_missing_name_says_whether_mxnet_has_it():
    with pytest.raises(AttributeError, match="'rtc' is not supported yet"):
        _ = mx.rtc
    with pytest.raises(AttributeError, match="has no attribute 'nonsense'"):
        _ = mx.nonsense
