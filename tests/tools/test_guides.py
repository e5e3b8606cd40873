"""The examples in the manual run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from resnet import resnet

import glassnet as mx
from glassnet import profiler
from glassnet._operators import casting, functions
from glassnet.graph.operators import registry
from glassnet.graph.passes import pipeline
from glassnet.graph.primitives.elementwise import Map
from glassnet.profiler._session import session
from glassnet.symbol import _passes
from glassnet.tools import cli

ROOT = Path(__file__).parents[2]
WRITTEN = {
    "command-line.md": "out.npz",
    "gluon.md": "classifier-0000.params",
    "models-and-arrays.md": "weights.safetensors",
    "numpy.md": "attend-0000.params",
    "onnx.md": "imported-0000.params",
    "passes.md": "deployed-0000.params",
    "profiling.md": "trace.json",
    "sparse.md": "linear-0003.params",
    "quantization.md": "mixed-0000.params",
}
"""Pages, each with a file that its last examples write."""
PRINTED = {"installing.md": "instruction set", "moving-from-mxnet.md": "1.9.1 ['--epochs', '3']"}
ELSEWHERE = {
    "architecture.md": "tools/test_guides.py",
    "debugging.md": "tools/test_debugging_guide.py",
    "gpu.md": "gpu/test_modules.py",
    "several-machines.md": "distributed/test_programs.py",
}


def examples(page):
    """Its Python blocks, and the words of its `glassnet` commands, in order."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            yield code
        else:
            for command in re.findall(r"^(?:\$ )?glassnet (.*)", code, re.MULTILINE):
                yield shlex.split(command, comments=True)


def follow(page):
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        elif example[0] == "script":  # which makes the whole process an alias
            command = [sys.executable, "-c", "from glassnet.tools import cli; cli.main()", *example]
            subprocess.run(command, check=True)
        else:
            assert cli.main(example) == 0, example
    return names


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Where the examples run. What they register or start ends with the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_passes, "registered", dict(_passes.registered))
    monkeypatch.setattr(casting, "active", None)
    monkeypatch.setattr(session, "settings", session.settings)
    operators = set(registry.names())
    functions.spellings.cache_clear()
    yield
    profiler.set_state("stop")
    for name in set(registry.names()) - operators:
        del registry._operators[name]
        for module in (mx.nd, mx.nd.op, mx.sym, mx.sym.op):
            vars(module).pop(name, None)
    functions.spellings.cache_clear()


def provide_the_users_files(page):
    if page in ("command-line.md", "moving-from-mxnet.md", "onnx.md"):
        module = mx.mod.Module(resnet(18, classes=10, width=4), label_names=None)
        module.bind([("data", (1, 3, 32, 32))], for_training=False)
        module.init_params(mx.init.Xavier())
        module.save_checkpoint("model", 0)
        Path("train.py").write_text("import mxnet, sys; print(mxnet.__version__, sys.argv[1:])")


@pytest.mark.parametrize("page", WRITTEN)
def test_a_guide_writes_its_files(page):
    provide_the_users_files(page)
    follow(page)
    assert Path(WRITTEN[page]).exists()


@pytest.mark.parametrize("page", PRINTED)
def test_a_guide_prints(page, capfd):
    provide_the_users_files(page)
    follow(page)
    assert PRINTED[page] in capfd.readouterr().out


def test_the_added_operator_has_values_and_a_gradient():
    follow("architecture.md")
    x = mx.nd.array([-1, 0, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.swish(x, beta=2)
    y.backward()
    values = x.asnumpy()
    gate = 1 / (1 + np.exp(-2 * values))
    np.testing.assert_allclose(y.asnumpy(), values * gate, rtol=1e-5)
    np.testing.assert_allclose(x.grad.asnumpy(), gate + 2 * values * gate * (1 - gate), rtol=1e-5)
    assert mx.sym.swish(mx.sym.var("x")).infer_shape(x=(2, 3))[1] == [(2, 3)]


def test_the_added_pass_rewrites_a_graph(monkeypatch):
    added, negations = follow("architecture.md")["cancel_negations"], []

    def count(graph):
        negations.append(sum(value.primitive == Map("negative") for value in graph.values))
        return graph

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, count, added, count))
    net = mx.sym.negative(mx.sym.negative(mx.sym.negative(mx.sym.var("x"))))
    assert net.eval(x=mx.nd.array([1, -2]))[0].asnumpy().tolist() == [-1, 2]
    assert negations == [3, 1]


def test_every_page_with_examples_is_run():
    pages = {page.name for page in (ROOT / "docs").glob("*.md") if any(examples(page.name))}
    assert pages == {*WRITTEN, *PRINTED, *ELSEWHERE}
    for page, test in ELSEWHERE.items():
        assert page in (ROOT / "tests" / test).read_text("utf-8")
