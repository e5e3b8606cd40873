"""The README's program and its glassnet commands run as they are written."""

import re
import shlex
from pathlib import Path

from resnet import resnet

import glassnet as mx
from glassnet.tools import cli

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module = mx.mod.Module(resnet(18, classes=10, width=8), label_names=None)
    module.bind([("data", (1, 3, 32, 32))], for_training=False)
    module.init_params(mx.init.Xavier())
    module.save_checkpoint("model", 0)

    (program,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(program, {})
    assert capsys.readouterr().out == "(1, 10)\n(1, 10)\n"
    commands = re.findall(r"^\$ glassnet (.*)", README, re.MULTILINE)
    assert [cli.main(shlex.split(command, comments=True)) for command in commands] == [0, 0, 0]
    assert (tmp_path / "model.html").exists()
