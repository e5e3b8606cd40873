import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.tools import cli

W = np.arange(6, dtype="float32").reshape(2, 3)
X = np.array([[1.0, -2.0, 0.0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A folder with a model saved at two epochs, one without parameters, and an input."""
    monkeypatch.chdir(tmp_path)
    net = sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    net = sym.LinearRegressionOutput(net, name="out")
    mx.model.save_checkpoint("model", 2, net, {"fc_weight": nd.zeros((2, 3))}, {})
    mx.model.save_checkpoint("model", 10, net, {"fc_weight": nd.array(W)}, {})
    net.save("bare.json")
    sym.broadcast_add(sym.var("left"), sym.var("right")).save("pair.json")
    np.save("x.npy", X)


@pytest.fixture
def run(capsys):
    def call(*arguments, status=0):
        assert cli.main(["run", *arguments]) == status
        out, err = capsys.readouterr()
        return [line.split() for line in out.splitlines()], err

    return call


def test_the_latest_parameters_beside_the_symbol_are_used(run):
    rows, notes = run("model-symbol.json", "--input", "data=x.npy", "-o", "out.npz")
    assert rows[1][:6] == ["out_output", "1x2", "float32", "-5", "-2", "-3.5"]
    assert "model-0010.params" in notes and "float64 to float32" in notes and "random" not in notes
    with np.load("out.npz") as saved:
        assert_array_equal(saved["out_output"], X @ W.T)


def test_parameters_may_be_named_and_saved_without_prefixes(run):
    nd.save("gluon.params", {"fc_weight": nd.array(2 * W)})
    rows, _ = run("bare.json", "--params", "gluon.params", "--input", "x.npy", "--context", "cpu:1")
    assert rows[1][3:5] == ["-10", "-4"]


def test_made_up_values_are_announced_and_repeatable(run):
    rows, notes = run("bare.json", "--shape", "data=4,3")
    assert "random weights" in notes and "random values for data;" in notes
    assert float(rows[1][3]) < float(rows[1][4])
    assert run("bare.json", "--shape", "data=4,3")[0] == rows


@pytest.mark.parametrize(
    "words",
    ["data=5,3", "data=5x3", "data=(5, 3)", "data=[5,3,]", "5X3", "data=5,|3", "data = 5 3"],
)
def test_shapes_as_people_type_them(words, run):
    assert run("model-symbol.json", "--shape", *words.split("|"))[0][1][1] == "5x2"
    assert run("--shape", *words.split("|"), "model-symbol.json")[0][1][1] == "5x2"


def test_several_inputs(run):
    assert run("pair.json", "--shape", "left=2,1", "right=1,3")[0][1][1] == "2x3"
    rows, _ = run("pair.json", "--shape", "left=2,1", "--input", "right=x.npy")
    assert rows[1][1:3] == ["2x3", "float64"]


@pytest.mark.parametrize(
    "pattern, names",
    [([], ["fc_output", "out_output"]), (["fc_"], ["fc_data", "fc_weight", "fc_output"])],
)
def test_monitor(pattern, names, run):
    rows, _ = run("model-symbol.json", "--input", "data=x.npy", "--monitor", *pattern)
    assert [row[0] for row in rows[1 : rows.index([])]] == names
    assert ["fc_output", "1x2", "float32", "-5", "-2", "-3.5", "1.5", "0", "0", "0"] in rows


def test_outputs_of_any_name_are_printed_as_text_and_saved(run):
    strange = sym.relu(sym.var("file"), name="a\x1b[2J")
    sym.Group([sym.var("file"), strange, strange]).save("odd.json")
    rows, _ = run("odd.json", "--input", "x.npy", "-o", "out.npz")
    assert rows[2][0] == r"a\x1b[2J_output"
    with np.load("out.npz") as saved:
        assert saved.files == ["file", "a\x1b[2J_output", "a\x1b[2J_output_2"]


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ("absent.json", "cannot read absent.json"),
        ("other.params", "cannot find the symbol file of other.params"),
        ("bare.json --params bare.json", "bare.json"),
        ("bare.json --params other.params", "other.params has no value for fc_weight"),
        ("model-symbol.json", "need a shape: data\n"),
        ("pair.json", "need a shape: left, right\n"),
        ("pair.json --shape 1,2", "needs NAME="),
        ("bare.json --shape dta=1,3", "did you mean 'data'"),
        ("bare.json --shape data=1,-3", "not a shape"),
        ("bare.json --shape data=1,3 data=2,3", "twice"),
        ("bare.json --shape data=99999999999,9999999", "cannot allocate"),
        ("model-symbol.json --shape data=1,4", "fc (FullyConnected, model-symbol.json)"),
        ("bare.json --shape data=2,3 --input data=x.npy", "x.npy has (1, 3)"),
        ("bare.json --input data=cut.npy", "cut.npy cannot be read"),
        ("bare.json --input data=objects.npy", "objects.npy cannot be read"),
        ("bare.json --input data=bare.json", "not a .npy file"),
        ("bare.json --shape 1,3 --context gpu", "gpu(0) is not available"),
        ("bare.json --shape 1,3 --monitor (", "not a regular expression"),
        ("bare.json --shape 1,3 -o absent/out.npz", "cannot write absent/out.npz"),
        ("--shape 1,3", "name the symbol file"),
    ],
)
def test_bad_input_takes_a_few_lines(arguments, complaint, run):
    nd.save("other.params", {"arg:other": nd.ones(1)})
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    np.save("objects.npy", np.array([None]))
    rows, message = run(*arguments.split(), status=1)
    assert not rows and complaint in message and len(message.splitlines()) <= 5


def test_the_process_exits_with_the_status():
    command = [sys.executable, "-m", "glassnet.tools.cli", "run", "pair.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("glassnet run: error: ")


@pytest.mark.parametrize("command", ["run -o", "run --record", "dump -o"])
@pytest.mark.parametrize(
    "name", ["model-0010.params", pytest.param("./link", marks=pytest.mark.posix)]
)
def test_the_parameters_that_were_found_are_never_overwritten(command, name, capsys):
    if not Path(name).exists():
        Path(name).symlink_to("model-0010.params")
    before = Path(name).read_bytes()
    assert cli.main([*command.split(), name, "model-symbol.json", "--input", "x.npy"]) == 1
    assert "is an input" in capsys.readouterr().err and Path(name).read_bytes() == before
