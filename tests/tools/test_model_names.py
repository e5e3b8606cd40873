"""The commands and `glassnet.load` take the same names for a model, and explain the wrong ones."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import glassnet as mx
from glassnet.tools import cli

pytest.importorskip("onnx")
NAMES = ["saved/net", "saved/net-symbol.json", "saved/net-0002.params", "saved/net.onnx"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("saved").mkdir()
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    for epoch in (1, 2):
        mx.model.save_checkpoint(
            "saved/net", epoch, net, {"fc_weight": mx.nd.full((1, 3), epoch)}, {}
        )
    np.save("x.npy", np.ones((1, 3), "float32"))
    assert cli.main(["convert", "saved/net", "saved/net.onnx", "--shape", "1,3"]) == 0


def result(*words):
    assert cli.main(["run", *words, "-o", "out.npz"]) == 0
    with np.load("out.npz") as saved:
        return saved[saved.files[0]].item()


@pytest.mark.parametrize("name", NAMES)
def test_every_name_runs_and_compares(name):
    assert result(name, "--input", "x.npy") == mx.load(name)(np.load("x.npy")).item() == 6
    assert cli.main(["diff", name, name]) == 0


@pytest.mark.parametrize("name", NAMES)
def test_a_model_may_follow_a_flag_that_takes_a_list(name):
    assert result("--input", "x.npy", name) == 6


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_checkpoint_may_follow_its_shape(name):
    assert cli.main(["convert", "--shape", "1,3", name, "again.onnx"]) == 0
    assert result("again.onnx", "--input", "x.npy") == 6


def test_a_parameter_file_names_its_own_epoch():
    assert result("saved/net-0001.params", "--input", "x.npy") == 3


def test_a_folder_is_answered_with_its_models(capsys):
    advice = "saved is a folder; name a model in it: saved/net-symbol.json, saved/net.onnx"
    advice = advice.replace("/", os.sep)
    with pytest.raises(mx.MXNetError, match=re.escape(advice)):
        mx.load("saved")
    assert cli.main(["run", "saved"]) == 1
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize("target", ["saved/", "."])
def test_a_folder_is_no_prefix_to_convert_to(target, capsys):
    before = set(Path().rglob("*"))
    assert cli.main(["convert", "saved/net.onnx", target]) == 1
    assert os.path.join(target.strip("."), "model") in capsys.readouterr().err
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("read", [mx.sym.load, mx.nd.load])
def test_other_readers_name_an_onnx_file(read):
    with pytest.raises(mx.MXNetError, match="it is an ONNX model; read it with glassnet"):
        read("saved/net.onnx")


def test_inputs_by_position_are_refused_with_their_names():
    (mx.sym.var("left") - mx.sym.var("right")).save("pair-symbol.json")
    with pytest.raises(mx.MXNetError, match="by name: left, right"):
        mx.load("pair")(np.ones(2), np.ones(2))
