"""The guide's code runs, and its commands print what it shows."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import glassnet as mx
from glassnet.tools import cli

GUIDE = Path(__file__).parents[2] / "docs" / "debugging.md"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_guide(capsys):
    names, commands = {}, set()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.S):
        if language == "python":
            exec(block, names)
            continue
        if language != "console":  # the others need a published model
            continue
        for command, shown in re.findall(r"^\$ glassnet (.*)\n([^$]*)", block, re.M):
            words = shlex.split(command, comments=True)
            assert cli.main(words) == command.endswith("# exits with 1"), command
            printed = capsys.readouterr().out
            assert printed and printed.startswith(shown), command
            commands.add(words[0])
    assert commands == {"run", "compare", "dump", "check"} and names["verdict"].groups


def test_backward_flags_with_a_loss_dropout_and_a_strange_name(capsys):
    name = '</script><b>"x\\\x1b'
    root = mx.sym.sqrt(mx.sym.Dropout(mx.sym.var("data")), name=name)
    mx.sym.SoftmaxOutput(root).save("net.json")
    run = ["run", "net.json", "--shape", "4,8"]
    assert cli.main([*run, "--find-nan"]) == 0
    assert cli.main([*run, "--find-nan", "--backward"]) == 1
    assert '</script><b>"x\\\\x1b (sqrt, net.json) made' in capsys.readouterr().out
    for path in ("a.npz", "b.npz"):
        assert cli.main([*run, "--backward", "--record", path]) == 0
    assert cli.main(["compare", "a.npz", "b.npz"]) == 0


@pytest.mark.parametrize(
    "flags, complaint",
    [
        ("--allow-inf mask", "needs --find-nan"),
        ("--find-nan --allow-inf (", "not a regular expression"),
        ("--record x.npy", "would be overwritten"),
        ("--record a.npz -o a.npz", "would be overwritten"),
        ("--record absent/a.npz", "cannot write"),
    ],
)
def test_wrong_flags(flags, complaint, capsys):
    mx.sym.relu(mx.sym.var("data")).save("net.json")
    np.save("x.npy", np.ones(2))
    assert cli.main(["run", "net.json", "--input", "x.npy", *flags.split()]) == 1
    assert complaint in capsys.readouterr().err
